"""Decides which result belongs to which frame and sensor.

A frame is *settled* once it has all the results that it will get.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mufora.errors import InputError
from mufora.evaluate.rows import DROPPED, OK, UNANSWERED, UNREADABLE, Outcome
from mufora.frames import Detections
from mufora.frames.rig import VEHICLE
from mufora.frames.solids import all_round, in_view
from mufora.frames.transforms import BASE
from mufora.messages import cdr
from mufora.messages.detections import with_ranges
from mufora.messages.frame_info import FrameInfo
from mufora.options import StackOptions
from mufora.playback.results import Placing, Result, camera_of

_KEPT = 2048


class _NotYetError(Exception):
    """The frame is not settled."""


@dataclass(frozen=True)
class _Answer:
    result: Result | None
    own: bool = False
    """Else it is an earlier frame's."""
    silent: tuple[str, ...] = ()
    """The topics that neither answered nor went on to a later frame."""


class ResultMatcher:
    def __init__(self, topics: list[str], model: str, options: StackOptions, fused: bool) -> None:
        """Each of `topics` must answer a frame. With `fused`, 2D boxes await their ranges."""
        self.model, self._realtime, self._fused = model, options.realtime, fused
        self.max_age_ns = round(max(options.max_age, options.max_lag) * 1e9)
        self.open: deque[FrameInfo] = deque()
        self.results: dict[str, deque[Result]] = {topic: deque(maxlen=_KEPT) for topic in topics}
        self.scored: list[str] = []
        """The topics whose objects are scored. Several serve a camera each."""
        self.in_3d = False
        self.placing = Placing()
        self._ranges: deque[tuple[int, bytes]] = deque(maxlen=_KEPT)
        self._topic_of: dict[str, str] = {}
        self._given_up_ns = self._timed_out_ns = self._since_ns = -1

    def add_frame(self, info: FrameInfo) -> None:
        self.open.append(info)
        self.placing.add(info)

    def add_result(self, result: Result) -> None:
        self.results[result.topic].append(result)

    def add_ranges(self, raw: bytes) -> None:
        self._ranges.append((cdr.peek_stamp(raw), raw))

    def give_up(self, up_to_ns: int, timed_out: bool) -> None:
        self._given_up_ns = up_to_ns
        if timed_out:
            self._timed_out_ns = up_to_ns

    def settled(self) -> Iterator[tuple[FrameInfo, list[Outcome]]]:
        """Yield the frames that are settled, in order."""
        while self.open:
            try:
                outcomes = self._outcomes(self.open[0])
            except _NotYetError:
                return
            info = self.open.popleft()
            self._forget(min([info.stamp_ns, *info.input_stamps_ns]) - self.max_age_ns)
            yield info, outcomes

    def skew_s(self, topic: str, info: FrameInfo) -> float | None:
        """Return how far off the frame a topic's newest stamp is, if it came after the frame."""
        results = self.results[topic]
        if (
            results
            and results[-1].received_ns >= info.sent_ns
            and not info.owns(results[-1].stamp_ns)
        ):
            return (results[-1].stamp_ns - info.stamp_ns) / 1e9
        return None

    def _outcomes(self, info: FrameInfo) -> list[Outcome]:
        frame = info.frame
        if info.first:
            self._since_ns = min([info.stamp_ns, *info.input_stamps_ns])
        on_vehicle = not info.cameras or (self.in_3d and frame.vehicle_ns is not None)
        sensors = [VEHICLE] if on_vehicle else list(frame.scored)
        readable = [s for s in sensors if info.reaches_stack and (on_vehicle or s in frame.views)]
        answers = {sensor: self._answer(info, sensor) for sensor in readable}
        silent = [topic for answer in answers.values() for topic in answer.silent]
        if readable:
            silent += [topic for topic in self._pacing(info) if self._is_silent(topic, info)]
        if silent and info.stamp_ns > self._given_up_ns:
            raise _NotYetError
        if on_vehicle and info.shares_scan:
            return []
        timed_out = tuple(dict.fromkeys(silent)) if info.stamp_ns <= self._timed_out_ns else ()
        outcomes = []
        for sensor in sensors:
            outcome = Outcome(frame, sensor, self.model, UNREADABLE, in_3d=self.in_3d)
            if sensor in answers:
                outcome = self._answered(
                    replace(outcome, timed_out=timed_out), info, answers[sensor]
                )
            outcomes.append(outcome)
        return outcomes

    def _pacing(self, info: FrameInfo) -> list[str]:
        """Return the topics that must answer a frame, beside those that serve its cameras."""
        if self.in_3d or not self.scored:
            return list(self.results)[1:]
        awaited = [topic for topic in self.results if topic not in self.scored]
        unassigned = [topic for topic in self.scored if topic not in self._topic_of.values()]
        # While a camera has no topic, such a one may be waiting for that camera's first image.
        return awaited + unassigned if self._topic_of.keys() >= set(info.cameras) else awaited

    def _answer(self, info: FrameInfo, sensor: str) -> _Answer:
        if not self.results:
            return _Answer(None)
        topic = next(iter(self.results))
        results = list(self.results[topic])
        if self.scored and not self.in_3d:
            topic = self._topic_for(sensor, info) or topic
            results = [r for r in self.results[topic] if camera_of(r, info) == sensor]
        if own := self._own(results, info, sensor):
            return _Answer(own, own=True)
        oldest_ns = max(self._moment_ns(info, sensor) - self.max_age_ns, self._since_ns)
        earlier = [r for r in results if oldest_ns <= r.stamp_ns < self._moment_ns(info, sensor)]
        newest = max(earlier, key=lambda result: result.stamp_ns, default=None)
        return _Answer(newest, silent=() if self._went_on(results, info) else (topic,))

    def _topic_for(self, camera: str, info: FrameInfo) -> str | None:
        """Return the first of the scored topics that carries a camera."""
        carrying = (
            t for t in self.scored if any(camera_of(r, info) == camera for r in self.results[t])
        )
        topic, before = next(carrying, None), self._topic_of.get(camera)
        if len(info.cameras) == 1:
            topic = self.scored[0]
        if before and topic and self.scored.index(topic) < self.scored.index(before):
            raise InputError(
                f"--wait-for: {topic} and {before} both carry camera {camera}; give one"
            )
        if topic and not before:
            self._topic_of[camera] = topic
        return before or topic

    def _own(self, results: list[Result], info: FrameInfo, sensor: str) -> Result | None:
        stamps_ns = info.input_stamps_ns
        later_ns = {
            f.inputs[sensor].stamp_ns for f in self.open if f is not info and sensor in f.inputs
        }
        # A result from before the frame was sent cannot have seen it, unless it names an input.
        owned = [
            result
            for result in results
            if info.owns(result.stamp_ns)
            and (result.received_ns >= info.sent_ns or result.stamp_ns in stamps_ns)
            and result.stamp_ns not in later_ns
        ]
        exact = (result for result in owned if result.stamp_ns == self._moment_ns(info, sensor))
        return next(exact, owned[0] if owned else None)

    @staticmethod
    def _moment_ns(info: FrameInfo, sensor: str) -> int:
        if sensor in info.inputs:
            return info.inputs[sensor].stamp_ns
        return info.vehicle_ns or info.stamp_ns

    def _is_silent(self, topic: str, info: FrameInfo) -> bool:
        results = list(self.results[topic])
        return not self._own(results, info, "") and not self._went_on(results, info)

    def _went_on(self, results: list[Result], info: FrameInfo) -> bool:
        """Whether a later frame has been answered."""
        later = [other for other in self.open if other is not info]
        stamps_ns = (r.stamp_ns for r in results if r.stamp_ns >= info.stamp_ns)
        return any(other.owns(stamp_ns) for stamp_ns in stamps_ns for other in later)

    def _answered(self, outcome: Outcome, info: FrameInfo, answer: _Answer) -> Outcome:
        result = answer.result
        if not self.results:
            return replace(outcome, status=OK)
        if result is None:
            return replace(outcome, status=DROPPED if self._realtime else UNANSWERED)
        # A stamp taken from the clock does not say which image the stack had started on.
        timed = answer.own and result.stamp_ns in (info.stamp_ns, *info.input_stamps_ns)
        age_ns = 0 if answer.own else self._moment_ns(info, outcome.sensor) - result.stamp_ns
        is_first = not self.in_3d or outcome.sensor in (VEHICLE, *list(info.frame.scored)[:1])
        return replace(
            outcome,
            status=OK,
            found=self._found(result, info, outcome.sensor) if self.scored else None,
            latency_ms=max(result.received_ns - info.sent_ns, 0) / 1e6 if timed else None,
            result_age_ms=age_ns / 1e6,
            inferences=int(answer.own and is_first),
        )

    def _found(self, result: Result, info: FrameInfo, sensor: str) -> Detections:
        given_up = info.stamp_ns <= self._given_up_ns
        if not self.in_3d:
            return self._ranged(result, given_up) if self._fused else result.boxes
        solids = self.placing.solids(
            result, info.vehicle_ns if sensor == VEHICLE else info.stamp_ns
        )
        if solids is None and not given_up and self.placing.published.joined(BASE, result.frame_id):
            raise _NotYetError
        if solids is None:
            raise InputError(
                f"{result.topic}: no transform leads from its frame {result.frame_id!r} to "
                "base_link at its stamp; publish results in base_link, a sensor's frame or map"
            )
        if sensor == VEHICLE:
            return all_round(solids)
        view = info.frame.views[sensor]
        if view.lens is None or view.base_from_camera is None:
            raise InputError(
                f"{result.topic}: is in 3D, and the labels are in camera {sensor}, which is not "
                "calibrated; give labels in 3D"
            )
        camera_from_base = np.linalg.inv(view.base_from_camera)
        return in_view((solid.moved(camera_from_base) for solid in solids), view.lens)

    def _ranged(self, result: Result, given_up: bool) -> Detections:
        for stamp_ns, raw in self._ranges:
            if stamp_ns == result.stamp_ns and cdr.peek_frame_id(raw) == result.frame_id:
                ranged = with_ranges(result.boxes, raw)
                if ranged is not None:
                    return ranged
        if not given_up:
            raise _NotYetError
        return result.boxes

    def _forget(self, before_ns: int) -> None:
        for topic, results in self.results.items():
            self.results[topic] = deque((r for r in results if r.stamp_ns >= before_ns), _KEPT)
        self._ranges = deque((entry for entry in self._ranges if entry[0] >= before_ns), _KEPT)
