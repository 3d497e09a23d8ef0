"""The drops and flakes that a camera resolves. Smaller and farther ones are part of the veil."""

from dataclasses import dataclass, replace

import numpy as np

from mufora.frames import Array, Lens
from mufora.frames.resizing import in_stripes
from mufora.weather.medium import Particles
from mufora.weather.pixels import sweep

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
        middle = lens.rays(*np.array(lens.size)[:, None] / 2)[:2].astype(np.float32)
        parts = []
        for kind in kinds:
            z, diameter_mm = kind.draw(
                depths_m, span.prod() * depths_m**2 * step_m, smallest_mm, rng
            )
            z, diameter_mm = z.astype(np.float32), diameter_mm.astype(np.float32)
            xy = (middle + (rng.random((2, len(z)), np.float32) - 0.5) * span.astype("f4")) * z
            flutter = rng.standard_normal((3, len(z)), np.float32) * (0.35 if kind.frozen else 0.04)
            fall_m = kind.fall_speed_ms(diameter_mm) * EXPOSURE_S
            path_m = (down.astype(np.float32)[:, None] + flutter) * fall_m
            parts.append((np.vstack([xy, z]), diameter_mm / 1000, path_m))
        xyz, diameter_m, path_m = (np.concatenate(p, axis=-1) for p in zip(*parts, strict=True))
        return cls(xyz, diameter_m, path_m, 1.3 if any(kind.frozen for kind in kinds) else 1.1)

    def seen_from(self, right_m: float) -> "Falling":
        return replace(self, xyz=self.xyz - np.array([[right_m], [0], [0]], np.float32))

    def cover(self, lens: Lens, depth_m: Array) -> Array:
        """Return the share of each pixel and of the exposure that particles hide."""
        (u, v), (u1, v1) = lens.project(self.xyz), lens.project(self.xyz + self.path_m)
        du, dv, z = u1 - u, v1 - v, self.xyz[2]
        width = lens.fx * self.diameter_m / z
        # Each particle spreads its disc's area evenly over samples of the region that it sweeps.
        counts = np.ceil((np.sqrt(du**2 + dv**2) + width) * (5 * width - 4).clip(1)).astype(int)
        rank = np.arange(counts.max(initial=0))
        angle = 2 * np.pi * 0.618034 * rank  # The golden angle fills a disc without a pattern.
        radius = np.sqrt((rank * 0.754878 + 0.3) % 1) / 2
        disc = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]).astype("f4")
        streaks = np.array([u, v, du, dv, width, z], np.float32)
        reach = np.minimum(v, v1) - width - 1, np.maximum(v, v1) + width + 1
        spans, cover = np.array([*reach, counts], np.int32), np.zeros(depth_m.shape, np.float32)
        depth_m = np.require(depth_m, np.float32, ["C", "W"])
        in_stripes(
            lambda rows: sweep(streaks, spans, disc, rows.start, depth_m[rows], cover[rows]),
            (depth_m.shape[1], len(depth_m)),
        )
        return cover
