"""Decides which result belongs to which frame and sensor.

It goes by stamps and by the order of events: a result cannot have seen what was sent after it.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from mufora.errors import InputError
from mufora.frames.rig import VEHICLE
from mufora.messages.answers import Answer, AnsweredFrame
from mufora.messages.frame_info import FrameInfo
from mufora.options import StackOptions
from mufora.playback.results import Result, camera_of

TIMER_AGE_NS = 500_000_000
"""How long a timer's result stands, unless the user says otherwise."""
JITTER = 0.1
"""Stamps jitter, so a lag of whole periods holds only within this share."""
_ALL = ""
"""In place of a camera, for results that speak for the whole frame."""
_KEPT_RESULTS, _KEPT_INPUTS_NS, _SKEW_NS = 2048, 2 * 10**9, 10**9
_LEAST_AGE_MS = 0.01


class _Sent(NamedTuple):
    order: int
    clock_ns: int
    wall_ns: int | None = None


class _Heard(NamedTuple):
    result: Result
    order: int
    clock_ns: int
    camera: str | None
    from_input: bool
    """Whether its stamp is that of an input that had been sent."""
    shows_ns: int
    """The stamp of the newest data that it can have seen."""


@dataclass(eq=False)
class OpenFrame:
    info: FrameInfo
    opened: _Sent
    control_s: float | None = None
    whole: bool = False
    """Whether all its messages have been sent."""
    closed: bool = False
    timed_out: tuple[str, ...] = ()
    answers: dict[str, Answer | None] | None = None
    """Once they are chosen."""
    following: "OpenFrame | None" = field(default=None, repr=False)


def _several_publishers(topic: str) -> InputError:
    return InputError(
        f"{topic}: several nodes answer the same frame there, and only one result can be scored; "
        "merge them in a node, or give each a topic of its own"
    )


