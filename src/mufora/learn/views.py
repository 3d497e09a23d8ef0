"""Posed frames as rays with colours and LiDAR depths."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from mufora.depth.completion import complete_depth
from mufora.errors import InputError
from mufora.frames import Array, Frame, Image, Lens
from mufora.frames.arrays import lengths, transform
from mufora.frames.lens import range_per_depth
from mufora.learn.field import Rays
from mufora.restore.outliers import without_fog_echoes
from mufora.weather.image_facts import haziest_colour
from mufora.weather.light import linear_levels

FARTHEST_M = 100.0
_VEIL_LEVELS = 2


@dataclass(frozen=True, eq=False)
class PosedView:
    frame: Frame
    camera: str
    lens: Lens
    world_from_camera: Array
    held_out: bool = False
    clear: bool = False

    @classmethod
    def of(cls, frame: Frame, moves: bool) -> "PosedView | None":
        """Return the first scored camera's view, if it has a lens, a pose and a placed cloud."""
        camera = next(iter(frame.scored), "")
        view, world_from_base = (
            frame.views.get(camera),
            frame.world_from_base if moves else np.eye(4),
        )
        if view is None or view.lens is None or view.base_from_camera is None:
            return None
        if world_from_base is None or all(s.base_from_cloud is None for s in frame.scans.values()):
            return None
        return cls(frame, camera, view.lens, world_from_base @ view.base_from_camera)

    @property
    def image(self) -> Image:
        return self.frame.views[self.camera].image

    def points(self) -> Array:
        """Return the scan without the fog's echoes, in the camera's axes."""
        frame = self.frame if self.clear else without_fog_echoes(self.frame)
        xyz = frame.points(self.camera)
        return xyz[:, lengths(xyz) < FARTHEST_M]

    def rays(self, world: Array, device: str) -> Rays:
        """Guided by the `world` points alone, so that a held-out view's image plays no part."""
        lens = self.lens
        black = np.zeros((lens.height, lens.width, 3), np.uint8)
        depth_m = complete_depth(
            black, lens, transform(np.linalg.inv(self.world_from_camera), world)
        )
        if depth_m is None:
            raise InputError(
                f"{self.frame.sequence}: no LiDAR point is in view of frame {self.frame.name}; "
                "check the calibration"
            )
        v, u = np.indices(depth_m.shape).reshape(2, -1).astype(float)
        direction = self.world_from_camera[:3, :3] @ lens.rays(u, v) / range_per_depth(lens).ravel()
        origin = np.broadcast_to(self.world_from_camera[:3, 3], direction.T.shape)
        guide_m = (depth_m * range_per_depth(lens)).ravel()
        return Rays(
            *(
                torch.tensor(a, dtype=torch.float32, device=device)
                for a in (origin, direction.T, guide_m)
            )
        )

    def shows_scene(self, device: str) -> torch.Tensor:
        """Return for each pixel whether it differs from the thickest veil in the image."""
        smooth = cv2.blur(self.image, (5, 5))
        apart = np.abs(smooth - haziest_colour(smooth).astype(int)).max(axis=2).ravel()
        return torch.tensor((apart > _VEIL_LEVELS) | self.clear, device=device)

    def targets(self, world: Array, device: str, gamma: float) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each pixel's linear colour, and its range or 0.

        Fog cuts a scan short, so the ranges come from the `world` points of all scans.
        """
        xyz = transform(np.linalg.inv(self.world_from_camera), world)
        seen, pixel = self.lens.pixels(xyz)
        range_m = np.zeros(self.lens.height * self.lens.width, np.float32)
        range_m[pixel] = lengths(xyz)[seen]
        colour = cv2.LUT(self.image, linear_levels(gamma)).reshape(-1, 3)
        return torch.tensor(colour, device=device), torch.tensor(range_m, device=device)
