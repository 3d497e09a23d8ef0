"""Which of the points in a box's frustum are the object."""

import cv2
import numpy as np

from mufora.frames import Array, Lens
from mufora.frames.arrays import lengths
from mufora.frames.detections import iou
from mufora.frames.floor import Floor
from mufora.fuse.plausibility import IMPLAUSIBLE, SIZES_M, Sight, plausibility
from mufora.weather.lidar import FOG_ECHOES_WITHIN_M

MIN_POINTS = 3
_SAME_OBJECT_IOU = 0.7
_BIN_M, _BINS = 0.1, 2000
_WINDOW = np.array([0.5, 1, 1, 1, 0.5])
_HAZE_WINDOW = np.full(15, 1 / 15)
_DEPTHS_M = (np.arange(_BINS) + 0.5) * _BIN_M


class Frustums:
    """The points above the floor, laid out in the image."""

    def __init__(self, xyz: Array, lens: Lens, floor: Floor | None, in_fog: bool = False) -> None:
        usable = (xyz[2] > 0.1) & (lengths(xyz) < _BINS * _BIN_M - 1)
        if floor is not None:
            usable &= floor.height_m(xyz) > 0.12 + 0.003 * xyz[2]
        self._xyz = xyz.compress(usable, axis=1)
        u, v = lens.project(self._xyz)
        self._u, self._v = u + 0.5, v + 0.5  # Boxes count from the first pixel's corner.
        self._lens, self._floor, self._in_fog = lens, floor, in_fog
        self._claims: list[tuple[Array, Array]] = []

    def points_of(self, box: Array, label: str) -> Array | None:
        """Return the object's 3 x N points, or None if too few stand out.

        Ask for near boxes first: a road user's points are then not offered to those it hides.
        """
        x1, y1, x2, y2 = box.tolist()
        middle, half = (x1 + x2) / 2, max((x2 - x1) / 2, 0.5)
        around = (np.abs(self._u - middle) < 3 * half) & (self._v > y1) & (self._v < y2)
        for other, taken in self._claims if label in SIZES_M else ():
            if other[3] > y2 and 0 < iou(other, box) < _SAME_OBJECT_IOU:
                around[taken] = False
        near = np.flatnonzero(around)
        across = (self._u[near] - middle) / half
        sight = Sight.of(box, self._lens)
        bins = (sight.axis @ self._xyz[:, near] / _BIN_M).clip(0).astype(np.intp)
        inside = np.abs(across) <= 1
        if inside.sum() < MIN_POINTS:
            return None
        size = min(int(bins.max()) + len(_HAZE_WINDOW), _BINS)

        def count(chosen: Array, weights: Array | None = None) -> Array:
            return np.convolve(np.bincount(bins[chosen], weights, size), _WINDOW, "same")

        # Fog, rain and walls go on beside the box. The object does not.
        left, right = count(across < -1), count(across > 1)
        sides = np.array([np.convolve(side, _HAZE_WINDOW, "same") for side in (left, right)])
        # One side may lie outside the LiDAR's view, and fog's echoes would then stand out.
        is_echo = self._in_fog & (_DEPTHS_M[:size] < FOG_ECHOES_WITHIN_M)
        haze = np.where(is_echo, sides.max(axis=0), sides.min(axis=0))
        haze = cv2.dilate(haze[None], np.ones((1, 21), np.uint8))[0]  # Its thin end is no object.
        beside = np.maximum(np.minimum(left, right), haze)
        within = count(inside)
        excess = within - 1.3 * beside - 4 * np.sqrt(beside)
        central = count(inside, 1 - 0.7 * across[inside] ** 2) / within.clip(0.5)
        likely = plausibility(_DEPTHS_M[:size], sight, label, self._floor)
        score = excess * central * likely * ((likely > IMPLAUSIBLE) & (excess >= MIN_POINTS / 2))
        peak = int(score.argmax())
        if score[peak] <= 0:
            return None
        width_m = sight.width * _DEPTHS_M[peak]
        reach = int(SIZES_M.get(label, (0, 0, max(width_m, 0.3)))[2] / _BIN_M)
        solid = within - beside - 2 * np.sqrt(beside) > 0.02 * excess[peak]
        first = peak - _run(solid[peak::-1][:reach])
        last = peak + _run(solid[peak : max(first + reach, peak + 2)])
        chosen = near[inside & (bins >= first) & (bins <= last)]
        if len(chosen) < MIN_POINTS:
            return None
        if label in SIZES_M:
            self._claims.append((box, chosen))
        return self._xyz[:, chosen]


def _run(flags: Array) -> int:
    """Return the last index of the leading stretch of true values."""
    return max((len(flags) if flags.all() else int(flags.argmin())) - 1, 0)
