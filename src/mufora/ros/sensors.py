"""Keeps the last few messages of each sensor's topic, and decodes them only when asked."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

from mufora.errors import InputError
from mufora.frames import Cloud
from mufora.messages import cdr
from mufora.messages.clouds import load_cloud
from mufora.ros.node import Callback, Node

_KEPT_MESSAGES = 24


class Sensors:
    def __init__(
        self, node: Node, on_message: Callable[[str, int], None], count: int = _KEPT_MESSAGES
    ) -> None:
        """`on_message` gets the topic and the stamp."""
        self._node, self._on_message, self._count = node, on_message, count
        self._kept: dict[str, OrderedDict[int, bytes]] = {}
        self.types: dict[str, str] = {}
        """Of the topics that are connected."""

    def add(self, *topics: str) -> None:
        for topic in topics:
            if topic not in self._kept:
                self._kept[topic] = OrderedDict()
                self._node.follow(topic, partial(self._connect, topic), self._count)

    def add_all(self, types: tuple[str, ...]) -> None:
        for topic, own in self._node.ros.get_topic_names_and_types():
            if own[0] in types and not topic.startswith("/mufora/"):
                self.add(topic)

    def _connect(self, topic: str, type_name: str) -> Callback:
        self.types[topic], kept = type_name, self._kept[topic]

        def heard(raw: bytes) -> None:
            stamp_ns = cdr.peek_stamp(raw)
            kept[stamp_ns] = raw
            if len(kept) > self._count:
                kept.popitem(last=False)
            self._on_message(topic, stamp_ns)

        return heard

    def forget(self, before_ns: int) -> None:
        for kept in self._kept.values():
            while len(kept) > 1 and next(iter(kept)) < before_ns:
                kept.popitem(last=False)

    def raw(self, topic: str, stamp_ns: int) -> bytes | None:
        return self._kept[topic].get(stamp_ns) if topic in self._kept else None

    def newest(self, topic: str) -> bytes | None:
        return next(reversed(self._kept[topic].values()), None)

    def nearest_ns(self, topic: str, stamp_ns: int, tolerance_ns: int) -> int | None:
        near = (ns for ns in self._kept[topic] if abs(ns - stamp_ns) <= tolerance_ns)
        return min(near, key=lambda ns: abs(ns - stamp_ns), default=None)

    def is_on_its_way(self, topic: str, stamp_ns: int) -> bool:
        return max(self._kept[topic], default=-1) < stamp_ns

    def message(self, topic: str, stamp_ns: int) -> Any:
        return cdr.load(self._required(topic, stamp_ns), self.types[topic])

    def cloud(self, topic: str, stamp_ns: int) -> Cloud:
        return load_cloud(self._required(topic, stamp_ns), self.types[topic])

    def _required(self, topic: str, stamp_ns: int) -> bytes:
        if (raw := self.raw(topic, stamp_ns)) is None:
            raise InputError(f"{topic}: a message did not arrive")
        return raw
