"""Weather in a point cloud. A beam keeps its return while the echo clears the threshold."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtr

from mufora.frames import Array, Cloud, Frame, Scan
from mufora.frames.arrays import (
    BRIGHTNESS_FIELDS,
    columns,
    fields_among,
    intensity,
    lengths,
    without,
)
from mufora.frames.conditions import OPTICAL_DEPTH_AT_VISIBILITY
from mufora.frames.floor import fit_floor
from mufora.weather.beams import empty_beams, grid_directions, set_field, with_ranges
from mufora.weather.medium import Medium
from mufora.weather.sensor_model import LidarModel, load_sensor_model
from mufora.weather.weather import Weather

TYPICAL_REFLECTIVITY, _WHITE = 0.25, 0.9
_SPREAD_WITH_INTENSITY = 0.6
"""Intensity tells the surface, which is most of what makes beams differ."""
_ROAD_HEIGHT_M, _ROAD_TILT = 0.12, 0.006
_CLUTTER_FROM_VISIBILITY_M = 60.0
"""In thinner fog than about this, its own echo is too weak to be reported."""
_CLUTTER_RANGES = {"fog": (1.39, 0.2), "rain": (1.362, 0.784), "snow": (1.433, 0.787)}
"""The mean and spread of their logarithm: Hahner's peak, and Linnhoff's fits."""
FOG_ECHOES_WITHIN_M = 7.5
_NEAREST_M, _CLUTTER_BRIGHTNESS, _JITTER_M = 0.5, 0.05, 0.06
_BEAM_BIASES = np.random.default_rng(0).standard_normal(2**16).astype(np.float32)


@dataclass(frozen=True)
class Returns:
    cloud: Cloud
    clutter: Array
    """For each point of `cloud`, whether it is an echo of the weather."""
    kept: Array
    """For each point that came in, whether its beam still has a return."""


@dataclass(frozen=True, eq=False)
class Surfaces:
    """What each beam hits in clear air."""

    range_m: Array
    road_cosine: Array
    brightness: Array | None

    def __getitem__(self, chosen: Array) -> "Surfaces":
        brightness = None if self.brightness is None else self.brightness[chosen]
        return Surfaces(self.range_m[chosen], self.road_cosine[chosen], brightness)

    def chances(self, medium: Medium, model: LidarModel) -> Array:
        """Return how likely each return is to last, given that it was there in clear air."""
        on_road, spread = self.road_cosine > 0, model.spread
        echo = np.where(on_road, model.road * self.road_cosine, 1) * TYPICAL_REFLECTIVITY
        if self.brightness is not None:
            echo, spread = echo * self.brightness, spread * _SPREAD_WITH_INTENSITY
        floor = _WHITE / model.reach_m**2
        margin = np.log(echo / (floor * self.range_m**2), dtype=np.float32)
        loss = 2 * medium.extinction_per_m * self.range_m + math.log(
            math.hypot(1, _rise(medium, model) / floor)
        )
        loss -= on_road * np.float32(medium.wetness * math.log(model.wet_road))
        # A return that should have been too weak shows a brighter surface than we took it for.
        margin = np.maximum(margin, 0)
        return np.asarray(np.exp(log_ndtr((margin - loss) / spread) - log_ndtr(margin / spread)))


@dataclass(frozen=True, eq=False)
class Beams:
    """A clear scan's beams."""

    scan: Scan

    @cached_property
    def start(self) -> Array:
        assert self.scan.origin is not None
        return self.scan.origin.astype(np.float32)[:, None]

    @cached_property
    def up(self) -> Array:
        placed = self.scan.base_from_cloud
        return (np.eye(4) if placed is None else placed)[2, :3].astype(np.float32)

    @cached_property
    def xyz(self) -> Array:
        """From the start. Zero for a beam without a return, which is NaN or zero in the cloud."""
        points = columns(self.scan.cloud)
        return np.where(
            np.isfinite(points.sum(axis=0)) & points.any(axis=0), points - self.start, 0
        )

    @cached_property
    def range_m(self) -> Array:
        return lengths(self.xyz).clip(1e-3)

    @cached_property
    def valid(self) -> Array:
        return np.asarray(self.range_m > 0.01)

    @cached_property
    def directions(self) -> Array:
        return np.asarray(self.xyz / self.range_m)

    @cached_property
    def road_cosine(self) -> Array:
        """Of the angle at which each beam meets the road, or 0 if it does not."""
        floor = fit_floor(self.xyz[:, self.valid], self.up)
        if floor is None:
            return np.zeros_like(self.range_m)
        on_it = np.abs(floor.height_m(self.xyz)) < _ROAD_HEIGHT_M + _ROAD_TILT * self.range_m
        return np.where(on_it, np.minimum(floor.camera_height_m / self.range_m, 1), 0)

    @cached_property
    def brightness(self) -> Array | None:
        """Over what is typical of its kind: drivers differ in how they correct the road's."""
        values, on_road = intensity(self.scan.cloud), self.road_cosine > 0
        if values is None or (values[self.valid] == values[self.valid][:1]).all():
            return None
        typical = np.where(on_road, _typical(values[on_road]), _typical(values[~on_road]))
        return np.asarray((values / typical.clip(1e-9)).clip(0.2, 10), np.float32)

    @cached_property
    def surfaces(self) -> Surfaces:
        return Surfaces(self.range_m, self.road_cosine, self.brightness)


