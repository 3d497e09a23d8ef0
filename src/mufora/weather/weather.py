"""One weather, as every effect gets it."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mufora.weather.look import Look
from mufora.weather.medium import Medium


@dataclass(frozen=True)
class Weather:
    medium_at: Callable[[int], Medium]
    """What is in the air at a stamp."""
    seed: int = 0
    device: str = "cpu"
    look: Look | None = None
    """If it is known, and need not be estimated from each image."""

    @classmethod
    def steady(cls, medium: Medium, seed: int = 0, look: Look | None = None) -> "Weather":
        return cls(lambda stamp_ns: medium, seed, look=look)

    def rng(self, sequence: str, sensor: str, stamp_ns: int) -> np.random.Generator:
        """A message gets the same weather in whichever frame, process and order it is read."""
        key = zlib.crc32(f"{sequence}/{stamp_ns}/{sensor}".encode())
        return np.random.default_rng([self.seed, key])
