"""Removes drops and flakes from a cloud: points with too few neighbours for their range.

This is DROR's test, counted on a grid of direction and log range in place of a k-d tree: a
cell grows with range as the spacing of the beams does.
"""

from itertools import product

import numpy as np

from mufora.frames import Array, Cloud, Frame
from mufora.frames.arrays import columns, intensity, lengths, without
from mufora.weather.lidar import FOG_ECHOES_WITHIN_M, Beams

MAX_CLUTTER_RANGE_M, _MAX_DIM_CLUTTER_RANGE_M = 12.0, 25.0
"""Nine in ten echoes of rain and snow are nearer than the first. Beyond, only dim ones go."""
_RANGE_STEP = 0.03
_POINTS_PER_CELL, _LEAST_BEAMS = 4.0, 8
_COARSE_RAD = np.radians(3)
_TABLE = 2**21
_STRIDES = (1, 1031, 412_009)  # Far enough apart that few occupied cells share a slot.
# A point goes if less than this share of the beams around it end near its range.
_LEAST_SHARE, _LEAST_SHARE_IF_BRIGHT, _LEAST_SHARE_IF_DIM = 0.25, 0.15, 0.3
_DIM = 0.2
"""Of the median intensity."""


def find_clutter(cloud: Cloud, origin: Array | None = None) -> Array:
    """Return a flag per point. `origin` is where the beams start, if not at zero."""
    xyz = columns(cloud)
    if origin is not None and origin.any():
        xyz -= origin.astype(np.float32)[:, None]
    range_m = lengths(xyz)
    clutter = np.zeros(len(range_m), bool)
    valid = np.flatnonzero(np.isfinite(range_m) & (range_m > 0.01))
    if len(valid) < 100:
        return clutter
    (x, y, z), range_m = xyz.take(valid, axis=1), range_m[valid]
    angles = np.arctan2(y, x), np.arcsin((z / range_m).clip(-1, 1))
    covered = np.count_nonzero(np.bincount(_slots([angle / _COARSE_RAD for angle in angles])))
    cell_rad = float(_COARSE_RAD * np.sqrt(_POINTS_PER_CELL * covered / len(valid)))
    direction = [angle / cell_rad for angle in angles]
    brightness, dim = intensity(cloud), np.zeros(len(valid), bool)
    if brightness is not None:
        dim = brightness[valid] < _DIM * np.median(brightness[valid][::7])
    near = np.flatnonzero(range_m < np.where(dim, _MAX_DIM_CLUTTER_RANGE_M, MAX_CLUTTER_RANGE_M))
    # Drops are a scattered minority in their direction, where a surface is most of it.
    beams = _around(direction, near).clip(_LEAST_BEAMS)  # Against the sky, most have no return.
    share = _around([*direction, np.log(range_m) / _RANGE_STEP], near) / beams
    least: Array | float = _LEAST_SHARE
    if brightness is not None:
        least = np.where(dim[near], _LEAST_SHARE_IF_DIM, _LEAST_SHARE_IF_BRIGHT)
    clutter[valid[near]] = share < least
    return clutter


def _slots(axes: list[Array]) -> Array:
    cells = (
        np.floor(axis).astype(np.intp) * stride
        for axis, stride in zip(axes, _STRIDES, strict=False)
    )
    return np.asarray(sum(cells) % _TABLE)


def _around(axes: list[Array], chosen: Array) -> Array:
    """Count the points in and next to the cell of each chosen point."""
    slots = _slots(axes)
    counts = np.bincount(slots, minlength=_TABLE).astype(np.int32)
    own, total = slots[chosen], np.zeros(len(chosen), np.int32)
    for steps in product((-1, 0, 1), repeat=len(axes)):
        total += counts.take(own + np.dot(steps, _STRIDES[: len(axes)]), mode="wrap")
    return total


def filtered_clouds(frame: Frame) -> Frame:
    scans = frame.scans.items()
    return frame.with_clouds(
        {n: without(s.cloud, find_clutter(s.cloud, s.origin)) for n, s in scans}
    )


def without_fog_echoes(frame: Frame) -> Frame:
    """For depth in fog, whose echoes are as dense as a surface: keep only the road close by."""
    clouds = {}
    for name, scan in frame.scans.items():
        if scan.origin is not None:
            beams = Beams(scan)
            is_near = (beams.range_m < FOG_ECHOES_WITHIN_M) & (beams.road_cosine == 0)
            clouds[name] = without(scan.cloud, is_near)
    return frame.with_clouds(clouds)
