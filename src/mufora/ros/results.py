"""Subscribes to a result topic, whatever its type."""

from collections.abc import Callable

from mufora.errors import InputError
from mufora.frames import Calibration, Detections
from mufora.messages import cdr, topics
from mufora.messages.results import ResultReader, class_table
from mufora.messages.transforms import Tree
from mufora.playback.profile import load_profile
from mufora.ros.node import Callback, Node
from mufora.ros.status import Status


def follow_transforms(node: Node) -> Tree:
    tree = Tree()
    for topic in (topics.TF_STATIC, topics.TF):
        node.listen(
            topic,
            cdr.TRANSFORMS,
            lambda raw: tree.add(cdr.load(raw, cdr.TRANSFORMS)),
            latched=topic == topics.TF_STATIC,
        )
    return tree


class Results:
    def __init__(
        self, node: Node, topic: str, connect: Callable[[ResultReader | None], Callback | None]
    ) -> None:
        self._node, self._topic, self._tree = node, topic, Tree()
        self.reader: ResultReader | None = None
        self._status, self._connected, self._heard = Status(node), False, list[str]()

        def found(kind: str) -> Callback | None:
            if not cdr.starts_with_header(kind):
                raise InputError(
                    f"--wait-for {topic}: {kind} has no header; choose a stamped topic"
                )
            reader = ResultReader(topic, kind, class_table(node.settings.class_names))
            self.reader = reader if reader.understood else None
            if self.in_space:
                self._tree = follow_transforms(node)
            self._connected = True
            return connect(self.reader)

        node.follow(topic, found)
        node.polls.append(self._tell_whom_we_hear)

    def _tell_whom_we_hear(self) -> None:
        """A replay may discover a new stack before we do, and its first answer would be lost."""
        heard = sorted(bytes(p.endpoint_gid).hex() for p in self._node.publishers_of(self._topic))
        if self._connected and heard != self._heard:
            self._heard = heard
            self._status.tell("hears", node=self._node.NAME, publishers=heard)

    @property
    def in_space(self) -> bool:
        return bool(self.reader and self.reader.in_space)

    def read(self, raw: bytes, calibration: Calibration | None) -> Detections | None:
        """Return None for a type that holds no detections."""
        if not (self.reader and self.in_space):
            return self.reader.read(raw) if self.reader else None
        moved = self._tree.lookup(load_profile().left.frame, cdr.peek_frame_id(raw))
        return self.reader.read(raw, calibration.camera if calibration else None, moved)
