"""The fusion stage."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from mufora.frames import Array, Detections, Frame, Lens, View
from mufora.frames.arrays import lengths
from mufora.frames.floor import Floor, fit_floor
from mufora.frames.poses import pose
from mufora.frames.solids import Solid, rectangle
from mufora.fuse.cluster import Frustums
from mufora.fuse.plausibility import IMPLAUSIBLE, Sight, plausibility
from mufora.fuse.stereo import stereo_depth_m

_MIN_SIDE_M = 0.2


@dataclass(frozen=True)
class Fused:
    """One camera's detections with their ranges."""

    detections: Detections
    boxes: Mapping[int, Solid] = field(default_factory=dict)
    """By detection, in the camera's axes. Each encloses only the surfaces that were seen."""


def fuse(frame: Frame, camera: str, found: Detections, threshold: float = 0.5) -> Fused:
    """Range the detections from `threshold` up. What no sensor supports stays unknown."""
    view, wanted = frame.views.get(camera), np.flatnonzero(found.score >= threshold)
    if view is None or view.lens is None or not len(wanted):
        return Fused(found)
    xyz = frame.points(camera)
    floor = fit_floor(xyz, view.up)
    frustums = Frustums(xyz, view.lens, floor, in_fog=frame.conditions.weather == "fog")
    up = view.up if floor is None else floor.up
    nearest, counts, boxes = found.nearest_xyz.copy(), found.lidar_points.copy(), {}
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
        elif partner := frame.partner(camera):
            points = _stereo_points(view, view.lens, partner, box, label, floor)
            if points is not None:
                nearest[i] = np.clip(0, points.min(axis=1), points.max(axis=1))
        if points is not None:
            boxes[i] = _enclosing(points, up, floor, label, found.score[i])
    return Fused(replace(found, nearest_xyz=nearest, lidar_points=counts), boxes)


def with_lidar_points(frame: Frame) -> Frame:
    """Count the LiDAR points on each labelled target, to tell which sensor fails first."""
    labels = dict(frame.labels)
    if any(scan.base_from_cloud is not None for scan in frame.scans.values()):
        for camera in frame.scored.keys() & labels.keys():
            own = labels[camera]
            boxes = Detections.of(own.xyxy, own.score, own.label)
            seen = fuse(replace(frame, stereo={}), camera, boxes).detections
            stated_m = frame.conditions.distance_m or np.nan
            true_m = np.where(np.isnan(own.range_m), stated_m, own.range_m)
            elsewhere = np.abs(seen.range_m - true_m) > 1.5 + 0.05 * true_m
            labels[camera] = replace(own, lidar_points=np.where(elsewhere, 0, seen.lidar_points))
    return replace(frame, labels=labels)


def _stereo_points(
    view: View, lens: Lens, partner: tuple[View, float], box: Array, label: str, floor: Floor | None
) -> Array | None:
    """Return the box's corners on an upright plane at its stereo depth."""
    depth_m = stereo_depth_m(view.image, partner[0].image, box, lens.fx * partner[1])
    if (
        not depth_m
        or plausibility(np.array([depth_m]), Sight.of(box, lens), label, floor) < IMPLAUSIBLE
    ):
        return None
    rays = lens.rays(box[[0, 2, 0, 2]] - 0.5, box[[1, 1, 3, 3]] - 0.5)
    ahead = _level_axes(view.up if floor is None else floor.up)[0] @ rays
    return np.asarray(rays * depth_m * ahead.mean() / ahead)


def _level_axes(up: Array) -> Array:
    """Return rows of ahead, left and up in the camera's axes."""
    left = np.array([up[1], -up[0], 0.0])  # Across both `up` and the optical axis.
    left /= max(float(np.linalg.norm(left)), 1e-9)
    return np.array([np.cross(left, up), left, up])


def _enclosing(points: Array, up: Array, floor: Floor | None, label: str, score: float) -> Solid:
    axes = _level_axes(up)
    level = axes @ points
    (x, y), sides_m, yaw_deg = cv2.minAreaRect(level[:2].T.astype("f4", order="C"))
    bottom, top = level[2].min(), level[2].max()
    if floor is not None and bottom + floor.camera_height_m < 0.6:
        bottom = -floor.camera_height_m  # Its lowest points went with the floor.
    sin, cos = np.sin(np.radians(yaw_deg)), np.cos(np.radians(yaw_deg))
    rotation = axes.T @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    placed = pose(rotation, axes.T @ (x, y, (bottom + top) / 2))
    outline = rectangle(*np.clip(sides_m, _MIN_SIDE_M, None))
    return Solid(label, score, placed, outline, max(float(top - bottom), _MIN_SIDE_M))
