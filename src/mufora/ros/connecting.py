"""Waits until the stack is connected, so that it gets the very first frame."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from rclpy.qos import QoSCompatibility, qos_check_compatible

from mufora.errors import RunError
from mufora.messages import topics
from mufora.progress import say
from mufora.ros import graph
from mufora.ros.node import POLL_S, Node
from mufora.ros.status import hear_status

QUIET_S = 0.35
"""How long the graph must stay as it is: discovery reaches the two ends at different times."""
_ANNOUNCE_AFTER_S = 8.0
_HELPERS = (graph.FUSION, graph.METRICS, "rviz")


class Connections:
    def __init__(self, node: Node, sensors: Iterable[Any], others: Iterable[Any]) -> None:
        self._node, self._sensors, self._others = node, list(sensors), list(others)
        self._gone: set[bytes] = set()
        self._heard: set[tuple[str, str]] = set()
        hear_status(node, self._on_status)

    def _on_status(self, event: str, facts: dict[str, Any]) -> None:
        if event == "hears":
            self._heard |= {(facts["node"], gid) for gid in facts["publishers"]}

    def _readers(self, publisher: Any) -> list[Any]:
        return self._alive(self._node.get_subscriptions_info_by_topic(publisher.topic_name))

    def _alive(self, endpoints: Iterable[Any]) -> list[Any]:
        return [e for e in endpoints if bytes(e.endpoint_gid) not in self._gone]

    def _endpoints(self) -> list[Any]:
        node = self._node
        readers = [
            r for publisher in (*self._sensors, *self._others) for r in self._readers(publisher)
        ]
        for topic in graph.awaited(node.settings):
            readers += node.get_subscriptions_info_by_topic(node.resolve_topic_name(topic))
            readers += self._alive(node.publishers_of(topic))
        return readers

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
        node, settings = self._node, self._node.settings
        for topic in (*[topics.DETECTIONS] * len(settings.models), *settings.wait_for):
            if not self._alive(node.publishers_of(topic)):
                return f"a publisher of {topic}", topic not in settings.wait_for
        readers = {
            reader.node_name for publisher in self._sensors for reader in self._readers(publisher)
        }
        if settings.viewer == "rviz" and not any(name.startswith("rviz") for name in readers):
            return "RViz to subscribe", False
        watched = settings.viewer != "none" or settings.video or settings.record
        if (settings.wait_for or not watched) and all(
            name.startswith(_HELPERS) for name in readers
        ):
            names = [publisher.topic_name for publisher in self._sensors]
            return (
                f"a subscriber to {', '.join(names[:4])}{' or another topic' * (len(names) > 4)}",
                False,
            )
        for topic in (*[topics.RANGES] * graph.has_fusion(settings), topics.FRAME_DONE):
            if not node.publishers_of(topic):
                return f"a publisher of {topic}", True
        listeners = [(graph.METRICS, topic) for topic in graph.awaited(settings)]
        if graph.has_fusion(settings) and (scored := graph.results_topic(settings)):
            listeners.append((graph.FUSION, scored))
        for name, topic in listeners:
            for publisher in self._alive(node.publishers_of(topic)):
                if (name, bytes(publisher.endpoint_gid).hex()) not in self._heard:
                    return f"{name} to discover the publisher of {topic}", False
        return None

    def wait(self, meanwhile: Callable[[], None]) -> None:
        started = changed = time.monotonic()
        seen, announced = set[bytes](), False
        while True:
            meanwhile()
            # Sends a heartbeat. Before its first, Cyclone DDS cannot ask for lost fragments.
            for publisher in self._sensors:
                publisher.assert_liveliness()
            missing, now = self._missing(), time.monotonic()
            if missing or seen != (seen := self.known()):
                changed = now
            elif now - changed >= QUIET_S:
                return self._require_matching_qos()
            if missing and not missing[1] and now - started > self._node.settings.connect_timeout:
                raise RunError(
                    f"waited {now - started:.0f} s for {missing[0]}; start your stack in this ROS "
                    "domain, check --profile and --remap, or raise --connect-timeout"
                )
            if missing and not announced and now - started > _ANNOUNCE_AFTER_S:
                announced = True
                say(
                    "waiting for the model to load"
                    if missing == (f"a publisher of {topics.DETECTIONS}", True)
                    else f"waiting for {missing[0]}"
                )
            self._node.wait(lambda: False, POLL_S)

    def _require_matching_qos(self) -> None:
        for publisher in (*self._sensors, *self._others):
            # As the graph reports it, since defaults are spelt out there.
            writers = self._node.get_publishers_info_by_topic(publisher.topic_name)
            own = next(writer for writer in writers if writer.node_name == self._node.get_name())
            for reader in self._readers(publisher):
                verdict, reason = qos_check_compatible(own.qos_profile, reader.qos_profile)
                if verdict == QoSCompatibility.ERROR:
                    cause = reason.removeprefix("ERROR: ").partition(";")[0]
                    raise RunError(
                        f"{reader.node_name} would get nothing on {publisher.topic_name}: "
                        f"QoS mismatch ({cause}); change its subscription"
                    )
