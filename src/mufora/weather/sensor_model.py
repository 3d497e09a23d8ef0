"""How a camera and a LiDAR take weather: a few numbers, from a YAML file."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import pydantic

from mufora.errors import InputError
from mufora.files import CONFIG, read_yaml
from mufora.schema import Schema

DEFAULT = "default"


def _within(low: float, high: float) -> Any:
    return pydantic.Field(ge=low, le=high)


class _Part(Schema):
    calibrated: bool = False
    """Whether it was fitted to recordings of the user's own sensor in fog."""
    visibility_error: tuple[Annotated[float, _within(0.05, 1)], Annotated[float, _within(1, 20)]]
    """A real sensor may see in a visibility V what this one sees in these multiples of V."""

    @classmethod
    def limits(cls, name: str) -> tuple[float, float]:
        least, most = cls.model_fields[name].metadata
        return least.ge, most.le


class CameraModel(_Part):
    gamma: float = _within(0.8, 4)
    """Of the response curve: 2.2 is sRGB, and 1 nearly linear."""
    exposure: float = _within(0, 1)
    """How fully it re-exposes to the clear frame's mean light."""
    veil_removed: float = _within(0, 0.9)
    """The share of the veil on the darkest parts that its black level takes away."""
    skylight: float = _within(1, 20)
    """Daylit fog over the scene's mean light, which is one over the scene's albedo."""
    glow: float = _within(0.2, 10)
    """Without daylight, the fog's light over that of the scene around it."""
    glow_deg: float = _within(0.3, 20)
    highlights: float = _within(1, 50)
    """At night, how much brighter a clipped lamp is than its pixels say."""
    headlights: float = _within(0, 10)
    """At night, the fog just ahead over the road that it lies on."""
    noise_levels: float | None = pydantic.Field(None, ge=0, le=30)
    """By default it is estimated from each image."""


class LidarModel(_Part):
    reach_m: float = _within(10, 2000)
    """For a white target in clear air."""
    fog_reach: float = _within(0.05, 2)
    """The range at which a typical upright surface loses half its points, over the visibility."""
    spread: float = _within(0.1, 3)
    """Of the echoes' natural logarithm, between beams."""
    road: float = _within(0.005, 5)
    """The road's reflectivity over a typical surface's, before its angle."""
    wet_road: float = _within(0.001, 1)
    """The share of the road's echo that is left when it is wet."""
    fog_clutter: float = _within(0, 1)
    """The share of beams without another echo that report dense fog."""
    rain_clutter: float = _within(0, 0.1)
    """Echoes per beam and mm/h, as is `snow_clutter`."""
    snow_clutter: float = _within(0, 1)


class SensorModel(Schema):
    camera: CameraModel
    lidar: LidarModel
    fit: dict[str, Any] = pydantic.Field(default_factory=dict)
    """What `mufora calibrate` had, and its errors."""


def load_sensor_model(name: str = DEFAULT) -> SensorModel:
    """A file has the keys that differ from the default."""
    built_in = _built_in()
    path = built_in.get((name or DEFAULT).lower(), Path(name))
    if not path.is_file():
        raise InputError(
            f"--sensor-model {name}: unknown; give {', '.join(built_in)} or a file that "
            "`mufora calibrate` wrote"
        )
    return _load(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _built_in() -> dict[str, Path]:
    return {file.stem: file for file in sorted((CONFIG / "sensors").glob("*.yaml"))}


@lru_cache(maxsize=8)
def _load(path: Path, changed_ns: int) -> SensorModel:
    content = read_yaml(_built_in()[DEFAULT])
    for key, value in read_yaml(path).items():
        before = content.get(key.lower())
        nested = isinstance(before, dict) and isinstance(value, dict)
        content[key.lower()] = before | value if nested else value
    return SensorModel.read(content, path)
