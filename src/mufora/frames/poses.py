"""Rigid transforms as 4 x 4 matrices.

`base_link` is x forward, y left, z up. A camera's axes are optical: x right, y down, z forward.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mufora.frames.arrays import Array


def pose(rotation: Array, translation: Any = (0, 0, 0)) -> Array:
    """Return a transform with the nearest exact rotation, so that it survives a quaternion."""
    left, _, right = np.linalg.svd(rotation)
    matrix = shifted(*translation)
    matrix[:3, :3] = left @ right
    return matrix


def shifted(x: float = 0.0, y: float = 0.0, z: float = 0.0) -> Array:
    matrix = np.eye(4)
    matrix[:3, 3] = x, y, z
    return matrix


def mounted(height_m: float = 0.0, pitch_down_deg: float = 0.0) -> Array:
    """Return `base_from_camera` for a camera that looks ahead from above `base_link`."""
    sin, cos = np.sin(np.radians(pitch_down_deg)), np.cos(np.radians(pitch_down_deg))
    return pose(np.array([[0, -sin, cos], [-1, 0, 0], [0, -cos, -sin]]), (0, 0, height_m))


def rotations() -> Any:
    from scipy.spatial.transform import Rotation  # Slow to import, and `info` rarely needs it.

    return Rotation


def from_numbers(numbers: Sequence[float]) -> Array:
    """From a position and a quaternion in ROS's order: x, y, z, then x, y, z, w."""
    matrix, xyzw = shifted(*numbers[:3]), np.array(numbers[3:])
    if np.isfinite(xyzw).all() and xyzw.any():  # Many publishers leave it at zero.
        matrix[:3, :3] = rotations().from_quat(xyzw).as_matrix()
    return matrix


def to_numbers(matrix: Array) -> tuple[float, ...]:
    return *matrix[:3, 3].tolist(), *rotations().from_matrix(matrix[:3, :3]).as_quat().tolist()


def between(start: Array, end: Array, share: float) -> Array:
    """Return the pose that share of the way, at an even speed and rate of turn."""
    turn = rotations().from_matrix(start[:3, :3].T @ end[:3, :3]).as_rotvec()
    matrix: Array = start + share * (end - start)
    matrix[:3, :3] = start[:3, :3] @ rotations().from_rotvec(share * turn).as_matrix()
    return matrix
