"""Pause, step, seek and rate, by service, parameter and key."""

import os
import select
import sys
import termios
import tty
from collections.abc import Callable
from typing import Any

from std_srvs.srv import Trigger

from mufora import values
from mufora.options import Options, PlayerOptions
from mufora.playback.timeline import Timeline
from mufora.progress import say
from mufora.ros import graph
from mufora.ros.node import Node

_KEYS = {
    b" ": "toggle_paused",
    b"\x1b[C": "play_next",
    b"n": "next_sequence",
    b"\x1b[A": "faster",
    b"\x1b[B": "slower",
}
_SERVICES = ("pause", "resume", "toggle_paused", "play_next", "next_sequence")


def _rate(options: Options) -> float:
    if isinstance(options.player.rate, float):
        return options.player.rate
    # With nothing to wait for, only the pace protects a subscriber from being overrun.
    waits = graph.awaited(options) or graph.has_fusion(options)
    unpaced = waits and options.output.viewer == "none" and not options.stack.realtime
    return float("inf") if options.player.rate == "max" or unpaced else 1.0


class Controls:
    def __init__(
        self, node: Node, options: Options, timeline: Timeline, on_state: Callable[[str], None]
    ) -> None:
        self._on_state = on_state
        self._node, self._options, self.timeline = node, options, timeline
        self.rate, self.paused = _rate(options), options.player.start_paused
        self.position = 0
        """Of the frame that is playing."""
        self.jump: int | None = None
        self._steps = int(self.paused and options.output.viewer != "none")  # Or it would be blank.
        node.parameter("seek", 0.0, "set it to go on from this many seconds into the source")
        node.on_change(("rate", "seek"), self._changed)
        for name in _SERVICES:
            node.ros.create_service(
                Trigger, f"~/{name}", lambda _, reply, name=name: self._served(name, reply)
            )
        # Reading a terminal from the background would stop the process.
        if sys.stdin and sys.stdin.isatty() and os.tcgetpgrp(0) == os.getpgrp():
            node.resources.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setcbreak(0)
            node.polls.append(self._read_keys)
            say("Space pauses, Right steps, Up and Down change the rate, N skips the sequence")

    def hold(self) -> bool:
        """Wait while paused. Return whether the next frame is one that follows a pause."""
        was_paused = self.paused
        self._node.wait(lambda: not self.paused or self._steps or self.jump is not None)
        if self._steps and self.jump is None:
            self._steps -= 1
        return was_paused

    def _changed(self, changed: dict[str, Any]) -> None:
        if "seek" in changed:
            self.jump = self.timeline.position_at(values.number()(changed["seek"]))
        if "rate" in changed:
            self.rate = _rate(
                self._options.changed(rate=PlayerOptions.load(rate=changed["rate"]).rate)
            )

    def _served(self, action: str, reply: Any) -> Any:
        reply.success = action != "play_next" or self.paused
        reply.message = "" if reply.success else "pause first"
        self._do(action)
        return reply

    def _read_keys(self) -> None:
        pressed = os.read(0, 256) if select.select([0], [], [], 0)[0] else b""
        for key, action in _KEYS.items():
            for _ in range(pressed.count(key)):
                self._do(action)

    def _do(self, action: str) -> None:
        if action == "play_next":
            self._steps += self.paused
        elif action == "next_sequence":
            self.jump = self.timeline.next_sequence(self.position)
        elif action in ("faster", "slower"):
            self.rate = self.rate * 1.25 if action == "faster" else min(self.rate, 10) / 1.25
            say(f"rate {self.rate:.3g}")
        else:
            self.paused, self._steps = (
                {"pause": True, "resume": False}.get(action, not self.paused),
                0,
            )
            self.tell_state()

    def tell_state(self) -> None:
        self._on_state("paused" if self.paused else "")
