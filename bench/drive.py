"""Makes a drive of any length at a vehicle's rates, from the moments of a short bag."""

from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from mufora.messages import cdr
from mufora.messages.images import read_image, write_image
from mufora.playback.bag_writer import BagWriter
from mufora.playback.playlist import TopicType

PERIOD_NS = 50_000_000
IMU, IMU_TYPE = "/imu", "sensor_msgs/msg/Imu"
_START_NS = 1_700_000_000 * 10**9


def write_drive(
    short: Path,
    path: Path,
    frames: int,
    *,
    points: int = 0,
    raw: bool = False,
    storage: str = "mcap",
    zstd: bool = False,
) -> Path:
    """Cameras and LiDARs at 20 Hz, `/tf` at 100 and an IMU at 200. `raw` unpacks the images."""
    moments = defaultdict(list)
    with AnyReader([short]) as reader:
        for connection, _, content in reader.messages():
            moments[connection.topic].append(_changed(connection.msgtype, content, points, raw))
    writer = Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()])
    if zstd:
        writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
    with writer:
        bag, static = BagWriter(writer), moments.pop("/tf_static")
        for kind, content in static:
            bag.write("/tf_static", TopicType(kind, latched=True), _START_NS, content)
        for frame in range(frames):
            for topic, kind, stamp_ns, content in _frame(moments, frame):
                bag.write(topic, TopicType(kind), stamp_ns, content)
    return path


def _changed(kind: str, content: bytes, points: int, raw: bool) -> tuple[str, bytes]:
    if kind == cdr.COMPRESSED_IMAGE and raw:
        message = cdr.load(content, kind)
        return cdr.IMAGE, write_image(message.header, read_image(message))
    if kind == cdr.CLOUD and points:
        cloud = copy(cdr.load(content, kind))
        cloud.height, cloud.width, cloud.row_step = 1, points, points * cloud.point_step
        cloud.data = np.resize(cloud.data, cloud.row_step)
        return kind, cdr.dump(cloud)
    return kind, bytes(content)


def _frame(moments: dict[str, Any], frame: int) -> Iterator[tuple[str, str, int, bytes]]:
    stamp_ns = _START_NS + frame * PERIOD_NS
    for topic, messages in moments.items():
        kind, content = messages[frame % len(messages)]
        if kind in (cdr.IMAGE, cdr.COMPRESSED_IMAGE, cdr.CAMERA_INFO, cdr.CLOUD):
            name = topic.removesuffix("/compressed") if kind == cdr.IMAGE else topic
            yield name, kind, stamp_ns, cdr.restamped(content, stamp_ns)
    pose = cdr.load(moments["/tf"][0][1], cdr.TRANSFORMS)
    still, unknown = cdr.new("geometry_msgs/Vector3", 0.0, 0.0, 0.0), np.zeros(9)
    level = cdr.new("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
    for tick, at_ns in enumerate(range(stamp_ns, stamp_ns + PERIOD_NS, PERIOD_NS // 10)):
        header = cdr.header(at_ns, "base_link")
        reading = cdr.new(IMU_TYPE, header, level, unknown, still, unknown, still, unknown)
        yield IMU, IMU_TYPE, at_ns, cdr.dump(reading)
        if tick % 2 == 0:
            for edge in pose.transforms:
                edge.header.stamp = header.stamp
            yield "/tf", cdr.TRANSFORMS, at_ns, cdr.dump(pose)
