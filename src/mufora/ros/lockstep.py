"""Holds a frame until the metrics node says that the stack has answered it."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from mufora.errors import RunError
from mufora.messages import cdr, topics
from mufora.messages.frame_info import FrameInfo
from mufora.options import Options
from mufora.ros import graph
from mufora.ros.node import Node

STALL_TIMEOUTS, STALL_WINDOW = 3, 10
_FIRST_QUIET_S, _LEAST_QUIET_S = 1.0, 0.25


class Lockstep:
    def __init__(
        self,
        node: Node,
        options: Options,
        set_clock: Callable[[int], None],
        tell: Callable[..., None],
    ) -> None:
        self._node, self._set_clock, self._tell = node, set_clock, tell
        self._options, self._awaited = options.stack, graph.awaited(options)
        self._done_ns = self._sent_ns = self._lag_from_ns = -1
        self._responses_s: deque[float] = deque(maxlen=20)
        self._timed_out: deque[bool] = deque(maxlen=STALL_WINDOW)
        node.subscribe(topics.FRAME_DONE, cdr.HEADER, self._on_done)

    def _on_done(self, raw: bytes) -> None:
        self._done_ns = max(self._done_ns, cdr.peek_stamp(raw))

    @property
    def _quiet_s(self) -> float:
        """After this much silence the stack is idle, going by how fast it has been."""
        return (
            max(1.5 * max(self._responses_s) + 0.05, _LEAST_QUIET_S)
            if self._responses_s
            else _FIRST_QUIET_S
        )

    def _response(self, until: Callable[[], Any], seconds: float) -> bool:
        start = time.monotonic()
        if came := self._node.wait(until, seconds):
            self._responses_s.append(time.monotonic() - start)
        return came

    def hold(self, info: FrameInfo) -> None:
        options, before_ns = self._options, self._done_ns
        self._sent_ns = info.stamp_ns
        if options.realtime:
            return
        if info.first:  # As if the frame before it had been answered.
            self._lag_from_ns = 2 * info.stamp_ns - info.until_ns
        lag_ns = round(options.max_lag * 1e9)

        def caught_up() -> bool:
            return max(self._done_ns, self._lag_from_ns) >= info.stamp_ns - lag_ns

        # Even with lag to spare, the stack gets its time first: running ahead would be a race.
        start, quiet_s = time.monotonic(), min(self._quiet_s, options.timeout)
        self._response(lambda: self._done_ns > before_ns and caught_up(), quiet_s)
        if not caught_up():
            self._set_clock(info.until_ns - 1)  # A stack on a timer needs time to pass.
            self._response(caught_up, options.timeout - (time.monotonic() - start))
            if self._responses_s and caught_up():
                self._responses_s[-1] = max(self._responses_s[-1], quiet_s / 1.5 - 0.05)
        self._timed_out.append(not caught_up())
        if self._timed_out[-1]:
            self._give_up(timed_out=True)
        if sum(self._timed_out) >= STALL_TIMEOUTS:
            raise RunError(
                f"{' or '.join(self._awaited)} gave no answer within "
                f"{options.timeout:g} s to {STALL_TIMEOUTS} recent frames; "
                "if your stack skips frames or answers late by design, raise --max-lag, and if it "
                "answers only some of the cameras that it reads, name them with --cameras"
            )

    def drain(self) -> None:
        """Close the frames that are still open, once the stack has gone quiet."""
        quiet_s = (
            max(self._quiet_s, 2 * _FIRST_QUIET_S) if self._options.realtime else self._quiet_s
        )
        while self._done_ns < self._sent_ns:
            before_ns = self._done_ns
            if not self._node.wait(lambda: self._done_ns > before_ns, quiet_s):  # noqa: B023
                self._give_up(timed_out=False)

    def _give_up(self, timed_out: bool) -> None:
        self._tell("give_up", up_to_ns=self._sent_ns, timed_out=timed_out)
        if not self._node.wait(
            lambda: self._done_ns >= self._sent_ns, self._options.connect_timeout
        ):
            raise RunError(f"nothing came on {topics.FRAME_DONE}; is the metrics node running?")
