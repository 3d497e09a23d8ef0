"""Waits until the stack is connected, so that it gets the very first frame."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from rclpy.qos import QoSCompatibility, qos_check_compatible

from mufora.errors import InputError, RunError
from mufora.lockstep.topology import Topology
from mufora.messages import topics
from mufora.options import Options
from mufora.playback.profile import load_profile
from mufora.playback.trial import shows_nothing
from mufora.progress import say
from mufora.ros import graph
from mufora.ros.node import POLL_S, Node
from mufora.ros.pings import Pings
from mufora.ros.results import Results
from mufora.ros.stack_graph import ONLOOKERS, SERVICE_CALL, StackGraph, read_stack
from mufora.ros.threads import StackThreads

QUIET_S = 0.35
"""How long the graph must stay as it is: discovery reaches the two ends at different times."""
_UNSEEN_QUIET_S = 1.5
"""Discovery may take until its next heartbeat, a second later. A ping's reply shows that a node
knows us, but nothing shows that two of the stack's nodes know each other."""
ANNOUNCE_AFTER_S = 8.0
_CLOCK_AFTER_S, _PING_AGAIN_S = 3.0, 0.5
_HELPERS = (graph.FUSION, graph.METRICS, "rviz")
_MODEL = "the model to load"


class Connections:
    def __init__(
        self,
        node: Node,
        options: Options,
        publishers: Mapping[str, Any],
        inputs: list[str],
        results: Results,
        pings: Pings,
    ) -> None:
        """`inputs` are the topics of which a stack reads at least one."""
        self._node, self._options, self._results = node, options, results
        self._publishers, self._inputs = publishers, inputs
        self._gone: set[bytes] = set()
        self._pings, self._pinged_s = pings, 0.0
        self.not_for_trial: set[str] = set()
        self.given_up: set[str] = set()
        """What we have waited for in vain, and gone on without."""

    def _readers(self, topic: str) -> list[Any]:
        return self._alive(self._node.subscribers_of(topic))

    def writers(self, topic: str) -> list[Any]:
        return self._alive(self._node.publishers_of(topic))

    def stack_readers(self, topic: str) -> list[Any]:
        """Return a topic's subscribers other than our own nodes, viewers and recorders."""
        others = (*ONLOOKERS, "mufora_", graph.UNKNOWN_NODE)
        return [r for r in self._readers(topic) if not r.node_name.startswith(others)]

    def _alive(self, endpoints: Iterable[Any]) -> list[Any]:
        return [e for e in endpoints if bytes(e.endpoint_gid) not in self._gone]

    def require_no_results(self) -> None:
        """A publisher from before the stack would answer in its place."""
        # Discovery has been running since the node was made.
        self._node.wait(lambda: False, self._node.made_s + 2 * QUIET_S - time.monotonic())
        for topic in self._options.stack.wait_for:
            for publisher in self._node.publishers_of(topic):
                if not publisher.node_name.startswith("mufora_"):
                    raise InputError(
                        f"{publisher.node_name} publishes {topic} already, before the stack has "
                        "started; end it, or set another ROS_DOMAIN_ID"
                    )

    def known(self) -> set[bytes]:
        """Return the endpoints that are not ours."""
        ros = self._node.ros
        return {
            bytes(endpoint.endpoint_gid)
            for topic, _ in ros.get_topic_names_and_types()
            for find in (ros.get_publishers_info_by_topic, ros.get_subscriptions_info_by_topic)
            for endpoint in find(topic)
            if not endpoint.node_name.startswith(("mufora_", *ONLOOKERS))
        }

    def forget_since(self, before: set[bytes]) -> None:
        """A killed stack lingers in the graph, and must not pass for its successor."""
        self._gone |= self.known() - before

    def read(self) -> StackGraph:
        ours = (*self._publishers, *graph.awaited(self._options))
        return read_stack(self._node, ours, self._gone)

    @property
    def on_trial(self) -> bool:
        return bool(self._results.matcher.scored) and not self._options.detector.models

    def withheld(self, topology: Topology) -> set[str]:
        """Return our topics that this stack does not get."""
        if not self._options.stack.wait_for:
            return set()
        own = {topic for topic in self._publishers if topology.writers([topic])}
        own -= {topics.TF, topics.TF_STATIC, *self._options.player.topics}
        return own | (self.not_for_trial if self.on_trial else set())

    def _missing(self) -> tuple[str, bool] | None:
        """Return what we cannot start without, and whether it is one of our own nodes."""
        node, options = self._node, self._options
        wait_for, output = options.stack.wait_for, options.output
        if options.detector.models and not self.writers(topics.DETECTIONS):
            return _MODEL, True
        for topic in wait_for:
            if not self.writers(topic) or not self._results.connected:
                return f"a publisher of {topic}", False
        readers = {reader.node_name for topic in self._inputs for reader in self._readers(topic)}
        shown = self._readers(topics.CLOCK if output.layout else topics.GAUGE)
        if output.viewer == "rviz" and not any(r.node_name.startswith("rviz") for r in shown):
            return "RViz to open", True
        watched = output.viewer != "none" or output.video or output.record
        if (wait_for or not watched) and all(name.startswith(_HELPERS) for name in readers):
            more = " or another topic" if len(self._inputs) > 4 else ""
            return f"a subscriber to {', '.join(self._inputs[:4])}{more}", False
        for topic in (topics.FRAME_DONE, *([topics.RANGES] if graph.has_fusion(options) else [])):
            if not node.publishers_of(topic) or not self._results.connected:
                return f"a publisher of {topic}", True
        return None

    def _expected(self, stack: StackGraph) -> Iterator[str]:
        """Yield what a stack that is still starting would lack, but some stacks never have."""
        topology, awaited = stack.topology, graph.awaited(self._options)
        sent = self._publishers.keys() - self.withheld(topology)
        fed = topology.downstream(sent & set(self._inputs))
        flowing = sent | stack.latched | {t for n in fed for t in topology.publications.get(n, ())}
        flowing |= {topic for topic in stack.types if topic.startswith(SERVICE_CALL)}
        for name in sorted(topology.upstream(awaited)):
            for topic in sorted(topology.subscriptions.get(name, frozenset()) - flowing):
                if not _is_optional(topic, stack.types[topic]):
                    yield f"data on {topic}, which {name} subscribes to"
        silent = (fed & stack.pingable) - self._pings.responded if awaited else set()
        if silent and time.monotonic() - self._pinged_s > _PING_AGAIN_S:
            self._pinged_s = time.monotonic()
            self._pings.send(silent)
        yield from (f"{name} to respond" for name in sorted(silent))

    def wait(
        self, send_clock: Callable[[], None], threads: StackThreads, root: int | None
    ) -> tuple[Topology, set[str]]:
        """Return the stack's graph, and the nodes that answer pings.

        `root` is the process that has started the stack, if that is ours.
        """
        options = self._options.stack
        started = changed = ready = time.monotonic()
        seen, announced, is_watching = set[bytes](), False, False
        self._pings.forget()
        while True:
            # Sends a heartbeat. Before its first, Cyclone DDS cannot ask for lost fragments.
            for topic in self._inputs:
                self._publishers[topic].assert_liveliness()
            missing, now, stack = self._missing(), time.monotonic(), self.read()
            if missing or seen != (seen := self.known()):
                changed = now
            expected = set() if missing else set(self._expected(stack)) - self.given_up
            if expected and now - changed > options.timeout:
                self.given_up |= expected
            if missing and not missing[1] and now - started > options.connect_timeout:
                raise RunError(
                    f"waited {now - started:.0f} s for {missing[0]}; start your stack in this ROS "
                    "domain, check --profile and --remap, or raise --connect-timeout"
                )
            awaited = missing[0] if missing else min(expected, default="")
            if awaited and not announced and now - started > ANNOUNCE_AFTER_S:
                announced = True
                say(f"waiting for {awaited}")
            # A timer that is made after the first /clock has another phase than one made before.
            if not awaited or now - started > _CLOCK_AFTER_S:
                send_clock()
            if awaited or changed == now:
                ready, is_watching = now, False
            elif options.wait_for and not is_watching:
                threads.find(root)
                ready, is_watching = time.monotonic(), True
            elif now - ready >= QUIET_S and now - changed >= self._quiet_s(stack):
                self._require_matching_qos()
                threads.start()
                return stack.topology, set(self._pings.responded)
            self._node.wait(lambda: False, POLL_S)
            if is_watching:
                threads.sample_rest()

    def _quiet_s(self, stack: StackGraph) -> float:
        nodes = stack.topology.upstream(graph.awaited(self._options))
        return QUIET_S if len(nodes) <= 1 and nodes <= self._pings.responded else _UNSEEN_QUIET_S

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


def _is_optional(topic: str, type_name: str) -> bool:
    """Whether only a source, and no node of the stack, would publish a topic."""
    profile = load_profile()
    clouds = profile.lidar.topic.partition("{")[0]
    usual = (topics.CLOCK, profile.left.topic, profile.right.topic, clouds, "/weather/", "/mufora/")
    return topic.startswith(usual) or shows_nothing(topic, type_name)
