from dataclasses import dataclass, replace

FOG_BELOW_M = 1000  # The meteorological definition of fog.


@dataclass(frozen=True)
class Conditions:
    """The weather and set-up of a frame or sequence. None means unknown."""

    weather: str | None = None
    lighting: str | None = None
    synthetic: bool = False
    visibility_m: float | None = None
    visibility_smoothed_m: float | None = None
    rain_rate_mmh: float | None = None
    snow_rate_mmh: float | None = None
    distance_m: float | None = None

    def measured(
        self, visibility_m: float | None, smoothed_m: float | None, rain_rate_mmh: float | None
    ) -> "Conditions":
        """Return these conditions with instrument readings, which name weather that is unknown."""
        known = self
        if visibility_m is not None:
            known = replace(known, visibility_m=visibility_m, visibility_smoothed_m=smoothed_m)
        if rain_rate_mmh is not None:
            known = replace(known, rain_rate_mmh=rain_rate_mmh)
        if self.weather is not None or known is self:
            return known
        if smoothed_m is not None and smoothed_m < FOG_BELOW_M and not rain_rate_mmh:
            return replace(known, weather="fog")
        return replace(known, weather="rain" if rain_rate_mmh else "dry")
