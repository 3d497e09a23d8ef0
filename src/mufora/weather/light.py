"""Between pixels and linear light, in which radiance adds. For NumPy and torch alike."""

from functools import cache, lru_cache
from typing import Any

import cv2
import numpy as np

from mufora.frames import Array, Image

_SRGB_GAMMA = 2.2
_STEPS = 2**14  # Fine enough that every pixel value survives the round trip.
_NOISE_SAMPLES = 2**22


def _to_linear(srgb: Array) -> Array:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


@lru_cache(maxsize=16)
def linear_levels(gamma: float) -> Array:
    """Return the linear light of each pixel value. Other curves are powers of sRGB's."""
    return np.asarray(_to_linear(np.arange(256) / 255) ** (gamma / _SRGB_GAMMA), np.float32)


@lru_cache(maxsize=16)
def _pixel_levels(gamma: float) -> Array:
    """Return the pixel value at even steps of the light's root, which are fine in the dark."""
    fine = np.linspace(0, 255, 2**16)
    root = _to_linear(fine / 255) ** (gamma / _SRGB_GAMMA / 2)
    return np.interp(np.arange(_STEPS) / (_STEPS - 1), root, fine).astype(np.float32)


class Arrays:
    """The few operations in which NumPy on the CPU and torch on a GPU differ."""

    def __init__(self, device: str = "cpu") -> None:
        self.device = device
        self.on_gpu = device != "cpu"
        self.xp: Any = np
        if self.on_gpu:
            import torch

            self.xp = torch
        self._noise = self.put(np.random.default_rng(0).standard_normal(_NOISE_SAMPLES, np.float32))

    def put(self, array: Array) -> Any:
        return self.xp.tensor(array, device=self.device) if self.on_gpu else array

    def enlarged(self, coarse: Array, size: tuple[int, int]) -> Any:
        """Return planes of this size from rows x columns x planes. One value a plane stays so."""
        if coarse.ndim == 1:
            return self.put(coarse.astype(np.float32))[:, None, None]
        planes = np.ascontiguousarray(coarse.transpose(2, 0, 1), np.float32)
        if self.on_gpu:
            resize = self.xp.nn.functional.interpolate
            return resize(self.put(planes)[None], size[::-1], mode="bilinear")[0]
        large = np.empty((len(planes), size[1], size[0]), np.float32)
        for plane, target in zip(planes, large, strict=True):
            cv2.resize(plane, size, target)
        return large

    def decode(self, image: Image, gamma: float) -> Any:
        """Return linear light as 3 x rows x columns, where per-pixel factors broadcast fastest."""
        planes = np.ascontiguousarray(image.transpose(2, 0, 1))
        if self.on_gpu:
            return self.put(linear_levels(gamma))[self.put(planes).long()]
        rows = planes.reshape(-1, planes.shape[2])
        return cv2.LUT(rows, linear_levels(gamma)).reshape(planes.shape)

    def noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        """Return unit normal noise, cut from a bank since drawing it would take most of a frame."""
        size = int(np.prod(shape))
        if size > _NOISE_SAMPLES // 2:
            return self.put(rng.standard_normal(shape, np.float32))
        start = int(rng.integers(_NOISE_SAMPLES - size))
        return self._noise[start : start + size].reshape(shape)

    def encode(self, light: Any, gamma: float, noise_levels: Any = 0.0) -> Image:
        steps = self.xp.sqrt(light.clip(0, 1)) * (_STEPS - 1) + 0.5
        table = self.put(_pixel_levels(gamma))
        levels = table.take(steps.long() if self.on_gpu else steps.astype(np.intp))
        levels += noise_levels
        levels = (levels + 0.5).clip(0, 255)
        planes = levels.byte().cpu().numpy() if self.on_gpu else levels.astype(np.uint8)
        return np.asarray(cv2.merge(list(planes)))


@cache
def arrays(device: str = "cpu") -> Arrays:
    return Arrays(device)