def _rise(medium: Medium, model: LidarModel) -> float:
    """Return how far fog's own echo raises the threshold, so that `fog_reach` holds."""
    if not medium.visibility_m:
        return 0.0
    dimming = math.exp(-2 * OPTICAL_DEPTH_AT_VISIBILITY * model.fog_reach)
    return TYPICAL_REFLECTIVITY * dimming / (model.fog_reach * medium.visibility_m) ** 2


def clutter_chances(medium: Medium, model: LidarModel) -> dict[str, float]:
    """Return per beam how likely each weather's echo is. Fog's counts only without another."""
    density = (_CLUTTER_FROM_VISIBILITY_M / (medium.visibility_m or math.inf)) ** 2
    return {
        "fog": model.fog_clutter * -math.expm1(-density),
        "rain": -math.expm1(-model.rain_clutter * medium.rain_mmh),
        "snow": -math.expm1(-model.snow_clutter * medium.snow_mmh),
    }


def in_clouds(frame: Frame, weather: Weather) -> Frame:
    """A cloud whose beams start at an unknown place cannot be changed, and is left out."""
    if not weather.in_clouds:
        return frame
    scans, model = {}, weather.sensors.lidar
    if frame.conditions.rain_rate_mmh or frame.conditions.weather == "rain":
        model = model.model_copy(update={"wet_road": 1})  # It is wet already.
    for name, scan in frame.scans.items():
        medium = weather.medium_at(scan.stamp_ns)
        if scan.origin is not None and medium.extinction_per_m:
            rng = weather.rng(frame.sequence, name, scan.stamp_ns)
            scans[name] = replace(scan, cloud=weather_scan(scan, medium, rng, model).cloud)
        elif scan.origin is not None:
            scans[name] = scan
    return replace(frame, scans=scans)


