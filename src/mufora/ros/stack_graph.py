"""Reads a stack's nodes and topics from the ROS graph."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rclpy.node import NodeNameNonExistentError
from rclpy.qos import DurabilityPolicy

from mufora.lockstep.topology import Topology
from mufora.ros import graph, pings
from mufora.ros.node import Node

ONLOOKERS = (
    *(graph.REPLAY, graph.FUSION, graph.METRICS, graph.RVIZ),
    *("rviz", "rosbag2_recorder", "foxglove", "_ros2cli", "rqt", "launch_ros"),
)
SERVICE_CALL = "service "
_MANAGING = re.compile(r"/\w+_parameter\w*$|/(get|change)_state$|/get_available_|/_container/")
_HOUSEKEEPING = ("/rosout", "/parameter_events", "/diagnostics")


@dataclass(frozen=True)
class StackGraph:
    topology: Topology
    types: dict[str, str]
    latched: set[str]
    pingable: set[str]


def read_stack(node: Node, ours: Iterable[str], gone: set[bytes]) -> StackGraph:
    """Topics keep the names that we know them by, also when they are remapped."""
    our_names = {node.ros.resolve_topic_name(topic): topic for topic in ours}
    subscriptions, publications = defaultdict(set), defaultdict(set)
    types, latched = {}, set()

    def of_stack(endpoints: list[Any]) -> list[Any]:
        alive = (e for e in endpoints if bytes(e.endpoint_gid) not in gone)
        return [endpoint for endpoint in alive if not endpoint.node_name.startswith(ONLOOKERS)]

    for name, kinds in node.ros.get_topic_names_and_types():
        if name in _HOUSEKEEPING:
            continue
        topic = our_names.get(name, name)
        types[topic] = kinds[0]
        for reader in of_stack(node.ros.get_subscriptions_info_by_topic(name)):
            subscriptions[_full_name(reader)].add(topic)
        for writer in of_stack(node.ros.get_publishers_info_by_topic(name)):
            publications[_full_name(writer)].add(topic)
            if writer.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL:
                latched.add(topic)
    for client, server, service in _calls(node):
        # A call is a topic there and one back.
        for sender, receiver, way in ((client, server, "request"), (server, client, "reply")):
            topic = f"{SERVICE_CALL}{service} {way}"
            publications[sender].add(topic)
            subscriptions[receiver].add(topic)
            types[topic] = ""
    services = {name for name, _ in node.ros.get_service_names_and_types()}
    return StackGraph(
        Topology(
            {name: frozenset(own) for name, own in subscriptions.items()},
            {name: frozenset(own) for name, own in publications.items()},
        ),
        types,
        latched,
        {name for name in subscriptions if f"{name}/{pings.SERVICE}" in services},
    )


def _calls(node: Node) -> list[tuple[str, str, str]]:
    """Return each client of the stack with a server, and their service."""
    ros, clients, servers = node.ros, list[tuple[str, str]](), dict[str, str]()
    for name, namespace in ros.get_node_names_and_namespaces():
        full_name = f"{namespace.rstrip('/')}/{name}"
        with suppress(NodeNameNonExistentError):  # It has just left.
            if not name.startswith(ONLOOKERS):
                calls = ros.get_client_names_and_types_by_node(name, namespace)
                clients += [(full_name, s) for s, _ in calls if not _MANAGING.search(s)]
                servers |= {
                    s: full_name
                    for s, _ in ros.get_service_names_and_types_by_node(name, namespace)
                }
    return [
        (client, servers[service], service) for client, service in clients if service in servers
    ]


def _full_name(endpoint: Any) -> str:
    if not endpoint.node_namespace.startswith("/"):  # Plain DDS, or not discovered yet.
        return "a program without a ROS node"
    return f"{endpoint.node_namespace.rstrip('/')}/{endpoint.node_name}"
