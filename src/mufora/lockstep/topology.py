"""A stack's nodes, and the topics between them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Topology:
    subscriptions: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """Each node's topics."""
    publications: Mapping[str, frozenset[str]] = field(default_factory=dict)
    _stages: dict[str, list[list[str]]] = field(default_factory=dict, compare=False)

    @property
    def nodes(self) -> set[str]:
        return {*self.subscriptions, *self.publications}

    def readers(self, topics: Iterable[str]) -> set[str]:
        wanted = set(topics)
        return {node for node, own in self.subscriptions.items() if own & wanted}

    def writers(self, topics: Iterable[str]) -> set[str]:
        wanted = set(topics)
        return {node for node, own in self.publications.items() if own & wanted}

    def upstream(self, topics: Iterable[str]) -> set[str]:
        """Return the nodes whose work can reach these topics."""
        nodes, new = set[str](), self.writers(topics)
        while new:
            nodes |= new
            inputs = (topic for node in new for topic in self.subscriptions.get(node, ()))
            new = self.writers(inputs) - nodes
        return nodes

    def downstream(self, topics: Iterable[str]) -> set[str]:
        """Return the nodes that a message on these topics can set to work."""
        return {node for topic in topics for stage in self.stages(topic) for node in stage}

    def between(self, inputs: Iterable[str], outputs: Iterable[str]) -> set[str]:
        return self.downstream(inputs) & self.upstream(outputs)

    def stages(self, topic: str) -> list[list[str]]:
        """Return the nodes downstream of a topic, each in a later stage than those that feed it.

        Where the graph has a loop, all stages come twice.
        """
        if topic not in self._stages:
            self._stages[topic] = self._staged(topic)
        return self._stages[topic]

    def _staged(self, topic: str) -> list[list[str]]:
        followers: dict[str, list[str]] = {}
        order: list[str] = []

        def visit(node: str) -> None:
            if node not in followers:
                followers[node] = sorted(self.readers(self.publications.get(node, ())))
                for follower in followers[node]:
                    visit(follower)
                order.insert(0, node)

        for reader in sorted(self.readers([topic])):
            visit(reader)
        depth, stages, loops = dict.fromkeys(order, 0), defaultdict(list), False
        for place, node in enumerate(order):
            stages[depth[node]].append(node)
            for follower in followers[node]:
                if order.index(follower) > place:
                    depth[follower] = max(depth[follower], depth[node] + 1)
                else:
                    loops = True
        once = [stages[number] for number in sorted(stages)]
        return once + once if loops else once
