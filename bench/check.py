"""`mufora check` from start to verdict, beside two bare nodes that exchange as many images."""

import argparse
import os
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import trivial_stack
import yaml
from timing import mufora

from mufora.ros.dds import dds_environment

IMAGES, FRAMES, SHAPE = "/zed/zed_node/left/image_rect_color", 40, (120, 160, 3)
STACK = [sys.executable, trivial_stack.__file__, f"{IMAGES}=sensor_msgs/msg/Image"]
_BARE = f"""
import time, rclpy
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray
rclpy.init()
node, answers, image = rclpy.create_node("bare"), [], Image(data=bytes({np.prod(SHAPE)}))
node.create_subscription(Detection2DArray, "{trivial_stack.RESULTS}", answers.append, 10)
publisher = node.create_publisher(Image, "{IMAGES}", 10)
while len(answers) < {FRAMES}:
    publisher.publish(image)
    rclpy.spin_once(node, timeout_sec=0.05)
"""


def _scenario(folder: Path) -> Path:
    """Each image has one label, which the stack misses: the verdict is `fail`."""
    for name in ("images", "labels"):
        (folder / name).mkdir()
    for number in range(FRAMES):
        cv2.imwrite(f"{folder}/images/{number}.png", np.full(SHAPE, 100 + number, np.uint8))
        (folder / f"labels/{number}.txt").write_text("0 0.5 0.5 0.2 0.5\n")
    (folder / "classes.txt").write_text("person\n")
    content = {
        "source": str(folder),
        "stack": shlex.join(STACK),
        "results": trivial_stack.RESULTS,
        "requirements": [{"class": "person", "min_detection_rate": 0.9}],
    }
    (path := folder / "scenario.yaml").write_text(yaml.safe_dump(content))
    return path


def _bare_seconds() -> float:
    start = time.perf_counter()
    with subprocess.Popen(STACK) as stack:
        subprocess.run([sys.executable, "-c", _BARE], check=True)
        stack.send_signal(signal.SIGINT)
    return time.perf_counter() - start


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    os.environ.update(dds_environment(os.environ))
    ours, bare = [], []
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as out:
        scenario = _scenario(Path(folder))
        for turn in range(5):
            usage = mufora("check", scenario, f"--out={out}/{turn}", code=1)
            assert f"0 of {FRAMES}" in usage.output, usage.output
            ours.append(usage.seconds)
            bare.append(_bare_seconds())
    ours_s, bare_s = statistics.median(ours), statistics.median(bare)
    print(f"mufora {ours_s:.1f} s; two bare nodes {bare_s:.1f} s, {bare_s / ours_s:.2f}x")


if __name__ == "__main__":
    main()
