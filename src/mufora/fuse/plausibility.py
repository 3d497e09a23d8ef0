"""At which depths a box makes sense, from its class's size and from the floor."""

import numpy as np

from mufora.frames import Array, Camera
from mufora.fuse.floor import Floor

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


def plausibility(
    depth_m: Array, box: Array, label: str, camera: Camera, floor: Floor | None
) -> Array:
    """Return a weight from 0 to 1 for each depth along the camera's axis."""
    x1, y1, x2, y2 = box
    weight = np.ones_like(depth_m)
    if label in SIZES_M:
        height_m, spread, _ = SIZES_M[label]
        off = np.log((y2 - y1) / camera.fy * depth_m / height_m) / spread
        if y1 < 2 or y2 > camera.height - 3:  # Cut by the image's edge, it may be taller.
            off = off.clip(0)
        weight = np.exp(-(off**2) / 2)
    if floor is not None:
        foot = camera.rays(np.array([(x1 + x2) / 2]), np.array([y2])) * depth_m
        sunk = floor.height_m(foot).clip(None, 0) / (0.25 + 0.015 * depth_m)
        weight *= np.exp(-(sunk**2) / 2)
    return weight
