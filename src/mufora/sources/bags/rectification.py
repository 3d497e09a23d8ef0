"""Whether a camera's images are rectified. Its CameraInfo describes both forms."""

import re
from collections.abc import Iterable

import cv2
import numpy as np

from mufora.errors import InputError
from mufora.frames import Array, Image, Lens
from mufora.frames.arrays import lengths
from mufora.messages.camera_info import read_lens
from mufora.messages.rig import CameraTopic

_NAMED_RAW = re.compile(r"(\b|_)(raw|distorted|unrect\w*)(\b|_)|image_(color|mono)(/|$)")
_NEGLIGIBLE = 0.005
"""Of the image's width: a shift that moves no box off its object."""
_CELL_RAD = np.radians([0.25, 0.5])
_MIN_EDGE_POINTS = 30
_DECISIVE = 4.0
"""Standard errors."""


def both_lenses(camera: CameraTopic) -> tuple[Lens, Lens] | None:
    """Return the raw and the rectified lens, or None if the choice makes no difference."""
    if camera.info is None or camera.size is None:
        return None
    try:
        raw, rectified = (read_lens(camera.info, camera.size, flag) for flag in (False, True))
    except InputError:
        return None
    v, u = np.indices((5, 5)).reshape(2, -1) / 4 * np.array([[raw.height], [raw.width]])
    apart = np.hypot(*(np.array(raw.project(rectified.rays(u, v))) - (u, v)))
    return None if (apart < _NEGLIGIBLE * raw.width).all() else (raw, rectified)


def is_surely_raw(topic: str, raw: Lens, rectified: Lens) -> bool:
    """A raw name tells, unless K's centre suits another size of image, as after a crop."""
    off = [max(abs(s.cx / s.width - 0.5), abs(s.cy / s.height - 0.5)) for s in (raw, rectified)]
    return bool(_NAMED_RAW.search(topic.lower())) and off[0] < off[1] + 0.04


def shown_by_lidar(
    scenes: Iterable[tuple[Image, Array]], raw: Lens, rectified: Lens
) -> bool | None:
    """Return whether the images are rectified, or None if the LiDAR cannot tell.

    Through the right lens, the outlines of objects in a scan fall on edges in the image.
    """
    gains = [np.empty(0)]
    for image, xyz in scenes:
        outline, edges = _outline(xyz), _edge_strength(image)
        strengths = np.full((2, outline.shape[1]), np.nan)
        for row, lens in zip(strengths, (raw, rectified), strict=True):
            if lens.size == image.shape[1::-1]:
                seen, pixels = lens.pixels(outline)
                row[seen] = edges.ravel()[pixels]
        gain = strengths[1] - strengths[0]
        gains.append(gain[np.isfinite(gain)])
    gain = np.concatenate(gains)
    if (
        len(gain) < _MIN_EDGE_POINTS
        or abs(gain.mean()) <= _DECISIVE * gain.std() / len(gain) ** 0.5
    ):
        return None
    return bool(gain.mean() > 0)


def _outline(xyz: Array) -> Array:
    """Return the points ahead that have something much farther to one side only."""
    xyz = xyz[:, xyz[2] > 2]
    range_m = lengths(xyz)
    angles = np.array([np.arctan2(xyz[0], xyz[2]), np.arcsin(xyz[1] / range_m)]) + np.pi / 2
    column, row = (angles / _CELL_RAD[:, None]).astype(int) + 3
    nearest_m = np.full((row.max(initial=0) + 4, column.max(initial=0) + 4), np.inf)
    np.minimum.at(nearest_m, (row, column), range_m)
    left, right = (
        np.minimum(nearest_m[row, column + side], nearest_m[row, column + 2 * side])
        for side in (-1, 1)
    )
    steps = np.isfinite(np.maximum(left, right)) & (np.maximum(left, right) > 1.15 * range_m + 1)
    solid = np.abs(np.minimum(left, right) - range_m) < 0.5
    return xyz[:, steps & solid & (range_m == nearest_m[row, column])]


def _edge_strength(image: Image) -> Array:
    """Return the strength of upright edges, relative to that of the region around."""
    grey, scale = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), image.shape[1] / 1240
    edges = np.sqrt(np.abs(cv2.Sobel(grey, cv2.CV_32F, 1, 0)))
    near, around = (cv2.blur(edges, (round(side * scale) | 1,) * 2) for side in (9, 81))
    return np.asarray(np.log((near + 0.5) / (around + 0.5)))
