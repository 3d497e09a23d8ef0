"""Sends one message at a time, and lets the stack come to rest after each.

A stack is *at rest* when each of its nodes has answered a ping, in the order of the data's flow,
and none of its threads is busy. Methods named `on_…` take events. `play` and `drain` yield the
actions that a driver carries out before it asks for the next.
"""

import math
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Protocol

from mufora.errors import RunError
from mufora.lockstep.actions import Actions, Pace, Ping, SetClock, Wait
from mufora.lockstep.matcher import JITTER, TIMER_AGE_NS, OpenFrame, ResultMatcher
from mufora.lockstep.topology import Topology
from mufora.messages.frame_info import FrameInfo
from mufora.messages.topics import CLOCK
from mufora.options import StackOptions
from mufora.playback.results import Result
from mufora.playback.schedule import Message

STALL_TIMEOUTS, STALL_WINDOW = 3, 10
HOLD_S = 1.0
"""How long we listen to a stack at rest, to learn whether it goes on by itself."""
_STEP_NS, _MAX_STEPS = 10_000_000, 20
"""Timers get the time in such steps, and after so many without data in one jump."""
_WALL_TIMER_REPEATS = 3
_REALTIME_QUIET_S = 2.0


class Threads(Protocol):
    """What the operating system shows of a stack's work."""

    doubt: str
    """Why some work may be hidden from us, if we have seen a reason."""
    all_seen: bool
    """Whether listening has shown that no work can be hidden."""

    def mark(self) -> None: ...

    def at_rest(self) -> bool:
        """Whether all have been seen asleep at once since the mark."""

    def worked_since_mark(self) -> bool: ...

    def ignore_busy(self) -> None: ...

    def start_listening(self) -> None: ...

    def stop_listening(self) -> None: ...


class _Cause(Enum):
    """What a result that comes now follows from."""

    DATA = auto()
    CLOCK = auto()
    NOTHING = auto()
    """The stack was at rest, and the clock has not moved since the data."""
    UNKNOWN = auto()
    """The stack was at rest, after the clock had moved."""


