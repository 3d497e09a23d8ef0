"""Posed frames as rays with colours and LiDAR depths."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from mufora.depth.completion import complete_depth
from mufora.errors import InputError
from mufora.frames import Array, Camera, Frame
from mufora.frames.arrays import lengths, transform
from mufora.frames.calibration import range_per_depth
from mufora.fuse.floor import fit_floor
from mufora.learn.field import Rays
from mufora.restore.outliers import filter_cloud
from mufora.weather.camera import haziest_colour
from mufora.weather.light import LINEAR

FARTHEST_M = 100.0
FOG_ECHOES_WITHIN_M = 9.0
_VEIL_LEVELS = 2


@dataclass(frozen=True, eq=False)
class View:
    frame: Frame
    world_from_camera: Array
    held_out: bool = False
    clear: bool = False
    moving: bool = False

    @property
    def camera(self) -> Camera:
        assert self.frame.calibration
        return self.frame.calibration.camera

    def points(self) -> Array:
        """Return the scan without the fog's echoes, in the camera's axes."""
        assert self.frame.calibration
        xyz = self.frame.calibration.merge(
            {name: filter_cloud(c) for name, c in self.frame.clouds.items()}
        )
        range_m, floor = (
            lengths(xyz),
            fit_floor(xyz, self.frame.calibration.base_from_camera[2, :3]),
        )
        trusted = range_m < FARTHEST_M
        if self.moving and floor:  # What stands there was, or will be, scanned from farther away.
            trusted &= (range_m > FOG_ECHOES_WITHIN_M) | (np.abs(floor.height_m(xyz)) < 0.05)
        return xyz[:, trusted]

    def rays(self, world: Array, device: str) -> Rays:
        """Guided by the `world` points alone, so that a held-out view's image plays no part."""
        camera = self.camera
        black = np.zeros((camera.height, camera.width, 3), np.uint8)
        depth_m = complete_depth(
            black, camera, transform(np.linalg.inv(self.world_from_camera), world)
        )
        if depth_m is None:
            raise InputError(
                f"{self.frame.sequence}: no LiDAR point is in view of frame {self.frame.name}; "
                "check the calibration"
            )
        v, u = np.indices(depth_m.shape).reshape(2, -1).astype(float)
        direction = (
            self.world_from_camera[:3, :3] @ camera.rays(u, v) / range_per_depth(camera).ravel()
        )
        origin = np.broadcast_to(self.world_from_camera[:3, 3], direction.T.shape)
        guide_m = (depth_m * range_per_depth(camera)).ravel()
        return Rays(
            *(
                torch.tensor(a, dtype=torch.float32, device=device)
                for a in (origin, direction.T, guide_m)
            )
        )

    def shows_scene(self, device: str) -> torch.Tensor:
        """Return for each pixel whether it differs from the thickest veil in the image."""
        assert self.frame.left is not None
        smooth = cv2.blur(self.frame.left, (5, 5))
        apart = np.abs(smooth - haziest_colour(smooth).astype(int)).max(axis=2).ravel()
        return torch.tensor((apart > _VEIL_LEVELS) | self.clear, device=device)

    def targets(self, device: str) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each pixel's linear colour, and its LiDAR range or 0."""
        assert self.frame.left is not None
        xyz = self.points()
        seen, pixel = self.camera.pixels(xyz)
        range_m = np.zeros(self.camera.height * self.camera.width, np.float32)
        range_m[pixel] = lengths(xyz)[seen]
        colour = cv2.LUT(self.frame.left, LINEAR).reshape(-1, 3)
        return torch.tensor(colour, device=device), torch.tensor(range_m, device=device)
