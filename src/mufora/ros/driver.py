"""Carries out lockstep's actions on ROS, and turns what happens there into its events."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from mufora.errors import InputError, RunError
from mufora.lockstep.actions import Actions, Pace, Ping, SetClock, Wait
from mufora.messages import cdr, topics
from mufora.messages.answers import AnsweredFrame, to_parts, write_parts
from mufora.options import Options
from mufora.playback.schedule import Message
from mufora.progress import say
from mufora.ros import answers
from mufora.ros.clock import Clock
from mufora.ros.connecting import ANNOUNCE_AFTER_S
from mufora.ros.node import Node
from mufora.ros.pings import Pings

_AHEAD = 4
"""So many settled frames may be on their way through fusion and metrics."""
_FLUSH_S = 3.0
_FIRST_POLL_S, _LAST_POLL_S = 1e-4, 4e-3


class Driver:
    def __init__(
        self,
        node: Node,
        options: Options,
        clock: Clock,
        pings: Pings,
        send: Callable[[Message], None],
    ) -> None:
        self._node, self._options = node, options
        self._clock, self._pings, self._send = clock, pings, send
        self._answers = node.publisher(topics.ANSWERS, cdr.BYTES, answers.DEPTH, latched=True)
        self._on_their_way_ns: deque[int] = deque()
        self.on_control: Callable[[AnsweredFrame], None] = lambda frame: None
        self.settled = 0
        node.subscribe(topics.FRAME_DONE, cdr.HEADER, self._on_done, latched=True)

    def run(self, actions: Actions) -> None:
        for action in actions:
            match action:
                case Message():
                    self._send(action)
                case Pace():
                    self._clock.run_until(action.stamp_ns)
                case SetClock():
                    self._clock.set(action.stamp_ns)
                case Ping():
                    self._pings.send(action.nodes)
                case Wait():
                    self._wait(action)
                case AnsweredFrame():
                    self._pass_on(action)

    def _wait(self, wait: Wait) -> None:
        start, step_s = time.monotonic(), _FIRST_POLL_S if wait.polls else ANNOUNCE_AFTER_S
        announced = not wait.what
        while (left_s := start + wait.seconds - time.monotonic()) > 0:
            if self._node.wait(wait.until, min(step_s, left_s)):
                return
            step_s = min(2 * step_s, _LAST_POLL_S) if wait.polls else left_s
            if not announced and time.monotonic() - start >= ANNOUNCE_AFTER_S:
                announced = True
                say(f"waiting for {wait.what}")

    def _pass_on(self, frame: AnsweredFrame) -> None:
        self._answers.publish(write_parts(to_parts(frame)))
        if not frame.settled:
            return
        if frame.control_s is not None:
            self.on_control(frame)
        self.settled += 1
        self._on_their_way_ns.append(frame.info.stamp_ns)
        ahead, options = _AHEAD, self._options.stack
        if options.realtime:
            ahead = answers.DEPTH // 2
        if not self._node.wait(lambda: len(self._on_their_way_ns) < ahead, options.connect_timeout):
            raise RunError(f"nothing came on {topics.FRAME_DONE}; is the metrics node running?")

    def flush(self) -> None:
        """Let the settled frames reach the run folder, before a failure ends the other nodes."""
        with suppress(InputError, RunError):
            self._node.wait(lambda: not self._on_their_way_ns, _FLUSH_S)

    def _on_done(self, raw: bytes) -> None:
        while self._on_their_way_ns and self._on_their_way_ns[0] <= cdr.peek_stamp(raw):
            self._on_their_way_ns.popleft()
