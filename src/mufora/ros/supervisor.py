"""Starts the graph without `ros2 launch`, and sees it end."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec

from mufora.errors import InputError
from mufora.ros.graph import REPLAY, Graph, Progression

_GRACE_S, _CALM_GRACE_S = 1.7, 15.0


def run_graph(graph: Graph, meanwhile: Callable[[], None] = lambda: None) -> int:
    """Return the exit code. `meanwhile` is called while the nodes start."""
    if not find_spec("rclpy"):
        raise InputError("rclpy is not installed; source ROS 2, or `pip install ./standalone`")
    signals: list[int] = []
    handlers = {
        n: signal.signal(n, lambda number, _: signals.append(number))
        for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }
    running: dict[str, subprocess.Popen[bytes]] = {}
    code = None
    try:
        for node in graph.nodes:
            program = [sys.executable, "-m", node.module]
            keyboard = None if node.name == REPLAY else subprocess.DEVNULL
            running[node.name] = subprocess.Popen(
                [*program, *node.arguments], env=os.environ | graph.environment, stdin=keyboard
            )
        meanwhile()
        progression, ended = Progression(graph), set()
        while code is None:
            time.sleep(0.02)
            code = 128 + signals[0] if signals else None
            for name, process in running.items():
                if code is None and name not in ended and process.poll() is not None:
                    ended.add(name)
                    code = progression.ended(name, process.returncode)
    finally:
        _stop(list(running.values()), _GRACE_S if code != 0 else _CALM_GRACE_S)
        for number, handler in handlers.items():
            signal.signal(number, handler)
    # A video or a bag is finished only as its node ends.
    return code or next((p.returncode for p in running.values() if p.returncode in (1, 2)), 0)


def _stop(processes: list["subprocess.Popen[bytes]"], grace_s: float) -> None:
    deadline = time.monotonic() + grace_s
    for process in processes:
        process.send_signal(signal.SIGINT)
    for process in processes:
        try:
            process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
