"""Frames with their results, for the nodes that come after a stack."""

import time
from collections.abc import Callable
from dataclasses import replace

from mufora.messages import cdr, topics
from mufora.messages.answers import Parts, read_parts, to_parts
from mufora.messages.frame_info import FrameInfo, read_frame_info
from mufora.options import Options
from mufora.playback.results import Placing, Result
from mufora.ros.node import Node
from mufora.ros.results import Results, follow_transforms
from mufora.ros.status import hear_status

DEPTH = 100
_SILENCE_S = 5.0
"""After so long without a frame or a result, another player's open frames are unanswered."""


class Answers:
    """A replay sends them. Behind another player, we match the results as the replay would."""

    def __init__(
        self,
        node: Node,
        options: Options,
        topic: str,
        on_frame: Callable[[Parts], None],
        on_live_result: Callable[[Result], None],
    ) -> None:
        """`on_live_result` gets the results where nothing publishes frames."""
        self._node, self._on_frame, self._on_live_result = node, on_frame, on_live_result
        self._matches = topic == topics.ANSWERS
        self.replayed = node.parameter("replayed", False, "whether a replay node sends the frames")
        self.results = Results(node, options, None if self.replayed else self._on_result)
        self.placing, self._heard_s = Placing(), 0.0
        self.frames_heard = 0
        """From another player."""
        self._last: FrameInfo | None = None
        self.on_info: Callable[[FrameInfo], None] = lambda info: None
        """Gets each frame that another player sends, before its results."""
        node.subscribe(topic, cdr.BYTES, lambda raw: on_frame(read_parts(raw)), DEPTH, latched=True)
        if not self.replayed:
            node.subscribe(topics.CONDITIONS, cdr.DIAGNOSTICS, self._on_info, 1000)
        hear_status(node, self._on_status)
        node.polls += [self._follow_transforms, self._give_up]

    def _give_up(self) -> None:
        if not self.replayed and time.monotonic() - self._heard_s > _SILENCE_S:
            for frame in self.results.matcher.open:
                frame.closed = True
            self._pass_on()

    def _follow_transforms(self) -> None:
        """For frames that the stack itself adds."""
        if self.results.may_be_3d:
            self._node.polls.remove(self._follow_transforms)
            follow_transforms(self._node, self.placing.published)

    def _on_status(self, event: str, facts: object) -> None:
        self.replayed |= event == "start"

    def _on_info(self, raw: bytes) -> None:
        self.frames_heard += not self.replayed
        self._heard_s = time.monotonic()
        if self._matches and not self.replayed:
            info, matcher = read_frame_info(raw), self.results.matcher
            info = replace(info, first=info.begins_after(self._last))
            starts_over = self._last and info.stamp_ns < self._last.stamp_ns
            self._last = info
            self.on_info(info)
            self.results.add_frame(info)
            for frame in list(matcher.open)[: None if starts_over else -DEPTH]:
                frame.closed = True
            self._pass_on()
            matcher.observe_frame(info)
            self._pass_on()

    def _on_result(self, result: Result) -> None:
        if self.replayed:
            return
        self._heard_s = time.monotonic()
        if self.frames_heard or self._node.publishers_of(topics.CONDITIONS):
            self.results.matcher.observe_result(result)
            self._pass_on()
        elif result.topic in self.results.matcher.scored:
            self._on_live_result(self.results.read(result))

    def _pass_on(self) -> None:
        for answered in self.results.matcher.answered():
            self._on_frame(to_parts(answered))
