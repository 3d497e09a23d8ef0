"""The floor as the LiDAR sees it. Mounting and slope put it anywhere but at z = 0."""

from dataclasses import dataclass

import numpy as np

from mufora.frames import Array

_SAMPLE, _TRIALS = 1200, 96
_INLIER_M = 0.08
_MIN_COS_TILT = np.cos(np.radians(25))
_MIN_SHARE = 0.06
_MIN_SENSOR_HEIGHT_M = 0.1


@dataclass(frozen=True, eq=False)
class Floor:
    """In the camera's axes."""

    up: Array
    camera_height_m: float

    def height_m(self, xyz: Array) -> Array:
        return np.asarray(self.up @ xyz + self.camera_height_m)


def fit_floor(xyz: Array, up: Array) -> Floor | None:
    """Find the largest plane below the camera that faces roughly `up`, by seeded RANSAC."""
    rng = np.random.default_rng(0)
    if xyz.shape[1] < 50:
        return None
    sample = xyz[:, rng.integers(xyz.shape[1], size=_SAMPLE)]
    # Trials come from the lower half, where the floor is the majority even among walls and fog.
    low = sample[:, np.argsort(up @ sample)[: _SAMPLE // 2]]
    a, b, c = low.T[rng.integers(low.shape[1], size=(3, _TRIALS))]
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-9)
    normals *= np.sign(normals @ up).astype(np.float32)[:, None]
    heights = -np.einsum("ij,ij->i", normals, a)
    above = normals @ sample + heights[:, None]
    # Nothing lies under a floor, whereas a slice through fog or car roofs has much below it.
    votes = (np.abs(above) < _INLIER_M).sum(axis=1) - (above < -0.5).sum(axis=1) // 2
    votes[(normals @ up < _MIN_COS_TILT) | (heights < _MIN_SENSOR_HEIGHT_M)] = 0
    best = int(votes.argmax())
    if votes[best] < _MIN_SHARE * _SAMPLE:
        return None
    floor = Floor(normals[best], float(heights[best]))
    for _ in range(2):
        inliers = sample[:, np.abs(floor.height_m(sample)) < _INLIER_M]
        centre = inliers.mean(axis=1)
        normal = np.linalg.eigh(np.cov(inliers))[1][:, 0].astype(np.float32)
        normal *= np.sign(normal @ up)
        floor = Floor(normal, -float(normal @ centre))
    return floor
