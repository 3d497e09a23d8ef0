"""A made-up stack for lockstep to drive: nodes, executors and delays, all from a seed."""

import heapq
import random
from collections import defaultdict, deque
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from mufora.frames import Frame, View
from mufora.lockstep.actions import Ping, SetClock, Wait
from mufora.lockstep.machine import Lockstep
from mufora.lockstep.matcher import ResultMatcher
from mufora.lockstep.topology import Topology
from mufora.messages.answers import AnsweredFrame
from mufora.messages.frame_info import FrameInfo, Input
from mufora.options import StackOptions
from mufora.playback.results import Result
from mufora.playback.schedule import Message

MS, START_NS = 10**6, 100 * 10**9
_VIEW = View(0, np.zeros((1, 1, 3), np.uint8))


@dataclass
class Node:
    """It publishes the newest stamp that it has of each of our topics, and counts the IMU's."""

    name: str
    inputs: tuple[str, ...]
    output: str
    trigger: str | int = ""
    """The topic that makes it publish, by default its first; or a timer's period in ms."""
    stamp: str = "input"
    every: int = 1
    depth: int = 1
    seconds: float = 0.2
    """The longest that a callback takes."""
    worker: bool = False
    """Whether the work is done outside the callback, where nothing shows it."""
    hangs_at: int = 0
    pingable: bool = True
    frame_id: str = "cam"
    queues: dict = field(default_factory=lambda: defaultdict(deque))
    known: dict = field(default_factory=dict)
    clock_ns: int = 0
    due_ns: int = 0
    calls: int = 0
    busy: bool = False


class Unseen:
    """Threads of which nothing can be learned."""

    doubt, all_seen = "", False

    def __getattr__(self, name):
        return lambda: name == "at_rest"


def recording(frames=8, camera_ms=100, scan_ms=100, scan_offset_ms=31, imu_ms=0):
    """Yield each frame with its messages, as a playlist does."""
    sent = set()
    for index in range(frames):
        stamp_ns = START_NS + index * camera_ms * MS
        nearest = max(round((index * camera_ms - scan_offset_ms) / scan_ms), 0)
        scan_ns = START_NS + (nearest * scan_ms + scan_offset_ms) * MS
        due = [("/image", stamp_ns), ("/scan", scan_ns)]
        if imu_ms:
            due += [("/imu", stamp_ns - ms * MS) for ms in range(0, camera_ms, imu_ms)]
        due = sorted(set(due) - sent, key=lambda pair: (pair[1], pair[0] != "/imu", pair[0]))
        sent.update(due)
        info = FrameInfo(
            Frame("s", str(index), stamp_ns, views={"cam": _VIEW}, scored={"cam": stamp_ns}),
            stamp_ns,
            stamp_ns + camera_ms * MS,
            {"cam": Input("/image", stamp_ns), "lidar": Input("/scan", scan_ns)},
            {"cam": ["cam"]},
            ("cam",),
            scan_ns,
            first=not index,
        )
        yield info, [Message(topic, ns, bytes) for topic, ns in due]


