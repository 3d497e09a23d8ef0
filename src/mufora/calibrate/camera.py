"""Holds the camera's model against a real foggy image."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from mufora.calibrate.pairs import Pair, thinner
from mufora.frames import Array, Image, View
from mufora.weather.camera import lidar_reach_m
from mufora.weather.image_facts import assumed_lens, noise_levels
from mufora.weather.light import Arrays, linear_levels
from mufora.weather.scene_light import SceneLight
from mufora.weather.sensor_model import CameraModel, load_sensor_model
from mufora.weather.veil import Veil

FITTED = ("gamma", "exposure", "veil_removed", "skylight", "glow", "glow_deg", "headlights")
MOST_ERROR_LEVELS = 10.0
_WIDTH, _BLOCK = 160, 8
_GREY_OFF, _CONTRAST_OFF, _FLAT_LEVELS = 20.0, 0.5, 0.3


@dataclass(frozen=True, eq=False)
class ImageSample:
    pair: Pair
    camera: str

    @property
    def level(self) -> int:
        return self.pair.level

    @cached_property
    def _clear(self) -> View:
        view = self.pair.clear.views[self.camera]
        assert view.depth_m is not None
        image = _small(view.image)
        (height, width), lens = image.shape[:2], assumed_lens(view)
        depth_m = np.exp(
            cv2.resize(np.log(view.depth_m), (width, height), interpolation=cv2.INTER_AREA)
        )
        lens = lens.scaled(width / lens.width, height / lens.height)
        return replace(view, pixels=image, lens=lens, depth_m=depth_m)

    @cached_property
    def _reach_m(self) -> float:
        return lidar_reach_m(self.pair.clear)

    @cached_property
    def _real(self) -> Array:
        return _small(self.pair.real.views[self.camera].image.mean(axis=2, dtype=np.float32))

    @cached_property
    def _real_blocks(self) -> tuple[Array, Array]:
        return _blocks(self._real)

    @property
    def by_day(self) -> bool:
        scene = SceneLight(
            self._clear, load_sensor_model().camera, 0, self.pair.clear.conditions.lighting
        )
        return scene.daylight > 0.5

    @property
    def noise_levels(self) -> float:
        return noise_levels(self.pair.real.views[self.camera].image)

    def _grey(self, model: CameraModel, visibility_factor: float = 1) -> Array:
        """Not rounded, so that the smallest change of the model shows."""
        scene = SceneLight(self._clear, model, self._reach_m, self.pair.clear.conditions.lighting)
        veil = Veil.over(scene, scene, thinner(self.pair.medium, visibility_factor))
        levels = np.interp(veil.exposed(Arrays())[0], linear_levels(model.gamma), np.arange(256))
        return np.asarray(levels.mean(axis=0), np.float32)

    def residuals(self, model: CameraModel, visibility_factor: float = 1) -> Array:
        (grey, contrast), real = _blocks(self._grey(model, visibility_factor)), self._real_blocks
        both = np.append((grey - real[0]) / _GREY_OFF, (contrast - real[1]) / _CONTRAST_OFF)
        # A part of the scene whose light has changed must not decide.
        return np.asarray(np.arcsinh(both) / len(both) ** 0.5)

    def error(self, model: CameraModel) -> float:
        """In grey levels."""
        return float(np.abs(self._grey(model) - self._real).mean())


def image_samples(pairs: list[Pair]) -> Iterator[ImageSample]:
    for pair in pairs:
        for name in pair.real.scored if pair.medium.visibility_m else ():
            views = [frame.views.get(name) for frame in (pair.clear, pair.real)]
            if views[0] and views[1] and views[0].size == views[1].size:
                yield ImageSample(pair, name)


def _small(image: Image) -> Image:
    scale = min(_WIDTH / max(image.shape[:2]), 1)
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _blocks(grey: Array) -> tuple[Array, Array]:
    """Return each block's mean grey, and the logarithm of its contrast."""
    detail = np.abs(grey - cv2.GaussianBlur(grey, (0, 0), 1.5))
    size = max(grey.shape[1] // _BLOCK, 1), max(len(grey) // _BLOCK, 1)
    means = (cv2.resize(a, size, interpolation=cv2.INTER_AREA).ravel() for a in (grey, detail))
    return next(means), np.log(next(means) + _FLAT_LEVELS)