class Lockstep:
    def __init__(
        self,
        matcher: ResultMatcher,
        options: StackOptions,
        sensors_on: Mapping[str, Sequence[str]],
        threads: Threads,
    ) -> None:
        self._matcher, self._options = matcher, options
        self._sensors_on, self._threads = sensors_on, threads
        self.topology, self.pingable, self._on_path = Topology(), set[str](), set[str]()
        self._paced = bool(options.wait_for) and not options.realtime
        """Whether a user's stack is awaited. Our own detector answers each image, and no more."""
        self._cause, self._steps = _Cause.UNKNOWN, 0
        self._pinged, self._left = set[str](), set[str]()
        self._heard, self._on_wall_timer = set[str](), set[str]()
        self._unprompted, self._late = set[str](), set[str]()
        """The topics on which a stack at rest has published, before and after the clock moved."""
        self._since_stimulus: Counter[tuple[str, str, int]] = Counter()
        self._listened = self._waited_for_first = False
        self._played, self._timed_out = 0, deque[int](maxlen=STALL_TIMEOUTS)
        self._doubts: dict[str, None] = {}

    def on_graph(self, topology: Topology, pingable: set[str]) -> None:
        self.topology, self.pingable = topology, set(pingable)
        self._on_path = topology.between(self._sensors_on, self._matcher.topics)

    def on_sent(self, message: Message, wall_ns: int) -> None:
        if message.topic in self._sensors_on and self.topology.stages(message.topic):
            self._matcher.add_input(self._sensors_on[message.topic], message.stamp_ns, wall_ns)
            self._steps = 0

    def on_pong(self, node: str) -> None:
        self._pinged.discard(node)

    def on_left(self, node: str) -> None:
        """Take note of a node that has left the graph."""
        self.pingable.discard(node)
        self._pinged.discard(node)
        if node in self.topology.upstream(self._matcher.topics):
            self._left.add(node)

    def on_result(self, result: Result) -> None:
        if not self._paced or self._learn(result):
            self._matcher.add_result(result)

    def _learn(self, result: Result) -> bool:
        """Note what a topic answers. Return whether this result counts."""
        topic, cause = result.topic, self._cause
        key = topic, result.frame_id, result.stamp_ns
        at_rest = cause in (_Cause.NOTHING, _Cause.UNKNOWN)
        self._since_stimulus[key] += 1
        if at_rest and self._since_stimulus[key] >= _WALL_TIMER_REPEATS:
            self._on_wall_timer.add(topic)
            self._unprompted.add(topic)
            self.doubt(f"{topic} is published again and again while the clock stands still")
        if cause is _Cause.NOTHING and self._matcher.open:
            self._unprompted.add(topic)
        elif cause is _Cause.CLOCK:
            self._matcher.on_timer.add(topic)
        elif cause is _Cause.UNKNOWN and self._matcher.open:
            self._late.add(topic)
        # Such a result can also fall into a step of the clock by chance.
        self._matcher.on_timer -= self._unprompted | self._late
        if self._matcher.open:
            self._heard.add(topic)
        # What a wall timer publishes while the stack is at work may show older data.
        return at_rest or topic not in self._on_wall_timer

    def doubt(self, reason: str) -> None:
        self._doubts[reason] = None

    @property
    def doubts(self) -> list[str]:
        """Say why another run may give other rows."""
        hidden = [self._threads.doubt, *map("{} answers no ping".format, self._unpingable)]
        behind_timer = [f"{reason}, and results follow a timer" for reason in hidden if reason]
        racing = self._matcher.has_replaced & (self._unprompted | self._late)
        twice = [f"{topic} answers a frame more than once, in its own time" for topic in racing]
        return [*self._doubts, *twice, *(behind_timer if self._matcher.on_timer else ())]

    @property
    def _unpingable(self) -> list[str]:
        return sorted(self._on_path - self.pingable - self._left)

    def play(
        self, info: FrameInfo, messages: Sequence[Message], control_s: float | None = None
    ) -> Actions:
        """Send a frame, and hold it for as long as the stack may not trail."""
        self._require_all_nodes()
        frame = self._matcher.add_frame(info, control_s)
        self._played += 1
        for message in messages:
            due_ns = min(message.stamp_ns, info.until_ns - 1)
            if self.topology.stages(message.topic):
                yield from self._run_clock(due_ns)
                self._stimulate(_Cause.DATA)
                yield message
                yield from self._rest(message.topic)
                self._cause = _Cause.NOTHING
            else:
                yield Pace(due_ns)
                yield message
        yield from self._run_clock(info.stamp_ns)
        frame.whole = True
        if self._paced:
            yield from self._await_stack(frame)
        elif not self._options.realtime:
            yield from self._await_detector(frame)
        yield from self._matcher.answered()

    def drain(self) -> Actions:
        """Settle the frames that are still open."""
        matcher = self._matcher
        if self._paced and matcher.open:
            yield from self._run_clock(matcher.open[-1].info.until_ns, matcher.open[-1])
            if self._unprompted or self._late or self._unpingable:
                yield from self._wait_for(matcher.open[-1], min(HOLD_S, self._options.timeout))
        while self._options.realtime and matcher.open:
            yield from self._wait_for(oldest := matcher.open[0], _REALTIME_QUIET_S)
            yield from matcher.answered()
            if oldest in matcher.open:
                break
        for frame in matcher.open:
            if matcher.silent(frame):
                self._require_all_nodes()
            frame.closed = True
        yield from matcher.answered()

    def _stimulate(self, cause: _Cause) -> None:
        self._cause = cause
        self._since_stimulus.clear()

    def _run_clock(self, to_ns: int, until_answered: OpenFrame | None = None) -> Actions:
        matcher = self._matcher
        while matcher.clock_ns < to_ns and (not until_answered or matcher.silent(until_answered)):
            awaits_timer = matcher.on_timer or (matcher.open and matcher.open[0].whole)
            step_ns = to_ns
            if self._paced and awaits_timer and self._steps < _MAX_STEPS:
                step_ns = min((matcher.clock_ns // _STEP_NS + 1) * _STEP_NS, to_ns)
            self._steps += 1
            matcher.clock_ns = step_ns
            yield Pace(step_ns)
            self._stimulate(_Cause.CLOCK)
            yield SetClock(step_ns)
            yield from self._rest(CLOCK)
            self._cause = _Cause.UNKNOWN

    def _rest(self, *topics: str) -> Actions:
        """Wait until all that a message on these topics has set off is done."""
        stages = [stage for topic in topics for stage in self.topology.stages(topic)]
        # A thread outside the callbacks may pass work on, so each find calls for another round.
        for _ in range(len(stages) + 1 if self._paced and stages else 0):
            for number, stage in enumerate(stages):
                yield from self._ping(stage)
                # An executor takes one message a topic in each turn, and a timer in the next.
                if number or topics == (CLOCK,):
                    yield from self._ping(stage)
            self._threads.mark()
            yield Wait(self._threads.at_rest, self._options.timeout, "the stack's threads", True)
            if not self._threads.at_rest():
                self._threads.ignore_busy()
            if not self._threads.worked_since_mark():
                return

    def _ping(self, stage: list[str]) -> Actions:
        self._pinged = self.pingable.intersection(stage)
        if not self._pinged:
            return
        yield Ping(tuple(sorted(self._pinged)))
        patience_s = STALL_TIMEOUTS * self._options.timeout
        yield Wait(lambda: not self._pinged, patience_s, " and ".join(sorted(self._pinged)))
        if stuck := sorted(self._pinged):
            self._matcher.clock_ns += TIMER_AGE_NS  # Its callback may be waiting for sim time.
            yield SetClock(self._matcher.clock_ns)
            yield Wait(lambda: not self._pinged, HOLD_S)
            if self._pinged:
                raise RunError(
                    f"{min(self._pinged)} has not responded for {patience_s:g} s, so it hangs or "
                    "has died; if it is only slow, raise --timeout"
                )
            self.pingable.difference_update(stuck)
            self.doubt(f"{stuck[0]} waits for the clock within a callback")

    def _await_detector(self, frame: OpenFrame) -> Actions:
        patience_s = STALL_TIMEOUTS * self._options.timeout
        yield from self._wait_for(frame, patience_s)
        if silent := self._matcher.silent(frame):
            raise RunError(f"{silent[0]} gave no answer within {patience_s:g} s; raise --timeout")

    def _await_stack(self, frame: OpenFrame) -> Actions:
        matcher, options = self._matcher, self._options
        if not self._listened and (matcher.silent(frame) or matcher.on_timer):
            yield from self._listen(frame)
        if self._unpingable or (self._unprompted | self._late).intersection(matcher.silent(frame)):
            yield from self._hold_clock(frame)
        if not self._heard.issuperset(matcher.silent(frame)) and not self._waited_for_first:
            # Only time tells a slow first answer from one that needs a later frame.
            self._waited_for_first = True
            if not options.max_lag and (self._unpingable or not self._threads.all_seen):
                yield from self._wait_out(frame, options.timeout)
        yield from matcher.answered()
        while matcher.open and self._is_overdue(matcher.open[0], frame):
            yield from self._insist(matcher.open[0])

    def _listen(self, frame: OpenFrame) -> Actions:
        """See once what the stack does at rest, with the clock held."""
        self._cause, self._listened = _Cause.NOTHING, True
        self._threads.start_listening()
        yield Wait(lambda: self._on_wall_timer, min(HOLD_S, self._options.timeout))
        self._threads.stop_listening()
        yield from self._rest(*self._sensors_on)

    def _hold_clock(self, frame: OpenFrame) -> Actions:
        """Give work that we cannot see its time, before anything else happens."""
        if not (silent := self._matcher.silent(frame)):
            return
        options, is_blank = self._options, frame.control_s is not None
        must_come = self._unprompted.issuperset(silent) and not (options.max_lag or is_blank)
        self._cause = _Cause.NOTHING
        yield from self._wait_for(frame, min(options.timeout, math.inf if must_come else HOLD_S))
        yield from self._rest(*self._sensors_on)
        late = (self._unprompted | self._late).intersection(self._matcher.silent(frame))
        if late and not is_blank and (must_come or options.max_lag):
            self.doubt(f"{min(late)} answers in its own time, and not every frame")

    def _wait_for(self, frame: OpenFrame, seconds: float) -> Actions:
        if silent := self._matcher.silent(frame):
            yield Wait(lambda: self._left or not self._matcher.silent(frame), seconds, silent[0])

    def _wait_out(self, frame: OpenFrame, seconds: float) -> Actions:
        """Give a frame all the time up to the next one, and then wall time."""
        yield from self._run_clock(self._matcher.open[-1].info.until_ns, frame)
        if silent := self._matcher.silent(frame):
            yield from self._wait_for(frame, seconds)
            if self._matcher.silent(frame):
                self._require_all_nodes()
                self._require_sound_stamps(self._matcher.silent(frame))
            elif self.topology.stages(CLOCK) and self._unpingable:
                self.doubt(
                    f"{silent[0]} may follow a timer, and {self._unpingable[0]} answers no ping"
                )
            yield from self._rest(*self._sensors_on)

    def _is_overdue(self, frame: OpenFrame, newest: OpenFrame) -> bool:
        trail_ns = newest.info.stamp_ns - frame.info.stamp_ns
        if max_lag_s := self._options.max_lag:
            return trail_ns >= (1 - JITTER) * max_lag_s * 1e9
        silent = set(self._matcher.silent(frame))
        if silent & self._heard - self._matcher.on_timer:
            return True
        return trail_ns >= TIMER_AGE_NS and len(self._matcher.open) >= STALL_TIMEOUTS

    def _insist(self, frame: OpenFrame) -> Actions:
        """Settle a frame that may trail no further."""
        matcher, options = self._matcher, self._options
        silent = matcher.silent(frame)
        is_mute = not options.max_lag and not self._heard.issuperset(silent)
        if frame.control_s is None:  # A stack need not answer a blank frame.
            has_waited = is_mute or (not options.max_lag and self._unprompted.issuperset(silent))
            yield from self._wait_out(
                frame, min(options.timeout, HOLD_S if has_waited else math.inf)
            )
            frame.timed_out = tuple(matcher.silent(frame))
        frame.closed = True
        yield from matcher.answered()
        if frame.timed_out:
            self.doubt(f"frames waited for {frame.timed_out[0]} until the time-out")
            self._timed_out.append(self._played)
            recent = [number for number in self._timed_out if number > self._played - STALL_WINDOW]
            if is_mute or len(recent) == STALL_TIMEOUTS:
                raise RunError(self._stall(frame.timed_out[0]))

    def _stall(self, topic: str) -> str:
        nodes = " and ".join(sorted(self.topology.writers([topic]))) or "its node"
        if topic not in self._heard:
            return (
                f"{nodes} has published nothing on {topic}; see that it gets all its inputs, "
                "and if it needs more frames to start, raise --max-lag"
            )
        return (
            f"{nodes} left {STALL_TIMEOUTS} recent frames without an answer on {topic}; if "
            "it sees nothing, publish an empty result; if it skips frames or answers late by "
            "design, raise --max-lag; and if it answers only some of the cameras that it reads, "
            "name them with --cameras"
        )

    def _require_all_nodes(self) -> None:
        if self._left:
            raise RunError(f"{min(self._left)} has ended in the middle of the run; see its output")

    def _require_sound_stamps(self, silent: list[str]) -> None:
        if faults := self.stamp_faults(silent):
            raise RunError(faults[0])

    def stamp_faults(self, topics: list[str]) -> list[str]:
        skews_s = {t: self._matcher.skew_s[t] for t in topics if t in self._matcher.skew_s}
        return [
            f"the stamps on {topic} are "
            + ("empty" if skew_s is None else f"{skew_s:+.3f} s off the frame")
            + "; copy the input's header, or set use_sim_time"
            for topic, skew_s in skews_s.items()
        ]
