"""Where the sensors are. Camera axes are optical: x right, y down, z forward."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from mufora.frames.arrays import Array, Cloud, columns, transform


@dataclass(frozen=True)
class Camera:
    """A rectified pinhole camera."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    def project(self, xyz: Array) -> tuple[Array, Array]:
        """Return the column and row of 3 x N points. Points behind the camera give NaN."""
        inverse_z = 1 / np.where(xyz[2] > 1e-3, xyz[2], np.nan)
        return xyz[0] * inverse_z * self.fx + self.cx, xyz[1] * inverse_z * self.fy + self.cy

    def rays(self, u: Array, v: Array) -> Array:
        """Return 3 x N directions with z = 1."""
        return np.array([(u - self.cx) / self.fx, (v - self.cy) / self.fy, np.ones_like(u)])

    def pixels(self, xyz: Array) -> tuple[Array, Array]:
        """Return the indices of the points in view, and their pixels in the flattened image."""
        u, v = self.project(xyz)
        u, v = np.rint(u), np.rint(v)
        seen = np.flatnonzero((u >= 0) & (u < self.width) & (v >= 0) & (v < self.height))
        return seen, v[seen].astype(np.intp) * self.width + u[seen].astype(np.intp)


@lru_cache(maxsize=4)
def range_per_depth(camera: Camera) -> Array:
    """Return the length of each pixel's ray per metre along the optical axis."""
    v, u = np.ogrid[: camera.height, : camera.width]
    squared = 1 + ((u - camera.cx) / camera.fx) ** 2 + ((v - camera.cy) / camera.fy) ** 2
    return np.asarray(np.sqrt(squared), np.float32)


def pose(rotation: Array, translation: Array | tuple[float, float, float]) -> Array:
    """Return a 4 x 4 transform with the nearest exact rotation, so it survives a quaternion."""
    left, _, right = np.linalg.svd(rotation)
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = left @ right, translation
    return matrix


def mounted(height_m: float = 0.0, pitch_down_deg: float = 0.0) -> Array:
    """Return `base_from_camera` for a camera that looks ahead from above `base_link`."""
    sin, cos = np.sin(np.radians(pitch_down_deg)), np.cos(np.radians(pitch_down_deg))
    return pose(np.array([[0, -sin, cos], [-1, 0, 0], [0, -cos, -sin]]), (0, 0, height_m))


@dataclass(frozen=True, eq=False)
class Calibration:
    """The left camera and the sensors around it. `base_link` is x forward, y left, z up."""

    camera: Camera
    baseline_m: float | None = None
    camera_from_lidar: Mapping[str, Array] = field(default_factory=dict)
    base_from_camera: Array = field(default_factory=mounted)

    def merge(self, clouds: Mapping[str, Cloud]) -> Array:
        """Return the finite points of all calibrated clouds, 3 x N, in the camera's axes."""
        parts = [
            transform(self.camera_from_lidar[name], columns(cloud))
            for name, cloud in clouds.items()
            if name in self.camera_from_lidar
        ]
        xyz = np.concatenate(parts, axis=1) if parts else np.empty((3, 0), np.float32)
        finite = np.isfinite(xyz[2])
        return xyz if finite.all() else xyz[:, finite]
