"""Lockstep replay from a bag beside the bare transport, and the time that ROS adds per frame."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from mufora.frames.arrays import make_cloud
from mufora.options import Options
from mufora.playback.convert import to_bag
from mufora.ros.dds import dds_environment
from mufora.sources.hall import open_hall
from mufora.sources.hall.recordings import RIG
from mufora.sources.sequence import Sequence, Source
from mufora.sources.stream import Stream

IMAGES = [f"/zed/zed_node/{side}/image_rect_color" for side in ("left", "right")]
CLOUDS = [f"/qb2_{unit}/point_cloud" for unit in (0, 1)]


# Else glibc hands each image's memory back, and the rate swings between runs by a factor of five.
_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}


def _set() -> dict:
    """Two images and two clouds: 2.1 MB."""
    frame, rng = open_hall().sequences[12].frame(0), np.random.default_rng(0)
    clouds = [make_cloud(rng.random((3, n)), intensity=np.ones(n, "u4")) for n in (12_000, 33_000)]
    return {
        **{name: view.image for name, view in frame.views.items()},
        "lidar0": clouds[0],
        "lidar1": clouds[1],
    }


def _node(name: str):
    import rclpy
    from rclpy.experimental import EventsExecutor

    rclpy.init()
    node, executor = rclpy.create_node(name), EventsExecutor()
    executor.add_node(node)
    return node, executor


def consumer(count: int) -> None:
    """Answers each whole set, and prints how many came per second."""
    from sensor_msgs.msg import Image, PointCloud2
    from std_msgs.msg import Header

    node, executor = _node("consumer")
    done, parts, times = node.create_publisher(Header, "/done", 10), [], []

    def heard(message) -> None:
        parts.append(message.header)
        if len(parts) == 4:
            done.publish(parts[0])
            parts.clear()
            times.append(time.perf_counter())

    for topic in IMAGES + CLOUDS:
        node.create_subscription(Image if topic in IMAGES else PointCloud2, topic, heard, 10)
    while len(times) < count:
        executor.spin_once(1)
    time.sleep(0.5)
    print(f"{1 / np.mean(np.diff(times)):.0f}")


def bare(count: int) -> None:
    """Publishes one set again and again: nothing is read, converted or written."""
    from sensor_msgs.msg import Image, PointCloud2
    from std_msgs.msg import Header

    (node, executor), answers, outlets = _node("bare"), [], []
    node.create_subscription(Header, "/done", answers.append, 10)
    for topic, part in zip(IMAGES + CLOUDS, _set().values(), strict=True):
        message = Image() if topic in IMAGES else PointCloud2()
        message.data.frombytes(part.tobytes())
        outlets.append((node.create_publisher(type(message), topic, 10), message))
    time.sleep(3)
    for sent in range(count):
        for publisher, message in outlets:
            publisher.publish(message)
        while len(answers) <= sent:
            executor.spin_once(1)


def _python(*words: object) -> subprocess.Popen:
    return subprocess.Popen(
        [sys.executable, *map(str, words)],
        env=os.environ | dds_environment(os.environ) | _HEAP,
        stdout=subprocess.PIPE,
        text=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--model", help="also measure the time that ROS adds around this model")
    parser.add_argument("--role", choices=("consumer", "bare"), help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    count = arguments.count
    if arguments.role:
        {"consumer": consumer, "bare": bare}[arguments.role](count)
        return
    stamps_ns = 10**18 + 10**8 * np.arange(count)
    streams = {name: Stream(stamps_ns, lambda _, part=part: part) for name, part in _set().items()}
    images = {name: streams.pop(name) for name in ("left", "right")}
    sequence = Sequence("sets", stamps_ns, images, streams, ("left",), lambda stamp_ns: RIG)
    with tempfile.TemporaryDirectory() as name:
        bag = Path(name) / "bag"
        to_bag(Source("sets", "made", [sequence]), Options.load(), bag, "mcap")
        os.sync()
        for turn in range(3):
            rates = []
            for sender in (
                (__file__, "--role=bare", f"--count={count}"),
                (
                    "-m",
                    "mufora",
                    "replay",
                    bag,
                    "--model=none",
                    "--wait-for=/done",
                    f"--out={name}/{turn}",
                ),
            ):
                listener = _python(__file__, "--role=consumer", f"--count={count}")
                _python(*sender).communicate()
                rates.append(float(listener.communicate()[0]))
            print(
                f"sets per second: mufora {rates[1]:.0f}, bare transport {rates[0]:.0f}, "
                f"{rates[1] / rates[0]:.0%}",
                flush=True,
            )
        if arguments.model:
            latency = {}
            for command in ("benchmark", "replay"):
                _python(
                    "-m",
                    "mufora",
                    command,
                    bag,
                    "--frames=500",
                    "--no-fuse",
                    "--model",
                    arguments.model,
                    f"--out={name}/{command}",
                ).communicate()
                latency[command] = pd.read_csv(f"{name}/{command}/frames.csv").latency_ms.median()
            print(
                f"median ms per frame: through the nodes {latency['replay']:.2f}, "
                f"called directly {latency['benchmark']:.2f}"
            )


if __name__ == "__main__":
    main()
