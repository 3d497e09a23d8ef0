"""The drops and flakes that a camera resolves. Smaller and farther ones are part of the veil."""

from dataclasses import dataclass, replace

import numpy as np

from mufora.frames import Array, Lens
from mufora.weather.medium import Particles

EXPOSURE_S = 0.002
NEAREST_M = 0.25
MIN_WIDTH_PX = 0.3
_FARTHEST_M = 25.0
_MAX_FOCAL_PX = 1000  # Bounds the count for large images, which resolve more drops.
_MARGIN = 1.15  # Beyond the left camera's view, for streaks that enter it and the right camera.


@dataclass(frozen=True)
class Falling:
    """Particles in a camera's axes during one exposure."""

    xyz: Array
    diameter_m: Array
    path_m: Array
    """3 x N: how far each moves."""
    brightness: float
    """Relative to the airlight."""

    @classmethod
    def draw(
        cls, kinds: list[Particles], lens: Lens, down: Array, rng: np.random.Generator
    ) -> "Falling":
        step_m = 0.05
        depths_m = np.arange(NEAREST_M + step_m / 2, _FARTHEST_M, step_m)
        span = _MARGIN * np.array([[lens.width / lens.fx], [lens.height / lens.fy]])
        smallest_mm = 1000 * MIN_WIDTH_PX * depths_m / min(lens.fx, _MAX_FOCAL_PX)
        middle = lens.rays(np.array([lens.width / 2]), np.array([lens.height / 2]))[:2]
        parts = []
        for kind in kinds:
            z, diameter_mm = kind.draw(
                depths_m, span.prod() * depths_m**2 * step_m, smallest_mm, rng
            )
            xy = (middle + (rng.random((2, len(z))) - 0.5) * span) * z
            flutter = rng.normal(0, 0.35 if kind.frozen else 0.04, (3, len(z)))
            path_m = (down[:, None] + flutter) * kind.fall_speed_ms(diameter_mm) * EXPOSURE_S
            parts.append((np.vstack([xy, z]), diameter_mm / 1000, path_m))
        xyz, diameter_m, path_m = (np.concatenate(p, axis=-1) for p in zip(*parts, strict=True))
        return cls(xyz, diameter_m, path_m, 1.3 if any(kind.frozen for kind in kinds) else 1.1)

    def seen_from(self, right_m: float) -> "Falling":
        return replace(self, xyz=self.xyz - np.array([[right_m], [0], [0]]))

    def cover(self, lens: Lens, depth_m: Array) -> Array:
        """Return the share of each pixel and of the exposure that particles hide."""
        xyz = self.xyz.astype(np.float32)
        (u, v), (u1, v1) = lens.project(xyz), lens.project(xyz + self.path_m.astype("f4"))
        du, dv = u1 - u, v1 - v
        width = (lens.fx * self.diameter_m / xyz[2]).astype(np.float32)
        # Each particle spreads its disc's area evenly over samples of the region that it sweeps.
        counts = np.ceil((np.hypot(du, dv) + width) * np.maximum(5 * width - 4, 1)).astype(np.intp)
        owner = np.repeat(np.arange(len(counts)), counts)
        rank = (np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]).astype(np.float32)
        along = (rank + 0.5) / counts[owner].astype(np.float32)
        turns = rank * np.float32(0.618034)  # The golden angle fills a disc without a pattern.
        spiral = rank * np.float32(0.754878) + 0.3
        radius = width[owner] / 2 * np.sqrt(spiral - np.floor(spiral))
        column = np.rint(u[owner] + du[owner] * along + radius * np.cos(2 * np.pi * turns))
        row = np.rint(v[owner] + dv[owner] * along + radius * np.sin(2 * np.pi * turns))
        inside = (column >= 0) & (column < lens.width) & (row >= 0) & (row < lens.height)
        owner = owner[inside]
        pixel = row[inside].astype(np.intp) * lens.width + column[inside].astype(np.intp)
        share = (np.pi / 4 * width**2 / counts)[owner] * (xyz[2][owner] < depth_m.ravel()[pixel])
        hidden = np.bincount(pixel, share, depth_m.size).astype(np.float32)
        return hidden.reshape(depth_m.shape).clip(0, 1)
