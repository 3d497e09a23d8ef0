"""Asks nodes a question that each can answer, to learn when their callbacks are done."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from rcl_interfaces.srv import GetParameterTypes

from mufora.ros.node import Node

SERVICE = "get_parameter_types"


class Pings:
    def __init__(self, node: Node, on_pong: Callable[[str], None]) -> None:
        self._node, self._on_pong = node, on_pong
        self.responded: set[str] = set()
        self._clients: dict[str, Any] = {}
        self._newest: dict[str, Any] = {}
        self._request = GetParameterTypes.Request()

    def forget(self) -> None:
        """A new stack has the old one's names."""
        self.responded.clear()
        self._newest.clear()

    def send(self, names: Iterable[str]) -> None:
        """An earlier ping's reply no longer counts."""
        for name in names:
            if name not in self._clients:
                service = f"{name}/{SERVICE}"
                self._clients[name] = self._node.ros.create_client(GetParameterTypes, service)
            client = self._clients[name]
            if name in self._newest:
                client.remove_pending_request(self._newest[name])
            self._newest[name] = reply = client.call_async(self._request)
            reply.add_done_callback(partial(self._replied, name))

    def _replied(self, name: str, reply: Any) -> None:
        if self._newest.get(name) is reply:
            del self._newest[name]
            self.responded.add(name)
            self._on_pong(name)
