"""One weather, as every effect gets it."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mufora.frames import Array
from mufora.weather.medium import Medium
from mufora.weather.sensor_model import SensorModel, load_sensor_model


@dataclass(frozen=True)
class Weather:
    medium_at: Callable[[int], Medium]
    """What is in the air at a stamp."""
    seed: int = 0
    device: str = "cpu"
    sensors: SensorModel = field(default_factory=load_sensor_model)
    airlight: Array | None = None
    """Linear BGR, where a source renders its own light and road, so that none is estimated."""
    lens_drops: float = 0.0
    """The share of each lens that rain or snow covers."""
    in_clouds: bool = True
    """False where nothing reads them."""

    @classmethod
    def steady(cls, medium: Medium, **others: Any) -> "Weather":
        return cls(lambda stamp_ns: medium, **others)

    def rng(self, sequence: str, sensor: str, stamp_ns: int) -> np.random.Generator:
        """A message gets the same weather in whichever frame, process and order it is read."""
        key = zlib.crc32(f"{sequence}/{stamp_ns}/{sensor}".encode())
        return np.random.default_rng([self.seed, key])
