"""A user's stack for the bags of `vehicle`: a detector for its cameras, or one for its LiDAR."""

import argparse
import importlib
import sys
from bisect import bisect_left
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import (
    Detection2D,
    Detection2DArray,
    Detection3D,
    Detection3DArray,
    ObjectHypothesisWithPose,
)

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from vehicle import SIZES, find_things, moved, pose

CELL_M = 0.5


def nanoseconds(stamp):
    return stamp.sec * 10**9 + stamp.nanosec


def results(name, score):
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = name, float(score)
    return [result]


def answer_image(publisher, image):
    data = np.frombuffer(image.data, np.uint8)
    if isinstance(image, CompressedImage):
        pixels = cv2.imdecode(data, cv2.IMREAD_COLOR)
    else:
        order = {"bgr8": 1, "rgb8": -1}[image.encoding]
        rows = data.reshape(image.height, image.step)[:, : 3 * image.width]
        pixels = np.ascontiguousarray(rows.reshape(image.height, -1, 3)[..., ::order])
    message = Detection2DArray(header=image.header)
    for xyxy, score, name in zip(*find_things(pixels), strict=True):
        detection = Detection2D(header=image.header, results=results(name, score))
        box = detection.bbox
        box.center.position.x, box.center.position.y = ((xyxy[:2] + xyxy[2:]) / 2).tolist()
        box.size_x, box.size_y = (xyxy[2:] - xyxy[:2]).tolist()
        message.detections.append(detection)
    publisher.publish(message)


def fit_box(points):
    """The pose and size of the upright box whose sides the points lie closest to."""

    def misfit(yaw):
        xy = points[:, :2] @ pose(yaw=yaw)[:2, :2]
        return np.minimum(xy - xy.min(0), xy.max(0) - xy).min(1).sum()

    turn = pose(yaw=min(sorted(range(-45, 45), key=abs), key=misfit))
    local = points @ turn[:3, :3]
    low, high = local.min(0), local.max(0)
    low[2] = 0  # It stands on the ground that was removed.
    return turn @ pose((low + high) / 2), np.maximum(high - low, 0.2)


def find_boxes(points):
    """(name, pose, size) of what stands on the ground, from points in the base frame."""
    points = points[(points[:, 2] > 0.2) & (np.abs(points[:, :2]).max(1) < 100)]
    if not len(points):
        return []
    cells = ((points[:, :2] - points[:, :2].min(0)) / CELL_M).astype(int)
    grid = np.zeros(cells.max(0) + 1, np.uint8)
    grid[tuple(cells.T)] = 1
    # Widened, because the returns from a car's side lie far apart.
    count, parts = cv2.connectedComponents(cv2.dilate(grid, np.ones((3, 3), np.uint8)))
    owners, found = parts[tuple(cells.T)], []
    for part in range(1, count):
        cluster = points[owners == part]
        if len(cluster) >= 3 and np.ptp(cluster[:, 2]) > 0.3:  # Not a lone ring on a roof.
            where, size = fit_box(cluster)
            found.append(("car" if size[:2].max() > 1.1 else "person", where, size))
    return found


class Transforms:
    """Stands in for tf2_ros. A lookup raises LookupError until it can be answered."""

    def __init__(self, base, wait):
        self.base, self.wait, self.parents, self.samples = base, wait, {}, {}

    def add(self, message, static):
        for edge in message.transforms:
            t, q, child = edge.transform.translation, edge.transform.rotation, edge.child_frame_id
            self.parents[child] = edge.header.frame_id
            ns = 0 if static else nanoseconds(edge.header.stamp)
            self.samples.setdefault(child, {})[ns] = np.array([t.x, t.y, t.z, q.x, q.y, q.z, q.w])

    def edge(self, child, ns):
        samples = self.samples[child]
        stamps = sorted(samples)
        behind = child == self.base and 0 < stamps[-1] < ns
        if behind and (self.wait or len(stamps) < 2):
            raise LookupError(child)
        value = samples[stamps[0]]
        if len(stamps) > 1:
            index = min(max(bisect_left(stamps, ns), 1), len(stamps) - 1)
            before, after = stamps[index - 1 : index + 1]
            a, b = samples[before], samples[after].copy()
            b[3:] *= 1 if a[3:] @ b[3:] >= 0 else -1
            value = a + (b - a) * ((ns - before) / (after - before))
        sine, matrix = np.linalg.norm(value[3:6]), pose(value[:3])
        angle = 2 * np.arctan2(sine, value[6])
        matrix[:3, :3] = cv2.Rodrigues(value[3:6] / (sine or 1) * angle)[0]
        return matrix

    def chain(self, frame):
        return [frame, *self.chain(self.parents[frame])] if frame in self.parents else [frame]

    def lookup(self, target, source, ns):
        up, down, matrix = self.chain(source), self.chain(target), np.eye(4)
        if up[-1] != down[-1]:
            raise LookupError(target)
        for frame in (frame for frame in up if frame not in down):
            matrix = self.edge(frame, ns) @ matrix
        for frame in (frame for frame in reversed(down) if frame not in up):
            matrix = np.linalg.inv(self.edge(frame, ns)) @ matrix
        return matrix


