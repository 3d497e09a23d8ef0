"""A user's results, in whichever type their stack publishes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.frames import Array, Camera, Detections
from mufora.frames.arrays import transform
from mufora.frames.classes import COCO80, COCO91, common_name
from mufora.frames.solids import box_corners, nearest_point
from mufora.messages import cdr
from mufora.messages.detections import best_hypothesis, corners, read_detections
from mufora.messages.transforms import read_pose

RESULT_PACKAGES = ("vision_msgs", "yolo_msgs", "yolov8_msgs", "perception_msgs")
# ObjectClassification's labels. A trailer counts as a truck.
_AUTOWARE = ["unknown", "car", "truck", "bus", "truck", "motorcycle", "bicycle", "person", "animal"]

Solid = tuple[str, float, Any, Any]
"""Class, score, pose message and size message."""


def is_result_type(name: str) -> bool:
    return name.partition("/")[0].endswith(RESULT_PACKAGES)


def class_table(names: tuple[str, ...]) -> dict[str, str]:
    """Read `--class-names`: coco80, coco91, ID=NAME pairs, or names in the order of their ids."""
    table: dict[str, str] = {}
    for position, entry in enumerate(names):
        key, equals, name = entry.partition("=")
        if known := {"coco80": COCO80, "coco91": COCO91}.get(entry.lower()):
            table |= {str(index): name or str(index) for index, name in enumerate(known)}
        else:
            table[key.strip() if equals else str(position)] = name if equals else entry
    return table


def _yolo_ros(message: Any) -> Detections:
    rows = [
        (
            corners(
                d.bbox.center.position.x, d.bbox.center.position.y, d.bbox.size.x, d.bbox.size.y
            ),
            d.score,
            d.class_name or str(d.class_id),
        )
        for d in message.detections
    ]
    return Detections.of(*zip(*rows, strict=True))


def _autoware_class(item: Any) -> tuple[str, float]:
    best = max(item.classification, key=lambda entry: entry.probability, default=None)
    known = best is not None and best.label < len(_AUTOWARE)
    return _AUTOWARE[best.label if best and known else 0], item.existence_probability


def _autoware_rois(message: Any) -> Detections:
    rows = []
    for item in message.feature_objects:
        roi, (label, score) = item.feature.roi, _autoware_class(item.object)
        x, y = roi.x_offset, roi.y_offset
        rows.append(((x, y, x + roi.width, y + roi.height), score, label))
    return Detections.of(*zip(*rows, strict=True))


def _vision_solids(message: Any) -> Iterator[Solid]:
    for detection in message.detections:
        if detection.results:
            best = best_hypothesis(detection).hypothesis
            yield best.class_id, best.score, detection.bbox.center, detection.bbox.size


def _autoware_solids(message: Any) -> Iterator[Solid]:
    for item in message.objects:
        motion = item.kinematics
        placed = (
            getattr(motion, "pose_with_covariance", None) or motion.initial_pose_with_covariance
        )
        yield *_autoware_class(item), placed.pose, item.shape.dimensions


_IN_IMAGE: dict[str, Callable[[Any], Detections]] = {
    "Detection2DArray": read_detections,
    "DetectionArray": _yolo_ros,
    "DetectedObjectsWithFeature": _autoware_rois,
}
_IN_SPACE: dict[str, Callable[[Any], Iterator[Solid]]] = {
    "Detection3DArray": _vision_solids,
    **dict.fromkeys(("DetectedObjects", "TrackedObjects", "PredictedObjects"), _autoware_solids),
}


@dataclass(frozen=True)
class ResultReader:
    topic: str
    type: str
    classes: dict[str, str]

    @property
    def understood(self) -> bool:
        return is_result_type(self.type) and self._kind in (*_IN_IMAGE, *_IN_SPACE)

    @property
    def in_space(self) -> bool:
        return self._kind in _IN_SPACE

    @property
    def _kind(self) -> str:
        return self.type.rpartition("/")[2]

    def read(
        self, raw: bytes, camera: Camera | None = None, camera_from_result: Array | None = None
    ) -> Detections:
        """3D boxes need the camera and the transform; they get the box of their projection."""
        message = cdr.load(raw, self.type)
        if not self.in_space:
            found = _IN_IMAGE[self._kind](message)
        elif camera is None or camera_from_result is None:
            raise InputError(
                f"{self.topic}: no transform from its frame {cdr.peek_frame_id(raw)!r} to a "
                "calibrated camera; publish results in base_link or in a sensor's frame"
            )
        else:
            solids = _IN_SPACE[self._kind](message)
            rows = [_projected(solid, camera, camera_from_result) for solid in solids]
            found = Detections.of(*zip(*filter(None, rows), strict=True))
        found = found[np.isfinite(found.xyxy).all(axis=1) & np.isfinite(found.score)]
        return replace(found, label=np.array([self._name(label) for label in found.label], object))

    def _name(self, label: str) -> str:
        if label.strip().isdecimal() and not self.classes:
            raise InputError(
                f"{self.topic}: class id {label} is a number, and schemes differ; "
                "give --class-names coco80, coco91 or ID=NAME pairs"
            )
        return common_name(self.classes.get(label.strip(), label))


def _projected(solid: Solid, camera: Camera, camera_from_result: Array) -> tuple[Any, ...] | None:
    label, score, placed, size = solid
    camera_from_box = camera_from_result @ read_pose(placed.position, placed.orientation)
    size_m = np.array([size.x, size.y or size.x, size.z])  # A cylinder has no y.
    u, v = camera.project(transform(camera_from_box, box_corners(size_m)))
    if np.isnan(u).all():
        return None
    box = np.array([np.nanmin(u), np.nanmin(v), np.nanmax(u), np.nanmax(v)]) + 0.5
    box = box.clip(0, [camera.width, camera.height] * 2)
    seen = (box[2:] > box[:2]).all()  # Labels cover only the camera's view.
    return (box, score, label, nearest_point(camera_from_box, size_m)) if seen else None
