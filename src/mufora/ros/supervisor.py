"""Starts the graph without `ros2 launch`, and sees it end."""

import os
import signal
import subprocess
import sys
import time
from importlib.util import find_spec

from mufora.errors import InputError
from mufora.files import read_json
from mufora.progress import say
from mufora.ros.graph import METRICS, REPLAY, RVIZ, Graph

INTERRUPTED = 130
_GRACE_S, _CALM_GRACE_S = 1.7, 15.0


def run_graph(graph: Graph) -> int:
    """Return the exit code."""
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
            program = ["rviz2"] if node.name == RVIZ else [sys.executable, "-m", node.module]
            keyboard = None if node.name == REPLAY else subprocess.DEVNULL
            running[node.name] = subprocess.Popen(
                [*program, *node.arguments], env=os.environ | graph.environment, stdin=keyboard
            )
        while code is None:
            time.sleep(0.02)
            code = 128 + signals[0] if signals else _verdict(running, graph)
    finally:
        _stop(list(running.values()), _GRACE_S if code != 0 else _CALM_GRACE_S)
        for number, handler in handlers.items():
            signal.signal(number, handler)
    # A video or a bag is finished only as its node ends.
    return code or next((p.returncode for p in running.values() if p.returncode in (1, 2)), 0)


def _verdict(running: dict[str, "subprocess.Popen[bytes]"], graph: Graph) -> int | None:
    ended = {
        name: code for name, process in running.items() if (code := process.poll()) is not None
    }
    for name, code in ended.items():
        if code in (1, 2) and name != RVIZ:
            return code  # It has said why.
        if code:
            cause = (
                f"was ended by {signal.Signals(abs(code) % 128).name}"
                if code < 0 or code in (143, 129)
                else f"exited with code {code}"
            )
            say(f"mufora: {name} {cause}; finished frames are kept in {graph.folder}")
            return 1
    info = graph.folder / "run.json"
    if not ended.keys() - {REPLAY}:
        return None
    if not (info.exists() and read_json(info)["state"] == "complete"):
        return INTERRUPTED
    return 0 if ended.keys() >= {METRICS, RVIZ} & running.keys() else None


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