class World:
    def __init__(self, nodes, seed=0, **options):
        self.nodes, self.random, self.now = nodes, random.Random(seed), 0.0
        self.events, self.order, self.arrivals = [], count(), defaultdict(float)
        options = StackOptions(wait_for=("/results",), **options)
        self.matcher = ResultMatcher(["/results"], options)
        self.matcher.scored, self.matcher.result_type = ["/results"], "text"
        sensors = {"/image": ["cam"], "/scan": ["lidar"]}
        self.lockstep = Lockstep(self.matcher, options, sensors, Unseen())
        topology = Topology(
            {node.name: frozenset({*node.inputs, "/clock"}) for node in nodes},
            {node.name: frozenset([node.output]) for node in nodes},
        )
        self.lockstep.on_graph(topology, {node.name for node in nodes if node.pingable})
        self.frames = []

    def play(self, steps):
        """Return for each frame what its result knew, by topic and in ms, and its age."""
        for info, messages in steps:
            self.carry_out(self.lockstep.play(info, messages))
        self.carry_out(self.lockstep.drain())
        answers = (frame.answers["cam"] for frame in self.frames)
        return [answer and (eval(answer.raw), answer.age_ms) for answer in answers]

    def carry_out(self, actions):
        for action in actions:
            if isinstance(action, Message):
                self.lockstep.on_sent(action, int(self.now * 1e9))
                known = {action.topic: (action.stamp_ns - START_NS) // MS}
                self.publish(action.topic, action.stamp_ns, known)
            elif isinstance(action, SetClock):
                self.publish("/clock", action.stamp_ns, {})
            elif isinstance(action, Ping):
                for node in (node for node in self.nodes if node.name in action.nodes):
                    self.deliver(node.name, self.receive, node, "ping", None)
            elif isinstance(action, Wait):
                self.wait(action.until, action.seconds)
            elif isinstance(action, AnsweredFrame):
                self.frames.append(action)
            else:  # The player's own pace.
                self.wait(bool, self.random.choice([0, 0, 0.3]))

    def wait(self, until, seconds):
        end = self.now + seconds
        while not until():
            if not self.events or self.events[0][0] > end:
                self.now = end
                return
            self.now, _, function, arguments = heapq.heappop(self.events)
            function(*arguments)

    def later(self, seconds, function, *arguments):
        heapq.heappush(self.events, (self.now + seconds, next(self.order), function, arguments))

    def deliver(self, process, function, *arguments):
        """After any delay, but to each process in the order of sending, as on one host."""
        at = max(self.arrivals[process], self.now + self.random.expovariate(300))
        self.arrivals[process] = at + 1e-9
        self.later(at - self.now, function, *arguments)

    def publish(self, topic, stamp_ns, known, frame_id=""):
        for node in self.nodes:
            if topic in (*node.inputs, "/clock"):
                self.deliver(node.name, self.receive, node, topic, (stamp_ns, dict(known)))
        if topic == "/results":
            result = Result(topic, stamp_ns, frame_id, repr(sorted(known.items())).encode())
            self.deliver("replay", self.lockstep.on_result, result)

    def receive(self, node, topic, message):
        queue = node.queues[topic]
        queue.append(message)
        while len(queue) > node.depth:
            queue.popleft()
        if not node.busy:
            node.busy = True
            self.later(self.random.expovariate(300), self.turn, node, [])

    def turn(self, node, ready):
        """As rclpy's executor: timers, then a message of each topic in any order, then services."""
        if not ready:
            topics = [topic for topic, queue in node.queues.items() if queue and topic != "ping"]
            self.random.shuffle(topics)
            is_due = isinstance(node.trigger, int) and node.clock_ns >= max(node.due_ns, 1)
            ready = ["timer"] * is_due + topics + ["ping"] * bool(node.queues["ping"])
        if not ready:
            node.busy = False
            return
        seconds = self.call(node, ready[0])
        if seconds is not None:
            self.later(seconds, self.turn, node, ready[1:])

    def call(self, node, what):
        """Return how long the callback takes, or None if it hangs."""
        stamp_ns, known = node.clock_ns, {}
        if what == "timer":
            period_ns = node.trigger * MS
            node.due_ns = (node.clock_ns // period_ns + 1) * period_ns
        elif message := node.queues[what].popleft():
            stamp_ns, known = message
        if what == "ping":
            self.deliver("replay", self.lockstep.on_pong, node.name)
        elif what == "/clock":
            node.clock_ns = stamp_ns
        elif what == "/imu":
            node.known["imus"] = node.known.get("imus", 0) + 1
        elif not node.worker:
            node.known |= {k: max(v, node.known.get(k, v)) for k, v in known.items()}
        seconds = self.random.uniform(0, node.seconds)
        if node.worker and what == node.inputs[0]:
            self.later(node.seconds, node.known.update, known)
        if what not in ("timer", node.trigger or node.inputs[0]) or not (node.known or known):
            return 0
        node.calls += 1
        if node.calls == node.hangs_at:
            return None
        if (node.calls - 1) % node.every == 0:
            stamp_ns = {"input": stamp_ns, "now": node.clock_ns, "empty": 0}[node.stamp]
            done = node.seconds if node.worker and what != "timer" else seconds
            self.later(done, self.publish, node.output, stamp_ns, node.known, node.frame_id)
        return 0 if node.worker else seconds
