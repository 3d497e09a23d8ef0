"""At which depths a box makes sense, from its class's size and from the floor."""

from dataclasses import dataclass

import numpy as np

from mufora.frames import Array, Lens
from mufora.frames.floor import Floor

IMPLAUSIBLE = 0.03
SIZES_M = {
    # Height, the spread of its logarithm, and the longest side.
    "person": (1.7, 0.22, 0.9),
    "bicycle": (1.15, 0.3, 2.0),
    "motorcycle": (1.3, 0.3, 2.3),
    "car": (1.6, 0.27, 5.0),
    "truck": (2.6, 0.35, 10.0),
    "bus": (3.1, 0.25, 13.0),
}


@dataclass(frozen=True, eq=False)
class Sight:
    """A box as directions. Its sizes are per metre of depth along `axis`."""

    axis: Array
    width: float
    height: float
    foot: Array
    cut: bool
    """By the image's top or bottom edge, so the object may be taller."""

    @classmethod
    def of(cls, box: Array, lens: Lens) -> "Sight":
        x1, y1, x2, y2 = box - 0.5
        x, y = (x1 + x2) / 2, (y1 + y2) / 2
        rays = lens.rays(np.array([x, x1, x2, x, x]), np.array([y, y, y, y1, y2]))
        # A wide lens sees far to the side, where depth along its own axis says little.
        axis = np.array([0, 0, 1.0]) if lens.is_pinhole else rays[:, 0] / np.linalg.norm(rays[:, 0])
        _, left, right, top, foot = (rays / (axis @ rays).clip(0.05)).T
        width, height = float(np.linalg.norm(right - left)), float(np.linalg.norm(foot - top))
        return cls(axis, width, height, foot, bool(box[1] < 2 or box[3] > lens.height - 3))


def plausibility(depth_m: Array, sight: Sight, label: str, floor: Floor | None) -> Array:
    """Return a weight from 0 to 1 for each depth."""
    weight = np.ones_like(depth_m)
    if label in SIZES_M:
        height_m, spread, _ = SIZES_M[label]
        off = np.log(max(sight.height, 1e-9) * depth_m / height_m) / spread
        weight = np.exp(-((off.clip(0) if sight.cut else off) ** 2) / 2)
    if floor is not None:
        sunk = floor.height_m(sight.foot[:, None] * depth_m).clip(None, 0) / (
            0.25 + 0.015 * depth_m
        )
        weight *= np.exp(-(sunk**2) / 2)
    return weight