class LidarDetector:
    def __init__(self, node, arguments):
        self.arguments, self.waiting = arguments, []
        self.transforms = Transforms(arguments.base, arguments.wait_tf)
        self.publisher = node.create_publisher(Detection3DArray, "/results", 10)
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(TFMessage, "/tf_static", partial(self.on_tf, True), latched)
        node.create_subscription(TFMessage, "/tf", partial(self.on_tf, False), 1000)
        node.create_subscription(PointCloud2, arguments.topics[0], self.on_cloud, 10)

    def on_tf(self, static, message):
        self.transforms.add(message, static)
        self.catch_up()

    def on_cloud(self, cloud):
        self.waiting.append(cloud)
        self.catch_up()

    def catch_up(self):
        base = self.arguments.base
        while self.waiting:
            header = self.waiting[0].header
            frame = {"map": "map", "base_link": base, "sensor": header.frame_id}[
                self.arguments.frame
            ]
            try:
                to_base = self.transforms.lookup(base, header.frame_id, nanoseconds(header.stamp))
                from_base = self.transforms.lookup(frame, base, nanoseconds(header.stamp))
            except LookupError:
                return
            self.answer(self.waiting.pop(0), to_base, frame, from_base)

    def answer(self, cloud, to_base, frame, from_base):
        offsets = {field.name: field.offset for field in cloud.fields}
        rows = np.frombuffer(cloud.data, np.uint8).reshape(-1, cloud.point_step)
        points = rows.take([offsets[axis] + i for axis in "xyz" for i in range(4)], 1).view("<f4")
        found = find_boxes(moved(to_base, points))
        if self.arguments.phantom:
            size = SIZES["car"]
            found.append(("car", pose((*self.arguments.phantom, size[2] / 2)), size))
        message = Detection3DArray()
        message.header.stamp, message.header.frame_id = cloud.header.stamp, frame
        for name, where, size in found:
            detection = Detection3D(header=message.header, results=results(name, 0.9))
            box, matrix = detection.bbox, from_base @ where
            p, q = box.center.position, box.center.orientation
            p.x, p.y, p.z = matrix[:3, 3].tolist()
            half = np.arctan2(matrix[1, 0], matrix[0, 0]) / 2  # All of its frames are level.
            q.z, q.w = float(np.sin(half)), float(np.cos(half))
            box.size.x, box.size.y, box.size.z = map(float, size)
            message.detections.append(detection)
        self.publisher.publish(message)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("mode", choices=("cameras", "lidar"))
    parser.add_argument("topics", nargs="+")
    parser.add_argument("--topic-each", action="store_true")
    parser.add_argument("--frame", choices=("map", "base_link", "sensor"), default="base_link")
    parser.add_argument("--base", default="base_link")
    parser.add_argument("--wait-tf", action="store_true", help="never extrapolate, like tf2")
    parser.add_argument("--phantom", nargs=2, type=float, metavar=("X", "Y"))
    parser.add_argument("--also", nargs=2, action="append", default=[], metavar=("TOPIC", "TYPE"))
    arguments = parser.parse_args()
    rclpy.init()
    node = rclpy.create_node("stack", parameter_overrides=[Parameter("use_sim_time", value=True)])
    for topic, kind in arguments.also:
        package, *_, name = kind.split("/")
        message_type = getattr(importlib.import_module(f"{package}.msg"), name)
        node.create_subscription(message_type, topic, lambda _: None, 10)
    if arguments.mode == "lidar":
        LidarDetector(node, arguments)
    else:
        for index, topic in enumerate(arguments.topics):
            if arguments.topic_each or index == 0:
                name = f"/results{index}" if arguments.topic_each else "/results"
                publisher = node.create_publisher(Detection2DArray, name, 10)
            kind = CompressedImage if topic.endswith("/compressed") else Image
            node.create_subscription(kind, topic, partial(answer_image, publisher), 10)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
