"""The weather and set-up of a frame, as typed fields."""

import math
from dataclasses import dataclass, replace

FOG_BELOW_M = 1000  # The meteorological definition of fog.
OPTICAL_DEPTH_AT_VISIBILITY = math.log(20)  # Visibility is where contrast falls to 5%.


def rain_extinction_per_m(mmh: float) -> float:
    """Marshall and Palmer's power law, at the level of natural rain: 994 m at 48 mm/h."""
    return float(0.225e-3 * mmh**0.67)


def main_weather(
    stated: str | None, visibility_m: float | None, rain_mmh: float | None
) -> str | None:
    """Return dry, fog, rain or snow, from what a source states and its instruments read."""
    if stated in ("fog", "snow"):
        return stated
    if visibility_m is not None and visibility_m < FOG_BELOW_M:
        # Heavy rain alone takes the visibility below a kilometre.
        by_rain = rain_extinction_per_m(rain_mmh or 0) * visibility_m / OPTICAL_DEPTH_AT_VISIBILITY
        if by_rain < 0.25:
            return "fog"
    if rain_mmh:
        return "rain"
    if stated is None and (visibility_m is not None or rain_mmh is not None):
        return "dry"
    return stated


@dataclass(frozen=True)
class Conditions:
    """None means unknown. Visibility and rates include what was added."""

    weather: str | None = None
    """The one that hides most."""
    lighting: str | None = None
    synthetic: bool = False
    visibility_m: float | None = None
    visibility_smoothed_m: float | None = None
    rain_rate_mmh: float | None = None
    snow_rate_mmh: float | None = None
    distance_m: float | None = None
    added_fog_m: float | None = None
    """The visibility of the added fog alone. Infinite for learned fog, whose density is unknown."""
    added_rain_mmh: float | None = None
    added_snow_mmh: float | None = None
    added_leaves_per_m3: float | None = None
    recorded_weather: str | None = None
    """What `weather` was before any was added."""

    def measured(
        self, visibility_m: float | None, smoothed_m: float | None, rain_rate_mmh: float | None
    ) -> "Conditions":
        """Return these conditions with instrument readings."""
        if visibility_m is None and rain_rate_mmh is None:
            return self
        read = self
        if visibility_m is not None:
            read = replace(read, visibility_m=visibility_m, visibility_smoothed_m=smoothed_m)
        if rain_rate_mmh is not None:
            read = replace(read, rain_rate_mmh=rain_rate_mmh)
        weather = main_weather(self.weather, read.visibility_smoothed_m, read.rain_rate_mmh)
        return replace(read, weather=weather)

    def with_added(
        self, fog_m: float | None = None, rain_mmh: float = 0.0, snow_mmh: float = 0.0
    ) -> "Conditions":
        """Return the conditions with more weather: extinctions and rates add.

        What was there to an unknown degree stays unknown. Undescribed air counts as clear.
        """
        added_before = self.added_fog_m or self.added_rain_mmh or self.added_snow_mmh
        recorded = self.recorded_weather if added_before else self.weather

        def visibility(before_m: float | None) -> float | None:
            if not fog_m:
                return before_m
            if math.isinf(fog_m) or (before_m is None and self.weather == "fog"):
                return None
            return _thicker(before_m, fog_m)

        def rate(kind: str, before_mmh: float | None, added_mmh: float) -> float | None:
            if before_mmh is None and kind in (self.weather, recorded):
                return None
            return (before_mmh or 0) + added_mmh

        if fog_m or self.weather == "fog":
            weather = "fog"
        else:
            weather = "snow" if snow_mmh or self.weather == "snow" else "rain"
        return replace(
            self,
            weather=weather,
            synthetic=True,
            visibility_m=visibility(self.visibility_m),
            visibility_smoothed_m=visibility(self.visibility_smoothed_m),
            rain_rate_mmh=rate("rain", self.rain_rate_mmh, rain_mmh),
            snow_rate_mmh=rate("snow", self.snow_rate_mmh, snow_mmh) or None,
            added_fog_m=_thicker(self.added_fog_m, fog_m) if fog_m else self.added_fog_m,
            added_rain_mmh=(self.added_rain_mmh or 0) + rain_mmh or None,
            added_snow_mmh=(self.added_snow_mmh or 0) + snow_mmh or None,
            recorded_weather=recorded,
        )

    def as_recorded(self) -> "Conditions":
        """Count the added weather as the scene's own, for a source that renders it."""
        return replace(
            self, added_fog_m=None, added_rain_mmh=None, added_snow_mmh=None, recorded_weather=None
        )


def _thicker(before_m: float | None, added_m: float) -> float:
    return added_m if before_m is None or math.isinf(before_m) else 1 / (1 / before_m + 1 / added_m)
