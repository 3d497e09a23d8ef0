"""Between pixels and linear light, in which radiance adds. For NumPy and torch alike."""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from mufora.frames import Array, Image

_SRGB_GAMMA = 2.2
_STEPS = 2**14  # Fine enough that every pixel value survives the round trip.
_NOISE_SAMPLES = 2**20


def _to_linear(srgb: Array) -> Array:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


@lru_cache(maxsize=16)
def linear_levels(gamma: float) -> Array:
    """Return the linear light of each pixel value. Other curves are powers of sRGB's."""
    return np.asarray(_to_linear(np.arange(256) / 255) ** (gamma / _SRGB_GAMMA), np.float32)


@lru_cache(maxsize=16)
def pixel_levels(gamma: float) -> Array:
    """Return the pixel value at even steps of the light's root, which are fine in the dark."""
    fine = np.linspace(0, 255, 2**16)
    root = _to_linear(fine / 255) ** (gamma / _SRGB_GAMMA / 2)
    return np.interp(np.arange(_STEPS) / (_STEPS - 1), root, fine).astype(np.float32)


@lru_cache(maxsize=2)
def _noise_bank(samples: int) -> Array:
    return np.random.default_rng(0).standard_normal(samples, np.float32)


def noise_rows(size: tuple[int, int], rng: np.random.Generator) -> tuple[Array, Array]:
    """Return a bank of unit normal noise, and where each row's three colours start in it.

    Drawing it anew would take longer than all the rest of a frame's weather.
    """
    bank = _noise_bank(max(_NOISE_SAMPLES, 2 * size[0]))
    return bank, rng.integers(len(bank) - size[0], size=(size[1], 3))


class Arrays:
    """The few operations in which NumPy and torch differ. Without a device, it is NumPy."""

    def __init__(self, device: str | None = None) -> None:
        self.device = device
        self.xp: Any = np
        if self.device:
            import torch

            self.xp = torch

    def put(self, array: Array) -> Any:
        return self.xp.tensor(array, device=self.device) if self.device else array

    def enlarged(self, planes: Array, size: tuple[int, int]) -> Any:
        if self.device:
            resize = self.xp.nn.functional.interpolate
            return resize(self.put(planes)[None], size[::-1], mode="bilinear")[0]
        large = np.empty((len(planes), size[1], size[0]), np.float32)
        for plane, target in zip(planes, large, strict=True):
            cv2.resize(plane, size, target)
        return large

    def decode(self, image: Image, gamma: float) -> Any:
        """Return linear light as 3 x rows x columns, where per-pixel factors broadcast fastest."""
        planes = np.ascontiguousarray(image.transpose(2, 0, 1))
        if self.device:
            return self.put(linear_levels(gamma))[self.put(planes).long()]
        rows = planes.reshape(-1, planes.shape[2])
        return cv2.LUT(rows, linear_levels(gamma)).reshape(planes.shape)

    def noise(self, size: tuple[int, int], rng: np.random.Generator) -> Any:
        """Return three planes of unit normal noise."""
        bank, starts = noise_rows(size, rng)
        if self.device:
            return self.put(bank).unfold(0, size[0], 1)[self.put(starts.T)]
        return np.lib.stride_tricks.sliding_window_view(bank, size[0])[starts.T]

    def encode(self, light: Any, gamma: float, noise_levels: Any = 0.0) -> Image:
        steps = self.xp.sqrt(light.clip(0, 1)) * (_STEPS - 1) + 0.5
        table = self.put(pixel_levels(gamma))
        levels = table.take(steps.long() if self.device else steps.astype(np.intp))
        levels += noise_levels
        levels = (levels + 0.5).clip(0, 255)
        planes = levels.byte().cpu().numpy() if self.device else levels.astype(np.uint8)
        return np.asarray(cv2.merge(list(planes)))
