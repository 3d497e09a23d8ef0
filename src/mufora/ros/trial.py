"""The stack during a replay: starting it, knowing its graph, and seeing it change."""

import time
from collections.abc import Mapping
from typing import Any

from rclpy.utilities import get_rmw_implementation_identifier

from mufora.errors import InputError, RunError
from mufora.files import STACK_LOG, new_run_folder
from mufora.lockstep.machine import Lockstep
from mufora.lockstep.topology import Topology
from mufora.messages import cdr, topics
from mufora.options import Options
from mufora.playback.playlist import Playlist
from mufora.ros.clock import Clock
from mufora.ros.connecting import Connections
from mufora.ros.dds import free_shared_memory, require_shared_memory
from mufora.ros.node import Node
from mufora.ros.pings import Pings
from mufora.ros.results import Results
from mufora.ros.stack import Stack
from mufora.ros.threads import StackThreads

_LOOK_EVERY_S = 0.25
_WITH_LABELS = (topics.ANSWERS, topics.FUSED_ANSWERS, topics.OVERLAY, topics.GAUGE, topics.MARKERS)


class Trial:
    def __init__(
        self, node: Node, options: Options, playlist: Playlist, publishers: Mapping[str, Any]
    ) -> None:
        self._node, self._options, self._publishers = node, options, publishers
        self._threads, self._sensors_on = StackThreads(), playlist.sensors_on()
        self.results = Results(node, options, lambda result: self.lockstep.on_result(result))
        self.lockstep: Lockstep = Lockstep(
            self.results.matcher, options.stack, self._sensors_on, self._threads
        )
        self.pings = Pings(node, self.lockstep.on_pong)
        inputs = [topic for topic in publishers if playlist.topics[topic].is_input]
        self.connections = Connections(node, options, publishers, inputs, self.results, self.pings)
        self.connections.not_for_trial = playlist.not_for_trial()
        self.withheld: set[str] = set()
        wanted = options.player.topics
        self._in_clear_air = {
            t: why for t, why in playlist.in_clear_air().items() if not wanted or t in wanted
        }
        self._types = playlist.topics
        self._stack: Stack | None = None
        self._log = new_run_folder(options.output.out).absolute() / STACK_LOG
        self._before_stack: set[bytes] = set()
        self._look: object = None
        self._looked_s, self._is_connected = 0.0, False
        node.resources.callback(self.stop)
        node.polls.append(self._watch)

    def connect(self, clock: Clock, start_ns: int) -> None:
        """Start the stack anew if it is ours: its tracks must not leak into the next sequence."""
        connections, command = self.connections, self._options.stack.stack
        if self._stack:
            self.stop()
            connections.forget_since(self._before_stack)
            free_shared_memory()
        elif command:
            connections.require_no_results()
            self._log.parent.mkdir(parents=True, exist_ok=True)
            self._log.write_bytes(b"")
        if command:
            self._before_stack = connections.known()
            self._stack = Stack(command, self._log)
        root = self._stack.pid if self._stack else None
        graph = connections.wait(lambda: clock.set(start_ns - 1, again=True), self._threads, root)
        self.require_room()
        self.lockstep.on_graph(*graph)
        matcher = self.results.matcher
        matcher.clock_ns = clock.now_ns
        matcher.publishers = {topic: len(connections.writers(topic)) for topic in matcher.topics}
        self.withheld = connections.withheld(self.lockstep.topology)
        self._look, self._is_connected = None, True
        self._refuse_labels(self.lockstep.topology)

    def require_room(self, message_bytes: int = 0) -> None:
        is_ours = (
            not self._options.stack.network and "fastrtps" in get_rmw_implementation_identifier()
        )
        if is_ours and self._options.stack.wait_for:
            require_shared_memory(message_bytes)

    def stop(self) -> None:
        self._is_connected = False
        if stack := self._stack:
            self._stack = None
            stack.stop(self._node.stopping.is_set)

    def end(self) -> None:
        self._refuse_clear_air()
        self._node.polls.remove(self._watch)

    def _refuse_clear_air(self) -> None:
        for topic, reason in self._in_clear_air.items():
            if readers := self.connections.stack_readers(topic):
                raise InputError(
                    f"{readers[0].node_name} subscribes to {topic}, which would show it clear air: "
                    f"{reason}; feed it images and clouds, or leave the topic out with --topics"
                )

    def _refuse_labels(self, topology: Topology) -> None:
        stack = topology.upstream(self.results.matcher.scored)
        for topic in _WITH_LABELS if self.connections.on_trial else ():
            if readers := stack & topology.readers([topic]):
                raise InputError(
                    f"{min(readers)} subscribes to {topic}, which shows the labels; a stack on "
                    "trial may not read it"
                )

    def sensors_read(self) -> list[str]:
        """Return the kinds of sensor that the stack reads."""
        read = (topic for topic in self._sensors_on if self.lockstep.topology.readers([topic]))
        return sorted({"camera" if self._types[t].type in cdr.IMAGES else "lidar" for t in read})

    def notes(self) -> list[str]:
        """Say what the stack did not get."""
        notes = [f"The run started without {what}." for what in sorted(self.connections.given_up)]
        read = sorted(t for t in self.withheld if self.lockstep.topology.readers([t]))
        if recorded := [topic for topic in read if topic != topics.LABELS]:
            notes.append(
                f"The recorded {', '.join(recorded)} did not play, as the stack should produce "
                "such topics itself; --topics names what plays."
            )
        return notes

    def _watch(self) -> None:
        if self._stack:
            self._stack.require_alive()
        if time.monotonic() - self._looked_s < _LOOK_EVERY_S:
            return
        self._refuse_clear_air()
        if self._is_connected and self._options.stack.wait_for:
            counts = [publisher.get_subscription_count() for publisher in self._publishers.values()]
            look = sorted(self._node.ros.get_node_names_and_namespaces()), counts
            if look != self._look:
                self._look = look
                self._on_change(self.connections.read().topology)
        self._looked_s = time.monotonic()

    def _on_change(self, now: Topology) -> None:
        lockstep, awaited = self.lockstep, self.results.matcher.topics
        before = lockstep.topology
        self._refuse_labels(now)
        for name in before.nodes - now.nodes:
            lockstep.on_left(name)
        for name in sorted(now.between(self._sensors_on, awaited)):
            if not name.startswith("/"):  # Its name is still being discovered.
                self._look = None
            elif name not in before.nodes:
                raise RunError(
                    f"{name} joined the stack after the first frames had played without it; start "
                    "it with the others, or before the replay"
                )
            elif late := now.subscriptions[name] - before.subscriptions.get(name, frozenset()):
                lockstep.doubt(f"{name} subscribed to {min(late)} after the start")
        if self._look and before.upstream(awaited) <= now.nodes:
            lockstep.on_graph(now, lockstep.pingable)