class ResultMatcher:
    def __init__(self, topics: list[str], options: StackOptions) -> None:
        """Each of `topics` must answer a frame."""
        self.topics, self.open = topics, deque[OpenFrame]()
        self.scored: list[str] = []
        """The topics whose objects are scored. Several serve a camera each."""
        self.result_type, self.in_3d, self.clock_ns = "", False, 0
        self.on_timer: set[str] = set()
        self.skew_s: dict[str, float | None] = {}
        """For topics whose stamps fit no frame, how far off they are. None if they are empty."""
        self.publishers: dict[str, int] = {}
        self.has_replaced: set[str] = set()
        """The topics on which a result has taken the place of one just before it."""
        self._max_age_ns = round(max(options.max_age, (1 + JITTER) * options.max_lag) * 1e9)
        self._heard = {topic: deque[_Heard](maxlen=_KEPT_RESULTS) for topic in topics}
        self._early: deque[Result] = deque(maxlen=_KEPT_RESULTS)
        self._sent: dict[int, dict[str, _Sent]] = {}
        """By stamp and sensor, what the stack has been given."""
        self._newest_ns: dict[str, int] = {}
        self._topic_of: dict[str, str] = {}
        self._last_used: dict[str, int] = {}
        self._newest: FrameInfo | None = None
        self._order, self._since_ns = count(), 0

    def add_frame(self, info: FrameInfo, control_s: float | None = None) -> OpenFrame:
        if info.first:
            self._since_ns = min([info.stamp_ns, *info.input_stamps_ns])
        frame = OpenFrame(info, _Sent(next(self._order), info.stamp_ns), control_s)
        if self.open:
            self.open[-1].following = frame
        self.open.append(frame)
        self._newest = info
        return frame

    def add_input(self, sensors: Iterable[str], stamp_ns: int, wall_ns: int) -> None:
        """Note a sensor's message that goes to the stack now."""
        sent = _Sent(next(self._order), self.clock_ns, wall_ns)
        for sensor in sensors:
            self._sent.setdefault(stamp_ns, {}).setdefault(sensor, sent)
            for name in (sensor, _ALL):
                self._newest_ns[name] = max(self._newest_ns.get(name, 0), stamp_ns)

    def add_result(self, result: Result) -> None:
        info, stamp_ns = self._newest, result.stamp_ns
        if info is None:
            return
        if not self._since_ns - _SKEW_NS <= stamp_ns or self._is_ahead(stamp_ns):
            self.skew_s[result.topic] = (stamp_ns - info.stamp_ns) / 1e9 if stamp_ns else None
            return
        by_camera = result.topic in self.scored and not self.in_3d
        camera = camera_of(result, info) if by_camera else _ALL
        newest_ns = self._newest_ns.get(camera or _ALL, self._newest_ns.get(_ALL, info.stamp_ns))
        from_input = stamp_ns in self._sent
        shows_ns = stamp_ns if from_input else min(stamp_ns, newest_ns)
        heard = _Heard(result, next(self._order), self.clock_ns, camera, from_input, shows_ns)
        if result.topic in self.scored:
            self._drop_preview(heard)
        self._heard[result.topic].append(heard)

    def _drop_preview(self, heard: _Heard) -> None:
        """Of two results for the same data and at the same time, the later one stands."""
        topic = heard.result.topic
        for before in self._of(topic, heard.camera or _ALL)[-1:]:
            if (
                before.result.stamp_ns == heard.result.stamp_ns
                and before.result.raw != heard.result.raw
            ):
                if self.publishers.get(topic, 1) > 1 and topic not in self.on_timer:
                    raise _several_publishers(topic)
                if before.clock_ns == heard.clock_ns and before.camera == heard.camera:
                    self._heard[topic].remove(before)
                    self.has_replaced.add(topic)

    def observe_frame(self, info: FrameInfo) -> None:
        """Take a frame that another player sends, so that only stamps tell what came first."""
        frame = self.add_frame(info)
        frame.opened, frame.whole = _Sent(-1, info.stamp_ns), True
        for sensor, part in info.inputs.items():
            self._sent.setdefault(part.stamp_ns, {})[sensor] = _Sent(-1, part.stamp_ns)
        early, self._early = self._early, deque(maxlen=_KEPT_RESULTS)
        for result in early:
            self.observe_result(result)

    def observe_result(self, result: Result) -> None:
        """As `add_result`, where a result may overtake its frame."""
        if self._is_ahead(result.stamp_ns):
            self._early.append(result)
        else:
            self.add_result(result)

    def _is_ahead(self, stamp_ns: int) -> bool:
        until_ns = self._newest.until_ns if self._newest else 0
        return stamp_ns >= until_ns and stamp_ns > self.clock_ns and stamp_ns not in self._sent

    def silent(self, frame: OpenFrame) -> list[str]:
        """Return the topics that have neither answered a frame nor gone on to later data."""
        return self._silent(frame, self._duties(frame))

    def _silent(self, frame: OpenFrame, duties: list[tuple[str, str]]) -> list[str]:
        owing = (
            topic
            for topic, camera in duties
            if not self._own(frame, topic, camera) and not self._went_on(frame, topic, camera)
        )
        return list(dict.fromkeys(owing))

    def answered(self) -> Iterator[AnsweredFrame]:
        """Yield each frame once it is settled, in order: it then has all the results it will get.

        One that waits only for topics that are not scored is also yielded before that.
        """
        for frame in list(self.open):
            duties = self._duties(frame)
            owing = [] if frame.closed else self._silent(frame, duties)
            if not frame.whole or (owing and (not self.scored or set(owing) & set(self.scored))):
                return
            settled = not owing and frame is self.open[0]
            if settled or frame.answers is None:
                yield self._answered(frame, settled)
            if settled:
                self.open.popleft()
                self._forget(frame.info)

    def _sensors(self, info: FrameInfo) -> list[str]:
        """Return those of a frame's sensors that can be answered."""
        if not info.reaches_stack:
            return []
        sensors = info.sensors(self.in_3d)
        return [name for name in sensors if name == VEHICLE or name in info.frame.views]

    def _duty(self, sensor: str, info: FrameInfo) -> tuple[str, str]:
        """Return the topic that serves a sensor, and the camera that its results must be of."""
        if self.in_3d or not self.scored or sensor == VEHICLE:
            return self.topics[0], _ALL
        return self._topic_for(sensor, info) or self.topics[0], sensor

    def _duties(self, frame: OpenFrame) -> list[tuple[str, str]]:
        info = frame.info
        if not self.topics or not (sensors := self._sensors(info)):
            return []
        duties = list(dict.fromkeys(self._duty(sensor, info) for sensor in sensors))
        others = [topic for topic in self.topics[1:] if topic not in self._topic_of.values()]
        # While a camera has no topic, a scored one may be waiting for that camera's first image.
        if not self.in_3d and not self._topic_of.keys() >= set(info.cameras):
            others = [topic for topic in others if topic not in self.scored]
        return duties + [(topic, _ALL) for topic in others]

    def _topic_for(self, camera: str, info: FrameInfo) -> str | None:
        """Return the first of the scored topics that carries a camera."""
        carrying = (t for t in self.scored if any(h.camera == camera for h in self._heard[t]))
        topic = self.scored[0] if len(info.cameras) == 1 else next(carrying, None)
        before = self._topic_of.get(camera)
        if before and topic and self.scored.index(topic) < self.scored.index(before):
            raise InputError(
                f"--wait-for: {topic} and {before} both carry camera {camera}; give one"
            )
        if topic and not before:
            self._topic_of[camera] = topic
        return before or topic

    def _moment_ns(self, info: FrameInfo, camera: str) -> int:
        if camera in info.inputs:
            return info.inputs[camera].stamp_ns
        on_vehicle = self.scored and info.sensors(self.in_3d) == [VEHICLE]
        return (on_vehicle and info.vehicle_ns) or info.stamp_ns

    def _inputs(self, info: FrameInfo) -> dict[int, list[_Sent]]:
        """Return by stamp those of a frame's inputs that the stack has been given."""
        inputs: dict[int, list[_Sent]] = {}
        for sensor, part in info.inputs.items():
            if sent := self._sent.get(part.stamp_ns, {}).get(sensor):
                inputs.setdefault(part.stamp_ns, []).append(sent)
        if info.stamp_ns in self._sent:  # A merged cloud, or another form of an image.
            inputs.setdefault(info.stamp_ns, list(self._sent[info.stamp_ns].values()))
        return inputs

    def _start(self, frame: OpenFrame, camera: str) -> _Sent:
        """Return from when a result can have seen what it is judged on."""
        moment_ns, inputs = self._moment_ns(frame.info, camera), self._inputs(frame.info)
        if image := self._sent.get(moment_ns, {}).get(camera):
            return image
        if moment_ns in inputs:
            return max(inputs[moment_ns])
        return min((sent for own in inputs.values() for sent in own), default=frame.opened)

    def _of(self, topic: str, camera: str) -> list[_Heard]:
        return [heard for heard in self._heard[topic] if camera in (_ALL, heard.camera)]

    def _own(self, frame: OpenFrame, topic: str, camera: str) -> _Heard | None:
        return next(iter(self._candidates(frame, topic, camera)), None)

    def _candidates(self, frame: OpenFrame, topic: str, camera: str) -> list[_Heard]:
        """Return the results that answer a frame, the best first."""
        if not (results := self._of(topic, camera)):
            return []
        moment_ns, inputs = self._moment_ns(frame.info, camera), self._inputs(frame.info)
        start = self._start(frame, camera)

        def is_stamped_from_it(heard: _Heard) -> bool:
            stamp_ns = heard.result.stamp_ns
            if stamp_ns not in inputs or heard.order < min(inputs[stamp_ns]).order:
                return False
            # A scan may share its stamp with another image of this camera.
            image = self._sent[stamp_ns].get(camera)
            return image is None or (stamp_ns == moment_ns) == (heard.order > image.order)

        def is_from_its_time(heard: _Heard) -> bool:
            stamp_ns = heard.result.stamp_ns
            if heard.order < start.order or stamp_ns < min(start.clock_ns, moment_ns):
                return False
            if heard.from_input and stamp_ns != heard.clock_ns:
                return False
            if frame.following is None or not frame.following.whole:
                return True
            end = self._start(frame.following, camera)
            next_ns = self._moment_ns(frame.following.info, camera)
            return heard.order < end.order or stamp_ns < min(end.clock_ns, next_ns)

        return sorted(
            (heard for heard in results if is_stamped_from_it(heard) or is_from_its_time(heard)),
            key=lambda h: (h.order < start.order, h.result.stamp_ns != moment_ns, h.order),
        )

    def _went_on(self, frame: OpenFrame, topic: str, camera: str) -> bool:
        if frame.following is None:
            return False
        moment_ns, inputs = self._moment_ns(frame.info, camera), self._inputs(frame.info)
        last_ns = moment_ns if camera else max([moment_ns, *inputs])
        return any(heard.shows_ns > last_ns for heard in self._of(topic, camera))

    def _answered(self, frame: OpenFrame, settled: bool) -> AnsweredFrame:
        if frame.answers is None:
            frame.answers = {
                sensor: self._answer(frame, sensor) for sensor in self._sensors(frame.info)
            }
        return AnsweredFrame(
            frame.info,
            frame.answers,
            self.result_type,
            self.in_3d,
            frame.timed_out,
            settled,
            frame.control_s,
        )

    def _answer(self, frame: OpenFrame, sensor: str) -> Answer | None:
        if not self.topics:
            return Answer("", b"")
        info = frame.info
        topic, camera = self._duty(sensor, info)
        moment_ns, own = self._moment_ns(info, camera), self._own(frame, topic, camera)
        heard = own or self._earlier(topic, camera, moment_ns)
        if heard is None:
            return None
        served = len(info.cameras) if camera else 1
        if (
            self.scored
            and self.publishers.get(topic, 1) > served
            and len(self._candidates(frame, topic, camera)) > 1
        ):
            raise _several_publishers(topic)
        raw = heard.result.raw if self.scored else b""
        is_new = self._last_used.get(sensor) != heard.order
        if not (sensor == VEHICLE and info.shares_scan):  # Such a frame gets no row.
            self._last_used[sensor] = heard.order
        if own and is_new:
            return Answer(topic, raw, latency_ms=self._latency_ms(heard))
        return Answer(topic, raw, max(abs(moment_ns - heard.shows_ns) / 1e6, _LEAST_AGE_MS))

    def _earlier(self, topic: str, camera: str, moment_ns: int) -> _Heard | None:
        age_ns = self._max_age_ns or (TIMER_AGE_NS if topic in self.on_timer else 0)
        oldest_ns = max(moment_ns - age_ns, self._since_ns)
        earlier = (h for h in self._of(topic, camera) if oldest_ns <= h.shows_ns < moment_ns)
        return max(earlier, key=lambda heard: (heard.shows_ns, heard.order), default=None)

    def _latency_ms(self, heard: _Heard) -> float | None:
        """A stamp that is taken from the clock does not tell when the work began."""
        if not heard.from_input:
            return None
        inputs = self._sent[heard.result.stamp_ns]
        sent = inputs.get(heard.camera or _ALL) or min(inputs.values())
        if sent.wall_ns is None:
            return None
        return max(heard.result.published_ns - sent.wall_ns, 0) / 1e6

    def _forget(self, settled: FrameInfo) -> None:
        first_ns = min([settled.stamp_ns, *settled.input_stamps_ns])
        oldest_ns = first_ns - (self._max_age_ns or (TIMER_AGE_NS if self.on_timer else 0))
        for results in self._heard.values():
            while results and results[0].shows_ns < oldest_ns:
                results.popleft()
        while self._sent and (stamp_ns := next(iter(self._sent))) < oldest_ns - _KEPT_INPUTS_NS:
            del self._sent[stamp_ns]
