"""Objects as a user's stack or ground truth publishes them, in whichever type."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mufora.frames import Array, Detections
from mufora.frames.classes import ClassNames
from mufora.frames.solids import Solid, circle, rectangle
from mufora.messages import cdr
from mufora.messages.detections import best_hypothesis, corners, read_detections
from mufora.messages.transforms import read_pose

RESULT_PACKAGES = ("vision_msgs", "yolo_msgs", "yolov8_msgs", "perception_msgs")
# ObjectClassification's labels. A trailer counts as a truck.
_AUTOWARE = ["unknown", "car", "truck", "bus", "truck", "motorcycle", "bicycle", "person", "animal"]
_CYLINDER, _POLYGON = 1, 2
NOT_FINITE, SCORE_OUT_OF_RANGE = "a box or score that is not a number", "a score outside 0 to 1"

Objects = Detections | list[Solid]
"""Boxes in an image, or solids in the message's frame."""


def is_result_type(name: str) -> bool:
    return name.partition("/")[0].endswith(RESULT_PACKAGES)


def _yolo_ros(message: Any) -> Detections:
    rows = []
    for item in message.detections:
        centre, size = item.bbox.center.position, item.bbox.size
        box = corners(centre.x, centre.y, size.x, size.y)
        rows.append((box, item.score, item.class_name or str(item.class_id)))
    return Detections.of(*zip(*rows, strict=True))


def _vision_3d(message: Any) -> list[Solid]:
    solids = []
    for item in message.detections:
        if item.results:
            best, size = best_hypothesis(item).hypothesis, item.bbox.size
            outline, pose = rectangle(size.x, size.y), read_pose(item.bbox.center)
            solids.append(Solid(best.class_id, best.score, pose, outline, size.z, item.id))
    return solids


def _autoware_class(item: Any) -> str:
    best = max(item.classification, key=lambda entry: entry.probability, default=None)
    return str(_AUTOWARE[best.label]) if best and best.label < len(_AUTOWARE) else _AUTOWARE[0]


def _autoware_outline(shape: Any) -> Array:
    if shape.type == _POLYGON and len(shape.footprint.points):
        return np.array([(point.x, point.y) for point in shape.footprint.points])
    if shape.type == _CYLINDER:
        return circle(shape.dimensions.x)
    return rectangle(shape.dimensions.x, shape.dimensions.y)


def _autoware_solid(item: Any) -> Solid:
    motion = item.kinematics
    placed = getattr(motion, "pose_with_covariance", None) or motion.initial_pose_with_covariance
    return Solid(
        _autoware_class(item),
        item.existence_probability,
        read_pose(placed.pose),
        _autoware_outline(item.shape),
        item.shape.dimensions.z,
        bytes(item.object_id.uuid).hex() if hasattr(item, "object_id") else "",
    )


def _autoware_3d(message: Any) -> list[Solid]:
    return [_autoware_solid(item) for item in message.objects]


def _autoware_features(message: Any) -> Objects:
    """Its camera detectors fill in the ROI, and its LiDAR detectors the pose."""
    rows = []
    for item in message.feature_objects:
        roi, thing = item.feature.roi, item.object
        if roi.width and roi.height:
            box = roi.x_offset, roi.y_offset, roi.x_offset + roi.width, roi.y_offset + roi.height
            rows.append((box, thing.existence_probability, _autoware_class(thing)))
    if len(rows) == len(message.feature_objects):
        return Detections.of(*zip(*rows, strict=True))
    solids = [_autoware_solid(item.object) for item in message.feature_objects]
    placed = all(solid.pose[:3, 3].any() for solid in solids)
    return solids if placed else Detections.of(*zip(*rows, strict=True))


@dataclass(frozen=True)
class ResultType:
    read: Callable[[Any], Objects]
    in_3d: bool | None
    """None if only the content tells."""


RESULT_TYPES = {
    "Detection2DArray": ResultType(read_detections, in_3d=False),
    "DetectionArray": ResultType(_yolo_ros, in_3d=False),
    "Detection3DArray": ResultType(_vision_3d, in_3d=True),
    "DetectedObjects": ResultType(_autoware_3d, in_3d=True),
    "TrackedObjects": ResultType(_autoware_3d, in_3d=True),
    "PredictedObjects": ResultType(_autoware_3d, in_3d=True),
    "DetectedObjectsWithFeature": ResultType(_autoware_features, in_3d=None),
}


def result_type(name: str) -> ResultType | None:
    return RESULT_TYPES.get(name.rpartition("/")[2]) if is_result_type(name) else None


def read_objects(
    raw: bytes, type_name: str, names: ClassNames, topic: str, faults: list[str] | None = None
) -> Objects:
    """Read a message of one of `RESULT_TYPES`. Objects with numbers that are not finite go."""
    read = RESULT_TYPES[type_name.rpartition("/")[2]].read(cdr.load(raw, type_name))
    objects: Objects
    if isinstance(read, list):
        objects = [replace(s, label=names.read(s.label, topic)) for s in read if s.is_finite]
        scores = np.array([solid.score for solid in objects])
    else:
        finite = np.isfinite(read.xyxy).all(axis=1) & np.isfinite(read.score)
        objects = read[finite].renamed(lambda label: names.read(label, topic))
        scores = objects.score
    if faults is not None and len(objects) < len(read):
        faults.append(NOT_FINITE)
    if faults is not None and ((scores < 0) | (scores > 1 + 1e-6)).any():
        faults.append(SCORE_OUT_OF_RANGE)
    return objects