def weather_scan(
    scan: Scan, medium: Medium, rng: np.random.Generator, model: LidarModel | None = None
) -> Returns:
    model, beams, cloud = model or load_sensor_model().lidar, Beams(scan), scan.cloud
    chances, clutter_chance = beams.surfaces.chances(medium, model), clutter_chances(medium, model)
    # Half of the spread stays with a direction, so a surface does not flicker as a whole.
    place = (beams.directions * 600).astype(np.int32)
    bias = _BEAM_BIASES[(place[0] * 7919 + place[1] * 104729 + place[2] * 1299709) & 0xFFFF]
    luck = ndtr((bias + rng.standard_normal(len(bias), np.float32)) * np.float32(0.5**0.5))
    lasts = (luck <= chances) & beams.valid
    # Only the jitter that a weaker echo adds to the recorded one.
    range_m = beams.range_m + _JITTER_M * (1 - chances) * rng.standard_normal(len(luck), np.float32)
    directions, is_beam = beams.directions, beams.valid
    if cloud.ndim == 2 and len(cloud) > 1:
        directions = grid_directions(
            directions.reshape(3, *cloud.shape), is_beam.reshape(cloud.shape)
        )
        directions = directions.reshape(3, -1)
        is_beam = np.asarray(directions.any(axis=0))
    clutter = np.zeros(len(luck), bool)
    for kind, chance in clutter_chance.items():
        struck = rng.choice(len(luck), rng.binomial(len(luck), chance), replace=False)
        at_m = _clutter_ranges_m(kind, len(struck), rng)
        wins = is_beam[struck] & ((at_m < beams.range_m[struck]) | ~beams.valid[struck])
        if kind == "fog":
            wins &= ~lasts[struck]
        clutter[struck[wins]], range_m[struck[wins]] = True, at_m[wins]
    changed = _with_returns(beams, directions, range_m, lasts, clutter, medium)
    kept = lasts | clutter | ~beams.valid
    changed = without(changed, ~kept)
    if cloud.ndim == 2:
        return Returns(changed, clutter, kept)
    more = _on_empty_beams(beams, clutter_chance, rng)
    points = np.concatenate([a.view(f"V{cloud.dtype.itemsize}") for a in (changed, more)])
    return Returns(points.view(cloud.dtype), np.append(clutter[kept], [True] * len(more)) > 0, kept)


def _clutter_ranges_m(kind: str, count: int, rng: np.random.Generator) -> Array:
    return rng.lognormal(*_CLUTTER_RANGES[kind], count).clip(_NEAREST_M).astype(np.float32)


def _with_returns(
    beams: Beams, directions: Array, range_m: Array, lasts: Array, clutter: Array, medium: Medium
) -> Cloud:
    cloud = beams.scan.cloud
    stretch = range_m / beams.range_m
    changed = with_ranges(cloud, directions * beams.range_m, beams.start, stretch, lasts | clutter)
    dimming = np.exp(beams.range_m * np.float32(-2 * medium.extinction_per_m))
    for name in fields_among(cloud, BRIGHTNESS_FIELDS):
        values = np.nan_to_num(cloud[name].ravel().astype(np.float32))
        faint = _CLUTTER_BRIGHTNESS * _typical(values)
        set_field(changed, name, np.where(clutter, faint, np.where(lasts, dimming, 1) * values))
    return changed


def _on_empty_beams(beams: Beams, chances: dict[str, float], rng: np.random.Generator) -> Cloud:
    """Return the weather's echoes on beams that had no return, such as those into the sky."""
    cloud, valid, total = beams.scan.cloud, np.flatnonzero(beams.valid), sum(chances.values())
    if not total or not len(valid):
        return cloud[:0]
    directions, like = empty_beams(beams.directions[:, valid], beams.up, min(total, 1), rng)
    counts = rng.multinomial(len(like), np.array(list(chances.values())) / total)
    at_m = np.concatenate(
        [_clutter_ranges_m(k, n, rng) for k, n in zip(chances, counts, strict=True)]
    )
    like_m, every = beams.range_m[valid[like]], np.ones(len(like), bool)
    copies = cloud.view(f"V{cloud.dtype.itemsize}")[valid[like]].view(cloud.dtype)
    more = with_ranges(
        copies, directions * like_m, beams.start, rng.permutation(at_m) / like_m, every
    )
    for name in fields_among(cloud, BRIGHTNESS_FIELDS):
        set_field(more, name, every * (_CLUTTER_BRIGHTNESS * _typical(np.nan_to_num(cloud[name]))))
    return more


def _typical(brightness: Array) -> float:
    lit = brightness[::3][brightness[::3] != 0]
    return float(np.median(lit)) if len(lit) else 0.0
