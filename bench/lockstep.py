"""Lockstep at a vehicle's size, beside the fastest rate at which `ros2 bag play` loses nothing."""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import trivial_stack
from drive import PERIOD_NS, write_drive
from rosbags.highlevel import AnyReader
from timing import mufora

from mufora.ros.dds import dds_environment

_RATE_STEP = 1.25


def _real_time_factor(bag: Path, frames: int, play: Callable[[], object]) -> float | None:
    """Return how fast the stack got the drive, or None if it lacks a message."""
    with AnyReader([bag]) as reader:
        wanted = [c for c in reader.connections if c.topic != "/tf_static"]
    counts = bag.with_name("counts.json")
    topics = [f"{connection.topic}={connection.msgtype}" for connection in wanted]
    with subprocess.Popen(
        [sys.executable, trivial_stack.__file__, f"--counts={counts}", *topics]
    ) as stack:
        try:
            time.sleep(1)
            play()
            time.sleep(0.5)
        finally:
            stack.send_signal(signal.SIGINT)
    came = json.loads(counts.read_text())
    if any(came["counts"].get(c.topic, 0) < c.msgcount for c in wanted):
        return None
    return float((frames - 1) * PERIOD_NS / 1e9 / came["seconds"])


def _replay(bag: Path) -> None:
    with tempfile.TemporaryDirectory() as out:
        stack = f"--wait-for={trivial_stack.RESULTS}"
        mufora("replay", bag, "--model=none", "--no-fuse", stack, f"--out={out}/run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bag", type=Path, help="a few moments of JPEG cameras, a LiDAR and /tf")
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--player", default="ros2 bag play {bag} --rate {rate} --delay 2")
    arguments = parser.parse_args()
    os.environ.update(dds_environment(os.environ))  # The player loses less with our profile.
    for name, raw in {"JPEG": False, "raw images": True}.items():
        with tempfile.TemporaryDirectory() as folder:
            bag, frames = Path(folder, "bag"), arguments.frames
            write_drive(arguments.bag, bag, frames, points=260_000, raw=raw, storage="sqlite3")
            os.sync()
            ours = _real_time_factor(bag, frames, partial(_replay, bag))
            assert ours, "lockstep has lost a message"
            # Up from our own rate while the player keeps up, or down until it does.
            rate, best, has_failed = ours, 0.0, False
            while not (best and has_failed) and rate > ours / 10:
                command = arguments.player.format(bag=shlex.quote(str(bag)), rate=rate)
                play = partial(subprocess.run, command, shell=True, check=True, capture_output=True)
                reached = _real_time_factor(bag, frames, play)
                best = max(best, reached or 0)
                has_failed |= not reached or reached < rate / _RATE_STEP
                rate *= _RATE_STEP if reached else 1 / _RATE_STEP
            print(f"{name}: mufora {ours:.2f}x real time;", end=" ")
            print(f"the player {best:.2f}x, {ours / best:.2f}x" if best else "the player lost some")


if __name__ == "__main__":
    main()
