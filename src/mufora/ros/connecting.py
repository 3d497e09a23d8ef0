"""Waits until the stack is connected, so that it gets the very first frame."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rclpy.qos import QoSCompatibility, qos_check_compatible

from mufora.errors import InputError, RunError
from mufora.messages import topics
from mufora.options import Options
from mufora.progress import say
from mufora.ros import graph
from mufora.ros.node import POLL_S, Node
from mufora.ros.status import hear_status

QUIET_S = 0.35
"""How long the graph must stay as it is: discovery reaches the two ends at different times."""
_STACK_QUIET_S = 1.5
"""A new process may learn of our subscribers only with discovery's next heartbeat, a second later.
Until then its answers are lost, and nothing on our side shows that."""
_ANNOUNCE_AFTER_S = 8.0
_HELPERS = (graph.FUSION, graph.METRICS, "rviz")
_ONLOOKERS = (
    "mufora_",
    "rviz",
    "rosbag2_recorder",
    "foxglove",
    "_ros2cli",
    "rqt",
    graph.UNKNOWN_NODE,
)
_MODEL = "the model to load"


class Connections:
    def __init__(
        self, node: Node, options: Options, publishers: Mapping[str, Any], inputs: list[str]
    ) -> None:
        """`inputs` are the topics of which a stack reads at least one."""
        self._node, self._options, self._publishers, self._inputs = (
            node,
            options,
            publishers,
            inputs,
        )
        self._gone: set[bytes] = set()
        self._heard: set[tuple[str, str]] = set()
        hear_status(node, self._on_status)

    def _on_status(self, event: str, facts: dict[str, Any]) -> None:
        if event == "hears":
            self._heard |= {(facts["node"], gid) for gid in facts["publishers"]}

    def _readers(self, topic: str) -> list[Any]:
        return self._alive(self._node.subscribers_of(topic))

    def stack_readers(self, topic: str) -> list[Any]:
        """Return a topic's subscribers other than our own nodes, viewers and recorders."""
        return [
            reader for reader in self._readers(topic) if not reader.node_name.startswith(_ONLOOKERS)
        ]

    def _alive(self, endpoints: Iterable[Any]) -> list[Any]:
        return [e for e in endpoints if bytes(e.endpoint_gid) not in self._gone]

    def _endpoints(self) -> list[Any]:
        endpoints = [reader for topic in self._publishers for reader in self._readers(topic)]
        for topic in graph.awaited(self._options):
            endpoints += self._node.subscribers_of(topic) + self._alive(
                self._node.publishers_of(topic)
            )
        return endpoints

    def require_no_results(self) -> None:
        """A publisher from before the stack would answer in its place."""
        self._node.wait(lambda: False, 2 * QUIET_S)  # For discovery.
        for topic in self._options.stack.wait_for:
            for publisher in self._node.publishers_of(topic):
                if not publisher.node_name.startswith("mufora_"):
                    raise InputError(
                        f"{publisher.node_name} publishes {topic} already, before the stack has "
                        "started; end it, or set another ROS_DOMAIN_ID"
                    )

    def known(self) -> set[bytes]:
        return {bytes(endpoint.endpoint_gid) for endpoint in self._endpoints()}

    def forget_since(self, before: set[bytes]) -> None:
        """A killed stack lingers in the graph, and must not pass for its successor."""
        self._gone |= {
            bytes(e.endpoint_gid)
            for e in self._endpoints()
            if not e.node_name.startswith("mufora_")
        } - before

    def _missing(self) -> tuple[str, bool] | None:
        """Return what we are waiting for, and whether it is one of our own nodes."""
        node, options = self._node, self._options
        wait_for, output = options.stack.wait_for, options.output
        if options.detector.models and not self._alive(node.publishers_of(topics.DETECTIONS)):
            return _MODEL, True
        for topic in wait_for:
            if not self._alive(node.publishers_of(topic)):
                return f"a publisher of {topic}", False
        readers = {reader.node_name for topic in self._inputs for reader in self._readers(topic)}
        if output.viewer == "rviz" and not any(name.startswith("rviz") for name in readers):
            return "RViz to subscribe", False
        watched = output.viewer != "none" or output.video or output.record
        if (wait_for or not watched) and all(name.startswith(_HELPERS) for name in readers):
            more = " or another topic" if len(self._inputs) > 4 else ""
            return f"a subscriber to {', '.join(self._inputs[:4])}{more}", False
        listeners = [(graph.METRICS, topic) for topic in graph.awaited(options)]
        signs_of_life = [topics.FRAME_DONE]
        if graph.has_fusion(options):
            listeners += [(graph.FUSION, topic) for topic in graph.scorable(options)]
            signs_of_life.append(topics.RANGES)
        for topic in signs_of_life:
            if not node.publishers_of(topic):
                return f"a publisher of {topic}", True
        for name, topic in listeners:
            for publisher in self._alive(node.publishers_of(topic)):
                if (name, bytes(publisher.endpoint_gid).hex()) not in self._heard:
                    return f"{name} to discover the publisher of {topic}", False
        return None

    def wait(self, meanwhile: Callable[[], None]) -> None:
        started = changed = time.monotonic()
        seen, announced = set[bytes](), False
        quiet_s = _STACK_QUIET_S if self._options.stack.wait_for else QUIET_S
        while True:
            meanwhile()
            # Sends a heartbeat. Before its first, Cyclone DDS cannot ask for lost fragments.
            for topic in self._inputs:
                self._publishers[topic].assert_liveliness()
            missing, now = self._missing(), time.monotonic()
            if missing or seen != (seen := self.known()):
                changed = now
            elif now - changed >= quiet_s:
                return self._require_matching_qos()
            if missing and not missing[1] and now - started > self._options.stack.connect_timeout:
                raise RunError(
                    f"waited {now - started:.0f} s for {missing[0]}; start your stack in this ROS "
                    "domain, check --profile and --remap, or raise --connect-timeout"
                )
            if missing and not announced and now - started > _ANNOUNCE_AFTER_S:
                announced = True
                say(f"waiting for {missing[0]}")
            self._node.wait(lambda: False, POLL_S)

    def _require_matching_qos(self) -> None:
        for topic, publisher in self._publishers.items():
            # As the graph reports it, since defaults are spelt out there.
            writers = self._node.publishers_of(topic)
            own = next(
                writer for writer in writers if writer.node_name == self._node.ros.get_name()
            )
            for reader in self._readers(topic):
                verdict, reason = qos_check_compatible(own.qos_profile, reader.qos_profile)
                if verdict == QoSCompatibility.ERROR:
                    cause = reason.removeprefix("ERROR: ").partition(";")[0]
                    raise RunError(
                        f"{reader.node_name} would get nothing on {publisher.topic_name}: "
                        f"QoS mismatch ({cause}); change its subscription"
                    )
