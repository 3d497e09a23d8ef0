"""What is in the air, and how strongly it dims light."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mufora.frames import Array, Conditions
from mufora.frames.conditions import OPTICAL_DEPTH_AT_VISIBILITY, rain_extinction_per_m

MIN_VISIBILITY_M = 5.0
_WETTING_MMH = 1.0


@dataclass(frozen=True)
class Particles:
    """An exponential size distribution: `intercept * exp(-slope * D)` per m3 and mm."""

    intercept: float
    slope_per_mm: float
    extinction_per_m: float
    frozen: bool

    @classmethod
    def rain(cls, mmh: float) -> "Particles":
        """Marshall and Palmer's drops."""
        return cls(8000, 4.1 * mmh**-0.21, rain_extinction_per_m(mmh), frozen=False)

    @classmethod
    def snow(cls, mmh: float) -> "Particles":
        """Gunn and Marshall's flakes, for a rate given as melted water."""
        # Stoelinga and Warner's extinction, from the mass in the air at a fall speed of 1 m/s.
        extinction_per_m = 10.36e-3 * (mmh / 3.6) ** 0.7776
        return cls(7600 * mmh**-0.87, 2.55 * mmh**-0.48, extinction_per_m, frozen=True)

    def per_m3(self, above_mm: Array) -> Array:
        return np.asarray(
            self.intercept / self.slope_per_mm * np.exp(-self.slope_per_mm * above_mm)
        )

    def draw(
        self, ranges_m: Array, m3_per_step: Array, smallest_mm: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Draw the range and diameter of the particles that are large enough to matter.

        `ranges_m` are the middles of equal steps through a sensor's field of view.
        """
        counts = rng.poisson(self.per_m3(smallest_mm) * m3_per_step)
        step = np.repeat(np.arange(len(counts)), counts)
        range_m = ranges_m[step] + (rng.random(len(step)) - 0.5) * (ranges_m[1] - ranges_m[0])
        # Above any size, the distribution is the same exponential again.
        return range_m, smallest_mm[step] + rng.exponential(1 / self.slope_per_mm, len(step))

    def fall_speed_ms(self, diameter_mm: Array) -> Array:
        if self.frozen:
            return np.asarray((0.8 * diameter_mm**0.16).clip(0.2, 2))
        return np.asarray((9.65 - 10.3 * np.exp(-0.6 * diameter_mm)).clip(0))


@dataclass(frozen=True)
class Medium:
    visibility_m: float | None = None
    """Of the fog alone."""
    rain_mmh: float = 0.0
    snow_mmh: float = 0.0
    patchiness: float = 0.0
    """The spread of the fog's density across the view, as a share of its mean."""
    leaves_per_m3: float = 0.0

    @property
    def fog_per_m(self) -> float:
        return OPTICAL_DEPTH_AT_VISIBILITY / self.visibility_m if self.visibility_m else 0.0

    @property
    def particles(self) -> list[Particles]:
        rates = ((Particles.rain, self.rain_mmh), (Particles.snow, self.snow_mmh))
        return [kind(mmh) for kind, mmh in rates if mmh > 0]

    @property
    def extinction_per_m(self) -> float:
        return self.fog_per_m + sum(kind.extinction_per_m for kind in self.particles)

    @property
    def wetness(self) -> float:
        """Of the road, from 0 to 1."""
        return -math.expm1(-(self.rain_mmh + self.snow_mmh) / _WETTING_MMH)

    def added_to(self, before: Conditions) -> Conditions:
        if self.leaves_per_m3:
            before = replace(before, synthetic=True, added_leaves_per_m3=self.leaves_per_m3)
        if not self.extinction_per_m:
            return before
        return before.with_added(self.visibility_m, self.rain_mmh, self.snow_mmh)
