"""A stack that takes every sensor's messages, and answers each image with no detection."""

import argparse
import json
import signal
import time
from collections import Counter
from functools import partial
from importlib import import_module
from pathlib import Path

import rclpy
from rclpy.experimental import EventsExecutor
from rclpy.signals import SignalHandlerOptions
from vision_msgs.msg import Detection2DArray

RESULTS = "/trivial/detections"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="+", metavar="TOPIC=TYPE")
    parser.add_argument("--counts", help="a file for what has come, written at the end")
    arguments = parser.parse_args()
    signals = []
    signal.signal(signal.SIGINT, lambda number, _: signals.append(number))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node, executor = rclpy.create_node("trivial"), EventsExecutor()
    results, counts, times = node.create_publisher(Detection2DArray, RESULTS, 100), Counter(), []

    def heard(topic: str, message: object) -> None:
        counts[topic] += 1
        if "Image" in type(message).__name__:
            times.append(time.perf_counter())
            results.publish(Detection2DArray(header=message.header))

    for topic, _, kind in (entry.partition("=") for entry in arguments.topics):
        package, _, name = kind.split("/")
        depth = 10 if "Image" in name or "Cloud" in name else 100
        kind = getattr(import_module(f"{package}.msg"), name)
        node.create_subscription(kind, topic, partial(heard, topic), depth)
    executor.add_node(node)
    while not signals:
        executor.spin_once(0.05)
    node.destroy_node()
    if arguments.counts:
        seconds = times[-1] - times[0] if times else 0
        Path(arguments.counts).write_text(json.dumps({"counts": counts, "seconds": seconds}))


if __name__ == "__main__":
    main()
