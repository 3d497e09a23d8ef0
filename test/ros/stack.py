"""A user's stack that finds the white square of `support.squares`, with chosen habits."""

import argparse
import os
import time
from contextlib import suppress

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image, PointCloud2
from vision_msgs.msg import (
    Detection2D,
    Detection2DArray,
    Detection3D,
    Detection3DArray,
    ObjectHypothesisWithPose,
)

parser = argparse.ArgumentParser()
parser.add_argument("habit")
parser.add_argument("--late", type=float, default=0)
parser.add_argument("--slow", type=float, default=0)
parser.add_argument("--name", default="pedestrian")
arguments = parser.parse_args()
habit, images, clouds = arguments.habit, [], []
time.sleep(arguments.late)
rclpy.init()
node = rclpy.create_node("stack", parameter_overrides=[Parameter("use_sim_time", value=True)])
results = node.create_publisher(
    Detection3DArray if habit == "3d" else Detection2DArray, "/results", 10
)


def answer(image, stamp=None):
    time.sleep(arguments.slow)
    pixels = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3)
    x = (
        400.0
        if habit == "constant"
        else float(np.flatnonzero(pixels[100, :, 0] > 200).mean()) + 0.5
    )
    result = ObjectHypothesisWithPose()
    # The score tells which image it came from.
    result.hypothesis.class_id, result.hypothesis.score = (
        arguments.name,
        0.6 + int(pixels[0, 0, 0]) / 1000,
    )
    if habit == "3d":
        message = Detection3DArray(detections=[Detection3D(results=[result])])
        box = message.detections[0].bbox
        # Ten metres along the optical axis, which looks 16 degrees down from 1.62 m.
        box.center.position.x, box.center.position.z = 9.9, -1.2
        box.size.x, box.size.y, box.size.z = 0.5, 0.5, 0.5
    else:
        message = Detection2DArray(detections=[Detection2D(results=[result])])
        box = message.detections[0].bbox
        box.center.position.x, box.center.position.y, box.size_x, box.size_y = x, 120.0, 60.0, 120.0
    message.header.frame_id = "base_link" if habit == "3d" else image.header.frame_id
    if habit != "unstamped":
        message.header.stamp = stamp or image.header.stamp
    if habit == "skewed":
        message.header.stamp.sec += 1000
    results.publish(message)


def on_image(image):
    images.append(image)
    with open(f"seen-{os.getpid()}", "a") as log:
        print(image.data[0], file=log)
    if habit == "crash" and len(images) == 3:
        os._exit(7)
    if habit == "holding":  # As C++'s approximate-time policy, which waits for the next set.
        for held in images[-2:-1]:
            answer(held)
    elif habit not in ("silent", "timer", "cloud") and (habit != "third" or len(images) % 3 == 1):
        answer(image)


def on_cloud(cloud):
    if habit == "cloud" and images:
        answer(images[-1], cloud.header.stamp)


node.create_subscription(Image, "/zed/zed_node/left/image_rect_color", on_image, 10)
node.create_subscription(PointCloud2, "/qb2_0/point_cloud", on_cloud, 10)
if habit == "timer":
    node.create_timer(0.07, lambda: images and answer(images[-1], node.get_clock().now().to_msg()))
with suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
