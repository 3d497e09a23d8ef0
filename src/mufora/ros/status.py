"""`/mufora/status`: what our nodes tell each other besides frames."""

import json
from collections.abc import Callable
from typing import Any

from rclpy.duration import Duration

from mufora.messages import cdr, topics
from mufora.messages.status import read_status, write_status
from mufora.ros.node import Node


class Status:
    def __init__(self, node: Node) -> None:
        self._publisher = node.publisher(topics.STATUS, cdr.DIAGNOSTICS, 100, latched=True)

    def tell(self, event: str, **facts: Any) -> None:
        self._publisher.publish(
            write_status(0, event, {k: json.dumps(v) for k, v in facts.items()})
        )

    def flush(self, seconds: float) -> None:
        self._publisher.wait_for_all_acked(Duration(seconds=seconds))


def hear_status(node: Node, callback: Callable[[str, dict[str, Any]], None]) -> None:
    def heard(raw: bytes) -> None:
        _, event, facts = read_status(raw)
        callback(event, {key: json.loads(value) for key, value in facts.items()})

    node.subscribe(topics.STATUS, cdr.DIAGNOSTICS, heard, latched=True)
