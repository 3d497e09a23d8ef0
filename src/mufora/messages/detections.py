"""Our detections, labels and ranges as messages.

Where an object's nearest point is known, it is the position of its first hypothesis's pose.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mufora.frames import Detections
from mufora.frames.solids import Solid
from mufora.messages import cdr
from mufora.messages.clouds import read_cloud, write_cloud
from mufora.messages.transforms import vector, write_pose

_RANGE_FIELDS = [(name, "f8") for name in ("x", "y", "z", "lidar_points", "x1", "y1", "x2", "y2")]
_NO_COVARIANCE = np.zeros(36)


def _hypotheses(found: Detections) -> list[Any]:
    level, hypotheses = vector((0, 0, 0, 1), "Quaternion"), []
    places = np.nan_to_num(found.nearest_xyz).tolist()
    for label, score, place in zip(found.label, found.score.tolist(), places, strict=True):
        pose = cdr.new("geometry_msgs/Pose", cdr.new("geometry_msgs/Point", *place), level)
        placed = cdr.new("geometry_msgs/PoseWithCovariance", pose, _NO_COVARIANCE)
        named = cdr.new("vision_msgs/ObjectHypothesis", label, score)
        hypotheses.append(cdr.new("vision_msgs/ObjectHypothesisWithPose", named, placed))
    return hypotheses


def write_detections(header: Any, found: Detections) -> bytes:
    detections = []
    for (x1, y1, x2, y2), hypothesis, name in zip(
        found.xyxy.tolist(), _hypotheses(found), found.id, strict=True
    ):
        centre = cdr.new("vision_msgs/Point2D", (x1 + x2) / 2, (y1 + y2) / 2)
        box = cdr.new(
            "vision_msgs/BoundingBox2D",
            cdr.new("vision_msgs/Pose2D", centre, 0.0),
            x2 - x1,
            y2 - y1,
        )
        detections.append(cdr.new("vision_msgs/Detection2D", header, [hypothesis], box, name))
    return cdr.dump(cdr.new(cdr.DETECTIONS_2D, header, detections))


def best_hypothesis(detection: Any) -> Any:
    return max(detection.results, key=lambda result: result.hypothesis.score)


def corners(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def read_detections(message: Any, placed: bool = False) -> Detections:
    """`placed` trusts the poses to be ours: the nearest point, in the camera's axes."""
    rows = []
    for detection in message.detections:
        if detection.results:
            best, box = best_hypothesis(detection), detection.bbox
            centre, at = box.center.position, best.pose.pose.position
            place = (at.x, at.y, at.z) if placed and at.z else (np.nan,) * 3
            xyxy = corners(centre.x, centre.y, box.size_x, box.size_y)
            hypothesis = best.hypothesis
            rows.append((xyxy, hypothesis.score, hypothesis.class_id, place, detection.id))
    return Detections.of(*zip(*rows, strict=True))


def write_detections_3d(header: Any, found: Detections, boxes: Mapping[int, Solid]) -> bytes:
    """`boxes` are by the index of their 2D detection, which becomes the `id`."""
    hypotheses = _hypotheses(found[np.array(list(boxes), int)])
    detections = [
        cdr.new(
            "vision_msgs/Detection3D",
            header,
            [hypothesis],
            cdr.new("vision_msgs/BoundingBox3D", write_pose(box.pose), vector(box.size_m)),
            str(index),
        )
        for hypothesis, (index, box) in zip(hypotheses, boxes.items(), strict=True)
    ]
    return cdr.dump(cdr.new(cdr.DETECTIONS_3D, header, detections))


def write_ranges(header: Any, found: Detections) -> bytes:
    """One point per detection, in their order: its nearest point, its LiDAR points and its box."""
    table = np.column_stack([found.nearest_xyz, found.lidar_points, found.xyxy])
    return write_cloud(header, table.view(_RANGE_FIELDS).reshape(-1))


def with_ranges(found: Detections, raw: bytes) -> Detections:
    """`raw` ranges these very detections."""
    if not len(found):
        return found
    points = read_cloud(cdr.load(raw, cdr.CLOUD))
    nearest_xyz = np.column_stack([points[axis] for axis in "xyz"])
    return replace(found, nearest_xyz=nearest_xyz, lidar_points=points["lidar_points"])
