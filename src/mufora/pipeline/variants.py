"""What is done to a frame before it is scored."""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from mufora.errors import InputError
from mufora.frames.frame import RECORDED
from mufora.settings import Settings


@dataclass(frozen=True)
class Variant:
    fog: float | str | None = None
    """A visibility, or the path of a log or of a learned model."""
    rain: float | None = None
    snow: float | None = None
    dehaze: str | None = None
    lidar_filter: bool = False
    tile: int | None = None

    @property
    def adds_weather(self) -> bool:
        return bool(self.fog or self.rain or self.snow)

    @property
    def changes_data(self) -> bool:
        return self.adds_weather or bool(self.dehaze) or self.lidar_filter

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


def variants(settings: Settings, with_baselines: bool = False) -> list[Variant]:
    """Each weather on its own, times each combination of remedies.

    Baselines are the same frames without weather, and without each remedy.
    """
    weathers = [
        *(Variant(fog=fog) for fog in settings.fog),
        *(Variant(rain=mmh) for mmh in settings.rain),
        *(Variant(snow=mmh) for mmh in settings.snow),
    ]
    if with_baselines or not weathers:
        weathers.insert(0, Variant())
    dehazers, tiles = (
        (None, *c) if with_baselines or not c else c for c in (settings.dehaze, settings.tile)
    )
    filters = sorted({settings.lidar_filter, settings.lidar_filter and not with_baselines})
    found = [
        replace(weather, dehaze=dehaze, lidar_filter=lidar_filter, tile=tile)
        for weather, dehaze, lidar_filter, tile in product(weathers, dehazers, filters, tiles)
    ]
    if len({variant.name() for variant in found}) < len(found):
        raise InputError("--fog: two files have the same name; rename one")
    return found
