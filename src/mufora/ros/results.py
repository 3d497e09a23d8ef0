"""Subscribes to the topics that answer a frame, whatever their types."""

from collections.abc import Callable
from functools import partial

from mufora.errors import InputError
from mufora.frames.classes import ClassNames
from mufora.frames.transforms import Transforms
from mufora.lockstep.matcher import ResultMatcher
from mufora.messages import cdr, topics
from mufora.messages.frame_info import FrameInfo
from mufora.messages.results import result_type
from mufora.messages.transforms import add_message
from mufora.options import Options
from mufora.playback.results import Placing, Result, read_result
from mufora.ros import graph
from mufora.ros.node import Callback, Node


def follow_transforms(node: Node, transforms: Transforms) -> None:
    for topic, static in ((topics.TF_STATIC, True), (topics.TF, False)):
        node.subscribe(
            topic,
            cdr.TRANSFORMS,
            partial(add_message, transforms, static=static),
            1000,
            latched=static,
        )


class Results:
    """The first topic is scored if it holds objects, and others of its 2D type too."""

    def __init__(
        self, node: Node, options: Options, on_result: Callable[[Result], None] | None
    ) -> None:
        """Without `on_result`, it only learns the topics' types."""
        self._node, self._on_result, self._scorable = node, on_result, graph.scorable(options)
        self.matcher = ResultMatcher(graph.awaited(options), options.stack)
        self.names = ClassNames(options.source.truth.class_names)
        self._types: dict[str, str] = {}
        self._is_undecided, self._placing = False, Placing()
        for topic in self.matcher.topics:
            node.follow(topic, partial(self._connect, topic))

    @property
    def connected(self) -> bool:
        return len(self._types) == len(self.matcher.topics)

    @property
    def may_be_3d(self) -> bool:
        return self.matcher.in_3d or self._is_undecided

    def add_frame(self, info: FrameInfo) -> None:
        if self._is_undecided:
            self._placing.add(info)

    def read(self, result: Result) -> Result:
        """Return a scored topic's result with its objects."""
        return read_result(result.topic, result.raw, self.matcher.result_type, self.names)

    def _connect(self, topic: str, type_name: str) -> Callback | None:
        if not cdr.starts_with_header(type_name):
            raise InputError(
                f"--wait-for {topic}: {type_name} has no header; choose a stamped topic"
            )
        self._types[topic], matcher = type_name, self.matcher
        if topic == self._scorable[0] and (kind := result_type(type_name)):
            matcher.result_type, matcher.in_3d = type_name, bool(kind.in_3d)
            self._is_undecided = kind.in_3d is None
        self._choose_scored()
        return self._on_result and partial(self._on_message, topic)

    def _choose_scored(self) -> None:
        matcher = self.matcher
        alike = [t for t in self._scorable if self._types.get(t) == matcher.result_type]
        matcher.scored = alike[:1] if matcher.in_3d else alike

    def _on_message(self, topic: str, raw: bytes) -> None:
        stamp_ns, frame_id = cdr.peek_stamp(raw), cdr.peek_frame_id(raw)
        result = Result(topic, stamp_ns, frame_id, raw, self._node.published_ns)
        if self._is_undecided and topic == self._scorable[0]:
            objects = self.read(result).objects
            if objects is not None and len(objects):
                self.matcher.in_3d, self._is_undecided = isinstance(objects, list), False
            else:  # An empty message tells only by its frame.
                self.matcher.in_3d = self._placing.is_beside_cameras(frame_id)
            self._choose_scored()
        assert self._on_result is not None
        self._on_result(result)
