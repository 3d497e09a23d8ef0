"""`/clock`, and the pace at which recorded time passes."""

import math
import time

from mufora.messages import cdr, topics
from mufora.options import StackOptions
from mufora.ros.controls import Controls
from mufora.ros.node import Node

_TICK_S = 0.01


class Clock:
    def __init__(self, node: Node, controls: Controls, options: StackOptions) -> None:
        self._node, self._controls, self._realtime = node, controls, options.realtime
        # In lockstep, ticks that follow the wall clock would decide when a stack's timers fire.
        self._ticks = options.realtime or not options.wait_for
        self._publisher = node.publisher(topics.CLOCK, cdr.CLOCK)
        self.now_ns = 0
        self._anchor: tuple[float, int, float] | None = None
        """A wall-clock time, the stamp that was due then, and the rate since."""

    def set(self, stamp_ns: int, again: bool = False) -> None:
        """It never runs backwards."""
        if stamp_ns > self.now_ns or again:
            self.now_ns = max(self.now_ns, stamp_ns)
            self._publisher.publish(cdr.dump(cdr.new(cdr.CLOCK, cdr.time(self.now_ns))))

    def restart_pace(self) -> None:
        """Make the next stamp due at once, as after a pause."""
        self._anchor = None

    def run_until(self, stamp_ns: int) -> None:
        node, realtime = self._node, self._realtime
        while (rate := self._controls.rate) < math.inf:
            now = time.monotonic()
            if self._anchor is None or self._anchor[2] != rate:
                since_ns = min(stamp_ns, self.now_ns) if self._anchor else stamp_ns
                self._anchor = now, since_ns, rate
            reached_ns = self._anchor[1] + int((now - self._anchor[0]) * rate * 1e9)
            early_s = (stamp_ns - reached_ns) / rate / 1e9
            if early_s <= 0 or self._controls.jump is not None:
                if not realtime and early_s < -_TICK_S:
                    self._anchor = now, stamp_ns, rate  # No rush to make up for a slow stack.
                return
            if self._ticks:
                self.set(reached_ns)
            node.wait(lambda: False, min(_TICK_S, early_s))
        if realtime:  # Nothing else would serve the controls.
            node.wait(lambda: False, 1e-4)
