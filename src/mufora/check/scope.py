"""Where a requirement applies, and its edges: the hardest parts, at which it must be shown."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from mufora.check.scenario import Requirement
from mufora.frames.conditions import OPTICAL_DEPTH_AT_VISIBILITY
from mufora.weather.medium import Medium

FAR_SHARE, WEATHER_MARGIN = 0.8, 0.25
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Edge:
    requirement: Requirement
    weather: Literal["", "fog", "rain"]
    """Which limit it lies at. Each stated one has its own edge."""

    @property
    def range(self) -> tuple[float, float]:
        if self.weather == "fog":
            visibility_m = self.requirement.min_visibility_m or 0
            return visibility_m, visibility_m * (1 + WEATHER_MARGIN)
        rain_mmh = self.requirement.max_rain_mmh or 0
        return rain_mmh * (1 - WEATHER_MARGIN), rain_mmh

    def in_weather(self, frames: pd.DataFrame) -> pd.Series:
        if not self.weather:
            return pd.Series(True, frames.index)
        level = visibility_m(frames) if self.weather == "fog" else frames.rain_rate_mmh
        return level.between(self.range[0] - _ROUNDING, self.range[1] + _ROUNDING)

    def at_distance(self, distances_m: pd.Series) -> pd.Series:
        if (within_m := self.requirement.within_m) is None:
            return pd.Series(True, distances_m.index)
        return distances_m.between(FAR_SHARE * within_m - _ROUNDING, within_m)

    @property
    def name(self) -> str:
        within_m, parts = self.requirement.within_m, []
        if within_m is not None:
            parts.append(f"at {FAR_SHARE * within_m:g} to {within_m:g} m")
        if self.weather:
            unit = "m visibility" if self.weather == "fog" else "mm/h of rain"
            parts.append(f"in {self.range[0]:g} to {self.range[1]:g} {unit}")
        return " ".join(parts) or "in all"


def edges(requirement: Requirement) -> list[Edge]:
    fog = [Edge(requirement, "fog")] if requirement.min_visibility_m else []
    rain = [Edge(requirement, "rain")] if requirement.max_rain_mmh else []
    return fog + rain or [Edge(requirement, "")]


def visibility_m(frames: pd.DataFrame) -> pd.Series:
    """Without a reading, dry air is clear, and rain or snow is as thick as its rate makes it."""
    known_m = frames.visibility_smoothed_m.astype(float)
    unread = frames[known_m.isna() & frames.weather.isin(["dry", "rain", "snow"])]
    rates = unread[["rain_rate_mmh", "snow_rate_mmh"]].astype(float).fillna(0)
    for (rain, snow), own in rates.groupby(list(rates)):
        extinction = max(Medium(None, rain, snow).extinction_per_m, 1e-9)
        known_m[own.index] = OPTICAL_DEPTH_AT_VISIBILITY / extinction
    return known_m


def in_scope(frames: pd.DataFrame, requirement: Requirement) -> tuple[pd.Series, pd.Series]:
    """Return which frames it applies to, and which cannot be placed."""
    rain_mmh = frames.rain_rate_mmh.mask(frames.rain_rate_mmh.isna() & (frames.weather == "dry"), 0)
    tests = [
        (requirement.min_visibility_m, visibility_m(frames) + _ROUNDING, pd.Series.ge),
        (requirement.max_rain_mmh, rain_mmh - _ROUNDING, pd.Series.le),
        (requirement.weather, frames.weather.replace("", np.nan), pd.Series.eq),
        (requirement.lighting, frames.lighting.replace("", np.nan), pd.Series.eq),
    ]
    outside, unknown = (pd.Series(False, frames.index) for _ in range(2))
    for wanted, known, holds in tests:
        if wanted is not None:
            outside |= known.notna() & ~holds(known, wanted)
            unknown |= known.isna()
    return ~outside & ~unknown, unknown & ~outside
