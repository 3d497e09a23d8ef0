"""Holds a frame until the metrics node says that the stack has answered it."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from mufora.errors import RunError
from mufora.messages import cdr, topics
from mufora.messages.ticket import Ticket
from mufora.ros import graph
from mufora.ros.node import Node

STALL_TIMEOUTS, STALL_WINDOW = 3, 10
_FIRST_SETTLE_S, _LEAST_SETTLE_S = 1.0, 0.25


class Lockstep:
    def __init__(
        self, node: Node, set_clock: Callable[[int], None], tell: Callable[..., None]
    ) -> None:
        self._node, self._set_clock, self._tell = node, set_clock, tell
        self._done_ns = self._sent_ns = self._lag_from_ns = -1
        self._responses_s: deque[float] = deque(maxlen=20)
        self._timed_out: deque[bool] = deque(maxlen=STALL_WINDOW)
        node.listen(topics.FRAME_DONE, cdr.HEADER, self._on_done)

    def _on_done(self, raw: bytes) -> None:
        self._done_ns = max(self._done_ns, cdr.peek_stamp(raw))

    @property
    def _settle_s(self) -> float:
        """After this much silence the stack is idle, going by how fast it has been."""
        return (
            max(1.5 * max(self._responses_s) + 0.05, _LEAST_SETTLE_S)
            if self._responses_s
            else _FIRST_SETTLE_S
        )

    def _response(self, until: Callable[[], Any], seconds: float) -> bool:
        start = time.monotonic()
        if came := self._node.wait(until, seconds):
            self._responses_s.append(time.monotonic() - start)
        return came

    def hold(self, ticket: Ticket) -> None:
        settings, before_ns = self._node.settings, self._done_ns
        self._sent_ns = ticket.stamp_ns
        if settings.realtime:
            return
        if ticket.first:  # As if the frame before it had been answered.
            self._lag_from_ns = 2 * ticket.stamp_ns - ticket.until_ns
        lag_ns = round(settings.max_lag * 1e9)

        def caught_up() -> bool:
            return max(self._done_ns, self._lag_from_ns) >= ticket.stamp_ns - lag_ns

        # Even with lag to spare, the stack gets its time first: running ahead would be a race.
        start, settle_s = time.monotonic(), min(self._settle_s, settings.timeout)
        self._response(lambda: self._done_ns > before_ns and caught_up(), settle_s)
        if not caught_up():
            self._set_clock(ticket.until_ns - 1)  # A stack on a timer needs time to pass.
            self._response(caught_up, settings.timeout - (time.monotonic() - start))
            if self._responses_s and caught_up():
                self._responses_s[-1] = max(self._responses_s[-1], settle_s / 1.5 - 0.05)
        self._timed_out.append(not caught_up())
        if self._timed_out[-1]:
            self._give_up(timed_out=True)
        if sum(self._timed_out) >= STALL_TIMEOUTS:
            raise RunError(
                f"{' or '.join(graph.awaited(settings))} gave no answer within "
                f"{settings.timeout:g} s to {STALL_TIMEOUTS} recent frames; "
                "if your stack skips frames or answers late by design, raise --max-lag"
            )

    def drain(self) -> None:
        """Close the frames that are still open, once the stack has gone quiet."""
        quiet_s = max(self._settle_s, _FIRST_SETTLE_S * self._node.settings.realtime * 2)
        while self._done_ns < self._sent_ns:
            before_ns = self._done_ns
            if not self._node.wait(lambda: self._done_ns > before_ns, quiet_s):  # noqa: B023
                self._give_up(timed_out=False)

    def _give_up(self, timed_out: bool) -> None:
        self._tell("give_up", up_to_ns=self._sent_ns, timed_out=timed_out)
        if not self._node.wait(
            lambda: self._done_ns >= self._sent_ns, self._node.settings.connect_timeout
        ):
            raise RunError(f"nothing came on {topics.FRAME_DONE}; is the metrics node running?")
