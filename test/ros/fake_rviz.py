"""Stands in for rviz2: shows a layout's topics by counting their messages into seen.json."""

import json
import sys
from pathlib import Path

import rclpy
import yaml
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import Image, PointCloud2
from visualization_msgs.msg import MarkerArray

KINDS = {"Image": Image, "PointCloud2": PointCloud2, "MarkerArray": MarkerArray}
rclpy.init()
node, seen = rclpy.create_node("rviz"), {"arguments": sys.argv[1:]}


def count(topic, message):
    if getattr(message, "width", 1):
        seen[topic] = seen.get(topic, 0) + 1
    Path("seen.partial").write_text(json.dumps(seen))
    Path("seen.partial").replace("seen.json")


for display in yaml.safe_load(Path(sys.argv[2]).read_text())["Visualization Manager"]["Displays"]:
    if "Topic" in display and display["Enabled"]:
        topic, kind = display["Topic"]["Value"], KINDS[display["Class"].split("/")[1]]
        node.create_subscription(kind, topic, lambda message, t=topic: count(t, message), 5)
try:
    while not Path("closed").exists():
        rclpy.spin_once(node, timeout_sec=0.05)
except (KeyboardInterrupt, ExternalShutdownException):
    pass
