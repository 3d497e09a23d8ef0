"""Between sRGB pixels and linear light, in which radiance adds. For NumPy and torch alike."""

from functools import cache
from typing import Any

import cv2
import numpy as np

from mufora.frames import Array, Image

_STEPS = 2**14  # Fine enough that every pixel value survives the round trip.
_NOISE_SAMPLES = 2**22


def _to_linear(srgb: Array) -> Array:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


LINEAR = _to_linear(np.arange(256) / 255).astype(np.float32)
"""Linear light for each pixel value."""
_fine = np.linspace(0, 255, 2**16)
_LEVELS = np.interp(np.arange(_STEPS) / (_STEPS - 1), _to_linear(_fine / 255), _fine)


class Arrays:
    """The few operations in which NumPy on the CPU and torch on a GPU differ."""

    def __init__(self, device: str = "cpu") -> None:
        self.device = device
        self.on_gpu = device != "cpu"
        self.xp: Any = np
        if self.on_gpu:
            import torch

            self.xp = torch
        self._linear, self._levels = self.put(LINEAR), self.put(_LEVELS.astype(np.float32))
        self._noise = self.put(np.random.default_rng(0).standard_normal(_NOISE_SAMPLES, np.float32))

    def put(self, array: Array) -> Any:
        return self.xp.tensor(array, device=self.device) if self.on_gpu else array

    def decode(self, image: Image) -> Any:
        """Return linear light as 3 x rows x columns, where per-pixel factors broadcast fastest."""
        planes = np.ascontiguousarray(image.transpose(2, 0, 1))
        if self.on_gpu:
            return self._linear[self.put(planes).long()]
        return cv2.LUT(planes.reshape(-1, planes.shape[2]), LINEAR).reshape(planes.shape)

    def noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        """Return unit normal noise, cut from a bank since drawing it would take most of a frame."""
        size = int(np.prod(shape))
        if size > _NOISE_SAMPLES // 2:
            return self.put(rng.standard_normal(shape, np.float32))
        start = int(rng.integers(_NOISE_SAMPLES - size))
        return self._noise[start : start + size].reshape(shape)

    def encode(self, light: Any, noise_levels: Any = 0.0) -> Image:
        steps = (light * (_STEPS - 1) + 0.5).clip(0, _STEPS - 1)
        levels = self._levels.take(steps.long() if self.on_gpu else steps.astype(np.intp))
        levels += noise_levels
        levels = (levels + 0.5).clip(0, 255)
        planes = levels.byte().cpu().numpy() if self.on_gpu else levels.astype(np.uint8)
        return np.asarray(cv2.merge(list(planes)))


@cache
def arrays(device: str = "cpu") -> Arrays:
    return Arrays(device)
