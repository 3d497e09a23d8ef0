"""The light that fog scatters, estimated from a clear image at a low resolution."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mufora.frames import Array, Lens, View
from mufora.frames.lens import range_per_depth
from mufora.weather.image_facts import assumed_lens, noise_levels
from mufora.weather.light import linear_levels
from mufora.weather.sensor_model import CameraModel

WIDTH = 160
_SAMPLES = 4
"""Per coarse pixel and axis: enough not to miss a lamp."""
_NIGHT_TO_DAY_LEVELS = (90, 150)
_ROOM_TO_OPEN_M = (30, 60)
_CLIPPED_LEVELS = (200, 250)
_SKY_BEYOND_M = 1000
_WIDE_GLOW, _FOG_TINT, _BRIGHT_SHARE = 4, 0.2, 0.9
_ROAD_HEIGHT_M, _ROAD_TILT = 0.15, 0.012
HEADLIGHTS_M, _LIT_ROAD_M = 5.0, 12.0
"""Headlights weaken with the square of range, so the fog that they light is the nearest."""


def ramp(value: Array | float, ends: tuple[float, float]) -> Array:
    """Rises from 0 to 1 without a step, so that neighbouring frames get nearly the same."""
    share = np.clip((value - ends[0]) / (ends[1] - ends[0]), 0, 1)
    return np.asarray(share * share * (3 - 2 * share))


def blurred(picture: Array, sigma: float) -> Array:
    """A Gaussian that costs little at any width."""
    step = max(int(sigma / 2), 1)
    size = -(-picture.shape[1] // step), -(-picture.shape[0] // step)
    small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), sigma / step, borderType=cv2.BORDER_REFLECT)
    return np.asarray(cv2.resize(small, picture.shape[1::-1], interpolation=cv2.INTER_LINEAR))


@dataclass(frozen=True, eq=False)
class SceneLight:
    view: View
    model: CameraModel
    reach_m: float = 0.0
    """How far the vehicle's other sensors see."""
    lighting: str | None = None

    @cached_property
    def lens(self) -> Lens:
        lens = assumed_lens(self.view)
        scale = min(WIDTH / max(lens.size), 1)
        width, height = (max(round(side * scale), 1) for side in lens.size)
        return lens.scaled(width / lens.width, height / lens.height)

    @cached_property
    def noise_levels(self) -> float:
        stated = self.model.noise_levels
        return noise_levels(self.view.image) if stated is None else stated

    @cached_property
    def _pixels(self) -> Array:
        size = _SAMPLES * self.lens.width, _SAMPLES * self.lens.height
        if self.view.size[0] <= size[0]:
            return self.view.image
        return cv2.resize(self.view.image, size, interpolation=cv2.INTER_NEAREST_EXACT)

    def _coarse(self, table: Array) -> Array:
        light = cv2.LUT(self._pixels, table.astype(np.float32))
        return cv2.resize(light, self.lens.size, interpolation=cv2.INTER_AREA)

    @cached_property
    def light(self) -> Array:
        """Rows x columns x BGR."""
        return self._coarse(linear_levels(self.model.gamma))

    @cached_property
    def depth_m(self) -> Array:
        assert self.view.depth_m is not None
        return cv2.resize(self.view.depth_m, self.lens.size, interpolation=cv2.INTER_NEAREST_EXACT)

    @cached_property
    def range_m(self) -> Array:
        return self.depth_m * range_per_depth(self.lens)

    @cached_property
    def daylight(self) -> float:
        if self.lighting:
            return float(self.lighting == "light")
        grey = cv2.cvtColor(self._pixels[::2, ::2], cv2.COLOR_BGR2GRAY)
        shares = np.cumsum(np.bincount(grey.ravel(), minlength=256)) / grey.size
        return float(ramp(np.interp(0.93, shares, np.arange(256)), _NIGHT_TO_DAY_LEVELS))

    @cached_property
    def skylit(self) -> float:
        """How far the sky lights the fog: by day, unless walls close the scene in."""
        farthest_m = max(self.reach_m, float(np.quantile(self.depth_m[::2, ::2], 0.995)))
        return self.daylight * float(ramp(farthest_m, _ROOM_TO_OPEN_M))

    @cached_property
    def rise(self) -> Array:
        """Each ray's upward part, per metre of depth."""
        v, u = np.mgrid[: self.lens.height, : self.lens.width].astype(np.float32)
        return np.asarray(np.tensordot(self.view.up, self.lens.rays(u, v), 1), np.float32)

    @cached_property
    def road(self) -> Array:
        """Which pixels lie on the level plane that most of the lower view shares."""
        height_m = self.rise * self.depth_m
        below = height_m[(height_m < -0.3) & (height_m > -5) & (self.depth_m < 40)]
        if below.size < 0.02 * height_m.size:
            return np.zeros(height_m.shape, bool)
        counts, edges = np.histogram(below, 47, (-5, -0.3))
        level_m = edges[np.convolve(counts, np.ones(3), "same").argmax()] + 0.05
        near_it = np.abs(height_m - level_m) < _ROAD_HEIGHT_M + _ROAD_TILT * self.depth_m
        # An upright face keeps its depth from row to row, where the road's changes.
        slope, expected = (
            np.abs(cv2.Sobel(values, -1, 0, 1, ksize=7))
            for values in (1 / self.depth_m, self.rise / np.float32(level_m))
        )
        flat = (near_it & (self.rise < 0) & (slope > 0.3 * expected)).astype(np.uint8)
        # Between a LiDAR's rings, the depth comes in steps.
        whole = cv2.morphologyEx(flat, cv2.MORPH_CLOSE, np.ones((9, 1), np.uint8))
        return np.asarray(whole > 0)

    @cached_property
    def sky_airlight(self) -> Array:
        """Under fog, a surface gives back its albedo's share of the fog's own light."""
        planes, is_ground = self.light.reshape(-1, 3).T, self.depth_m.ravel() < _SKY_BEYOND_M
        ground = planes.compress(is_ground | ~is_ground.any(), axis=1)
        colour, grey = ground.mean(axis=1) + 1e-6, ground.mean(axis=0)
        # No surface is whiter than white, so a shady scene's few sunlit ones set a least level.
        brightest = grey[grey >= np.quantile(grey, _BRIGHT_SHARE)].mean()
        level = max(self.model.skylight * colour.mean(), brightest)
        # Droplets scatter all colours alike, so fog is greyer than the scene.
        return np.asarray(level * (1 - _FOG_TINT + _FOG_TINT * colour / colour.mean()))

    @cached_property
    def _glow(self) -> Array:
        """Droplets scatter mostly forwards, so each lamp and lit surface glows in the fog."""
        model = self.model
        is_lamp = (1 - self.daylight) * ramp(np.arange(256), _CLIPPED_LEVELS)
        boost = 1 + (model.highlights - 1) * is_lamp
        lamps = self._coarse(linear_levels(model.gamma) * boost)
        sigma = self.lens.fx * np.radians(model.glow_deg)
        return np.asarray(
            model.glow / 2 * (blurred(lamps, sigma) + blurred(lamps, _WIDE_GLOW * sigma))
        )

    @cached_property
    def airlight(self) -> Array:
        """Rows x columns x BGR, or only BGR where it is even."""
        if self.skylit == 1:
            return self.sky_airlight
        return np.asarray(self.skylit * self.sky_airlight + (1 - self.skylit) * self._glow, "f4")

    @cached_property
    def headlights(self) -> Array:
        """The light of the fog in the vehicle's own beams, which veils all that lies behind it."""
        near = self.road & (self.depth_m < _LIT_ROAD_M)
        if self.daylight == 1 or not near.any():
            return np.zeros(3, np.float32)
        return np.asarray(
            (1 - self.daylight) * self.model.headlights * self.light[near].mean(axis=0), "f4"
        )
