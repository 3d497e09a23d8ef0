"""3D boxes."""

import numpy as np

from mufora.frames.arrays import Array

BOX_EDGES = [(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit]
"""Pairs of indices into `box_corners`."""


def box_corners(size_m: Array) -> Array:
    """Return 3 x 8 corners around the origin. The bits of a corner's index are its sides."""
    signs = np.array([[(corner >> axis & 1) - 0.5 for corner in range(8)] for axis in range(3)])
    return np.asarray(signs * size_m[:, None])


def nearest_point(sensor_from_box: Array, size_m: Array) -> Array:
    axes, centre = sensor_from_box[:3, :3], sensor_from_box[:3, 3]
    return np.asarray(centre + axes @ np.clip(-centre @ axes, -size_m / 2, size_m / 2))
