"""What all our nodes share: options from parameters, serialized topics, and a prompt end."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

import rclpy
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, LivelinessPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from rclpy.subscription import Subscription

from mufora.errors import InputError, RunError, exit_now, explain
from mufora.heap import keep_freed_memory
from mufora.options import Group
from mufora.ros.dds import dds_environment
from mufora.ros.graph import PARENT_VARIABLE
from mufora.ros.types import installed, learn

try:
    from rclpy.experimental import EventsExecutor as Executor
except ImportError:  # Humble.
    Executor = SingleThreadedExecutor

POLL_S = 0.05
Callback = Callable[[bytes], None]
G = TypeVar("G", bound=Group)


class StoppedError(Exception):
    """Unwinds a node's work once it has been told to end."""


class Node:
    """Messages travel serialized, so that nodes and bags share `mufora.messages`."""

    NAME = ""
    GRACE_S = 0.3
    """How long `resources` may take to close after a signal."""

    def __init__(self) -> None:
        self.ros: Any = rclpy.create_node(self.NAME)
        self.made_s = time.monotonic()
        self.stopping = threading.Event()
        self.resources = ExitStack()
        """Closed when the node ends, also on a signal."""
        self.polls: list[Callable[[], object]] = []
        """Called every `POLL_S`."""
        self.published_ns = 0
        """When the message that is being handled was published, in wall-clock time."""
        self._error: Exception | None = None
        self._executor = SingleThreadedExecutor() if self.times_messages() else Executor()
        self._executor.add_node(self.ros)
        # The node's own clock stands still under `use_sim_time` until a /clock comes.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.ros.create_timer(POLL_S, partial(self._guarded, self._poll), clock=steady)

    def times_messages(self) -> bool:
        """Whether `published_ns` must hold while we are busy. That takes the slower executor."""
        return False

    def start(self) -> None:
        """Set up. A signal may cut this short."""

    def run(self) -> None:
        self.wait(lambda: False)

    def _guarded(self, callback: Callable[..., None], *arguments: Any) -> None:
        """Keep an error for `wait`, since the executor would print its traceback."""
        try:
            if self._error is None:
                callback(*arguments)
        except (InputError, RunError, OSError) as error:
            self._error = error

    def _poll(self) -> None:
        for poll in list(self.polls):
            poll()

    def parameter(self, name: str, default: Any, meaning: str) -> Any:
        if not self.ros.has_parameter(name):
            descriptor = ParameterDescriptor(description=meaning, dynamic_typing=True)
            self.ros.declare_parameter(name, default, descriptor)
        return self.ros.get_parameter(name).value

    def options(self, group: type[G], *only: str) -> G:
        """Declare a group's options, or `only` these, as parameters, and return their values."""
        defaults = group().as_parameters()
        given = {
            option.name: self.parameter(option.name, defaults[option.name], option.metadata["help"])
            for _, option in group.options()
            if not only or option.name in only
        }
        return group.load(**given)

    def on_change(self, names: tuple[str, ...], apply: Callable[[dict[str, Any]], None]) -> None:
        """Let these parameters change at run time. `apply` may refuse with an InputError."""

        def changed(parameters: list[Any]) -> Any:
            values = {parameter.name: parameter.value for parameter in parameters}
            try:
                if fixed := values.keys() - names:
                    raise InputError(f"{min(fixed)} cannot change while the node runs")
                apply(values)
            except (InputError, ValueError, TypeError) as error:
                return SetParametersResult(successful=False, reason=str(error))
            return SetParametersResult(successful=True)

        self.ros.add_on_set_parameters_callback(changed)

    def wait(self, until: Callable[[], Any], seconds: float = float("inf")) -> bool:
        """Serve callbacks until the condition holds, which is returned, or the time is up."""
        deadline = time.monotonic() + seconds
        while not until():
            if self.stopping.is_set():
                raise StoppedError
            if (left_s := deadline - time.monotonic()) <= 0:
                return False
            self._executor.spin_once(timeout_sec=min(left_s, POLL_S))
            if error := self._error:
                self._error = None
                raise error
        return True

    def publisher(self, topic: str, type_name: str, depth: int = 10, latched: bool = False) -> Any:
        qos = _qos(depth, latched)
        qos.liveliness = LivelinessPolicy.MANUAL_BY_TOPIC  # Suits every reader; see `Connections`.
        return self.ros.create_publisher(installed(type_name), topic, qos)

    def subscribe(
        self,
        topic: str,
        type_name: str,
        callback: Callback,
        depth: int = 100,
        latched: bool = False,
        reliable: bool = True,
    ) -> None:
        qos = _qos(depth, latched, reliable)

        def heard(raw: bytes, facts: dict[str, Any]) -> None:
            self.published_ns = facts.get("source_timestamp") or time.time_ns()
            self._guarded(callback, raw)

        # Humble, and the events executor, pass the message alone.
        passes_facts = isinstance(self._executor, SingleThreadedExecutor) and hasattr(
            Subscription, "CallbackType"
        )
        self.ros.create_subscription(
            installed(type_name),
            topic,
            heard if passes_facts else lambda raw: heard(raw, {}),
            qos,
            raw=True,
        )

    def publishers_of(self, topic: str) -> list[Any]:
        return list(self.ros.get_publishers_info_by_topic(self.ros.resolve_topic_name(topic)))

    def subscribers_of(self, topic: str) -> list[Any]:
        return list(self.ros.get_subscriptions_info_by_topic(self.ros.resolve_topic_name(topic)))

    def follow(
        self, topic: str, connect: Callable[[str], Callback | None], depth: int = 100
    ) -> None:
        """Subscribe once the topic has a publisher, in its type and with a QoS that matches it.

        `connect` gets the type's name and returns the callback, or None to leave the topic alone.
        """

        def look() -> None:
            if not (publishers := self.publishers_of(topic)):
                return
            name = publishers[0].topic_type
            if not installed(name):
                raise InputError(f"{topic}: its type {name} is not installed; source its workspace")
            learn(name)
            self.polls.remove(look)
            if callback := connect(name):
                policies = {publisher.qos_profile.reliability for publisher in publishers}
                self.subscribe(
                    topic, name, callback, depth, reliable=policies == {ReliabilityPolicy.RELIABLE}
                )

        self.polls.append(look)

    def leave(self) -> None:
        """Frees the shared memory, and tells the other nodes at once that this one is gone."""
        self._executor.remove_node(self.ros)
        self.ros.destroy_node()


def _qos(depth: int, latched: bool, reliable: bool = True) -> Any:
    return QoSProfile(
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


def run_node(kind: type[Node]) -> None:
    """The work runs in a thread, so that a signal need not wait for a long inference."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.append(received))
    keep_freed_memory()
    parent = int(os.environ.pop(PARENT_VARIABLE, 0))
    os.environ.update(dds_environment(os.environ))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = kind()
    except InputError as error:
        sys.exit(explain(error))
    code = 0

    def work() -> None:
        nonlocal code
        try:
            with node.resources:
                try:
                    node.start()
                    node.run()
                except StoppedError:
                    pass
        except Exception as error:
            code = explain(error)

    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    while worker.is_alive() and not signals and parent in (0, os.getppid()):
        worker.join(POLL_S)
    node.stopping.set()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Python's own exit would restore the default.
    worker.join(node.GRACE_S)
    code = code or next((128 + number for number in signals if number != signal.SIGINT), 0)
    node.leave()
    rclpy.shutdown()
    if worker.is_alive():
        exit_now(code)
    sys.exit(code)
