"""What is done to a frame before it is scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TypeVar

from mufora.errors import InputError
from mufora.frames.frame import RECORDED
from mufora.options import Options, WeatherOptions

T = TypeVar("T")


@dataclass(frozen=True)
class Variant:
    fog: float | str | None = None
    """A visibility, or the path of a log or of a learned model."""
    rain: float | None = None
    snow: float | None = None
    leaves: float | None = None
    dehaze: str | None = None
    lidar_filter: bool = False
    tile: int | None = None
    blank: bool = False
    """For the control, in which nothing can be seen."""

    @property
    def adds_weather(self) -> bool:
        return bool(self.fog or self.rain or self.snow or self.leaves)

    @property
    def is_learned(self) -> bool:
        return isinstance(self.fog, str) and Path(self.fog).is_dir()

    @property
    def changes_data(self) -> bool:
        return self.adds_weather or bool(self.dehaze) or self.lidar_filter or self.blank

    def name(self, before: str = RECORDED) -> str:
        """Such as `fog=30+dehaze=dcp`. `before` is what the source's frames have been through."""
        steps = [] if before == RECORDED else [before]
        for key, value in vars(self).items():
            if isinstance(value, bool):
                steps += [key] if value else []
            elif value is not None:
                steps.append(
                    f"{key}={Path(value).stem if isinstance(value, str) else f'{value:g}'}"
                )
        return "+".join(steps) or RECORDED


def weathers(options: WeatherOptions) -> list[Variant]:
    """Each weather on its own."""
    return [
        *(Variant(fog=fog) for fog in options.fog),
        *(Variant(rain=mmh) for mmh in options.rain),
        *(Variant(snow=mmh) for mmh in options.snow),
        *(Variant(leaves=count) for count in options.leaves),
    ]


def variants(options: Options, with_baselines: bool = False) -> list[Variant]:
    """Each weather times each combination of remedies.

    Baselines are the same frames without weather, and without each remedy.
    """

    def choices(given: Sequence[T], baseline: T) -> list[T]:
        return [baseline, *given] if with_baselines or not given else list(given)

    remedies = options.remedies
    combinations = product(
        choices(weathers(options.weather), Variant()),
        choices(remedies.dehaze, None),
        choices([True] if remedies.lidar_filter else [], False),
        choices(options.detector.tile, None),
    )
    found = [
        replace(weather, dehaze=dehaze, lidar_filter=lidar_filter, tile=tile)
        for weather, dehaze, lidar_filter, tile in combinations
    ]
    if len({variant.name() for variant in found}) < len(found):
        raise InputError("--fog: two files have the same name; rename one")
    return found
