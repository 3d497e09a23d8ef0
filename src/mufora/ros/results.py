"""Subscribes to the topics that answer a frame, whatever their types."""

import time
from collections.abc import Callable
from functools import partial

from mufora.errors import InputError
from mufora.frames.classes import ClassNames
from mufora.frames.transforms import Transforms
from mufora.messages import cdr, topics
from mufora.messages.results import read_objects, result_type
from mufora.messages.transforms import add_message
from mufora.playback.results import Placing, Result
from mufora.ros.node import Callback, Node
from mufora.ros.status import Status


def follow_transforms(node: Node, transforms: Transforms) -> None:
    for topic, static in ((topics.TF_STATIC, True), (topics.TF, False)):
        node.subscribe(
            topic, cdr.TRANSFORMS, partial(add_message, transforms, static=static), latched=static
        )


class Results:
    def __init__(
        self,
        node: Node,
        awaited: list[str],
        scorable: list[str],
        placing: Placing,
        on_result: Callable[[Result], None],
        names: ClassNames,
    ) -> None:
        """The first of `scorable` is scored if it holds objects, and others of its 2D type too."""
        self._node, self._scorable, self._placing = node, scorable, placing
        self._on_result, self._names = on_result, names
        self._awaited, self._types = awaited, dict[str, str]()
        self._status, self._heard = Status(node), list[str]()
        self._by_content: bool | None = None
        for topic in awaited:
            node.follow(topic, partial(self._connect, topic))
        node.polls.append(self._tell_whom_we_hear)

    @property
    def connected(self) -> bool:
        return len(self._types) == len(self._awaited)

    @property
    def scored(self) -> list[str]:
        first = self._types.get(self._scorable[0], "") if self._scorable else ""
        if not result_type(first):
            return []
        alike = [topic for topic in self._scorable if self._types.get(topic) == first]
        return alike[:1] if self.in_3d else alike

    @property
    def in_3d(self) -> bool:
        kind = result_type(self._types.get(self._scorable[0], "")) if self._scorable else None
        return bool(kind and (self._by_content if kind.in_3d is None else kind.in_3d))

    def _connect(self, topic: str, type_name: str) -> Callback:
        if not cdr.starts_with_header(type_name):
            raise InputError(
                f"--wait-for {topic}: {type_name} has no header; choose a stamped topic"
            )
        self._types[topic], kind = type_name, result_type(type_name)
        if [topic] == self._scorable[:1] and kind and kind.in_3d is not False:
            follow_transforms(self._node, self._placing.published)
        return partial(self._on_message, topic)

    def _on_message(self, topic: str, raw: bytes) -> None:
        received_ns, frame_id, objects = time.time_ns(), cdr.peek_frame_id(raw), None
        if topic in self.scored:
            objects = read_objects(raw, self._types[topic], self._names, topic)
        if objects is not None and topic == self._scorable[0]:
            if len(objects):
                self._by_content = isinstance(objects, list)
            elif self._by_content is None:  # An empty message tells only by its frame.
                self._by_content = self._placing.is_beside_cameras(frame_id)
        self._on_result(Result(topic, cdr.peek_stamp(raw), frame_id, received_ns, objects))

    def _tell_whom_we_hear(self) -> None:
        """A replay may discover a new stack before we do, and its first answer would be lost."""
        publishers = (p for topic in self._types for p in self._node.publishers_of(topic))
        heard = sorted(bytes(publisher.endpoint_gid).hex() for publisher in publishers)
        if heard != self._heard:
            self._heard = heard
            self._status.tell("hears", node=self._node.NAME, publishers=heard)
