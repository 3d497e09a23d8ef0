"""The fusion stage."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from mufora.frames import Array, Calibration, Detections, Frame
from mufora.frames.arrays import lengths, make_cloud, transform
from mufora.frames.calibration import pose
from mufora.frames.solids import box_corners
from mufora.fuse.cluster import Frustums
from mufora.fuse.floor import Floor, fit_floor
from mufora.fuse.plausibility import IMPLAUSIBLE, plausibility
from mufora.fuse.stereo import stereo_depth_m

_UNSEEN_BGR = (110, 110, 110)
_MIN_SIDE_M = 0.2


class Box3D(NamedTuple):
    """Encloses the surfaces that were seen, not the hidden rest of the object."""

    detection: int
    camera_from_box: Array
    size_m: Array

    def corners(self) -> Array:
        """Return 3 x 8 corners in the camera's axes."""
        return transform(self.camera_from_box, box_corners(self.size_m))


@dataclass(frozen=True)
class Fused:
    detections: Detections
    boxes: list[Box3D]
    floor: Floor | None = None


def fuse(frame: Frame, found: Detections, threshold: float = 0.5) -> Fused:
    """Range the detections from `threshold` up. What no sensor supports stays unknown."""
    calibration, wanted = frame.calibration, np.flatnonzero(found.score >= threshold)
    if calibration is None or not len(wanted):
        return Fused(found, [])
    if frame.size not in (None, (calibration.camera.width, calibration.camera.height)):
        return Fused(found, [])  # The calibration is for another resolution.
    xyz, up = calibration.merge(frame.clouds), calibration.base_from_camera[2, :3]
    floor = fit_floor(xyz, up)
    frustums = Frustums(xyz, calibration.camera, floor)
    nearest, counts, boxes = found.nearest_xyz.copy(), found.lidar_points.copy(), []
    for i in sorted(wanted.tolist(), key=lambda i: -found.xyxy[i, 3]):
        box, label = found.xyxy[i], found.label[i]
        if not (box[2:] > box[:2]).all():
            continue
        points = frustums.points_of(box, label)
        counts[i] = 0 if points is None else points.shape[1]
        if points is not None:
            # Not the very nearest, which may be noise or a drop.
            rank = points.shape[1] // 33
            nearest[i] = points[:, np.argpartition(lengths(points), rank)[rank]]
        elif (points := _stereo_points(frame, calibration, box, label, floor)) is not None:
            nearest[i] = np.clip(0, points.min(axis=1), points.max(axis=1))
        else:
            continue
        boxes.append(_enclose(i, points, up if floor is None else floor.up, floor))
    return Fused(replace(found, nearest_xyz=nearest, lidar_points=counts), boxes, floor)


def with_lidar_points(frame: Frame) -> Frame:
    """Count the LiDAR points on each labelled target, to tell which sensor fails first."""
    labels, calibration = frame.labels, frame.calibration
    if labels is None or not calibration or not calibration.camera_from_lidar.keys() & frame.clouds:
        return frame
    seen = fuse(
        replace(frame, right=None), Detections.of(labels.xyxy, labels.score, labels.label)
    ).detections
    true_m = np.where(
        np.isnan(labels.range_m), frame.conditions.distance_m or np.nan, labels.range_m
    )
    elsewhere = np.abs(seen.range_m - true_m) > 1.5 + 0.05 * true_m
    return replace(frame, labels=replace(labels, lidar_points=seen.lidar_points * ~elsewhere))


def _stereo_points(
    frame: Frame, calibration: Calibration, box: Array, label: str, floor: Floor | None
) -> Array | None:
    """Return the box's corners on an upright plane at its stereo depth."""
    camera = calibration.camera
    if frame.left is None or frame.right is None or not calibration.baseline_m:
        return None
    depth_m = stereo_depth_m(frame.left, frame.right, box, camera.fx * calibration.baseline_m)
    if not depth_m or plausibility(np.array([depth_m]), box, label, camera, floor) < IMPLAUSIBLE:
        return None
    rays = camera.rays(box[[0, 2, 0, 2]] - 0.5, box[[1, 1, 3, 3]] - 0.5)
    ahead = (
        _level_axes(calibration.base_from_camera[2, :3] if floor is None else floor.up)[0] @ rays
    )
    return np.asarray(rays * depth_m * ahead.mean() / ahead)


def _level_axes(up: Array) -> Array:
    """Return rows of ahead, left and up in the camera's axes."""
    left = np.array([up[1], -up[0], 0.0])  # Across both `up` and the optical axis.
    left /= max(float(np.linalg.norm(left)), 1e-9)
    return np.array([np.cross(left, up), left, up])


def _enclose(detection: int, points: Array, up: Array, floor: Floor | None) -> Box3D:
    axes = _level_axes(up)
    level = axes @ points
    (x, y), (length_m, width_m), yaw_deg = cv2.minAreaRect(level[:2].T.astype("f4", order="C"))
    bottom, top = level[2].min(), level[2].max()
    if floor is not None and bottom + floor.camera_height_m < 0.6:
        bottom = -floor.camera_height_m  # Its lowest points went with the floor.
    sin, cos = np.sin(np.radians(yaw_deg)), np.cos(np.radians(yaw_deg))
    rotation = axes.T @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    size_m = np.array([length_m, width_m, top - bottom]).clip(_MIN_SIDE_M)
    return Box3D(detection, pose(rotation, axes.T @ (x, y, (bottom + top) / 2)), size_m)


def coloured_cloud(frame: Frame) -> Array:
    """Return all clouds in `base_link`, with the left camera's colours as PCL's packed `rgb`."""
    assert frame.calibration is not None
    xyz, camera = frame.calibration.merge(frame.clouds), frame.calibration.camera
    blue, green, red = _UNSEEN_BGR
    rgb = np.full(xyz.shape[1], 255 << 24 | red << 16 | green << 8 | blue, np.uint32)
    if frame.left is not None and frame.left.shape[:2] == (camera.height, camera.width):
        seen, pixel = camera.pixels(xyz)
        rgb[seen] = cv2.cvtColor(frame.left, cv2.COLOR_BGR2BGRA).view(np.uint32).ravel()[pixel]
    return make_cloud(transform(frame.calibration.base_from_camera, xyz), rgb=rgb.view(np.float32))
