"""Weather in a point cloud. Each beam reports its strongest echo, if that clears the noise."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from mufora.frames import Array, Cloud, Frame
from mufora.frames.arrays import (
    BRIGHTNESS_FIELDS,
    RANGE_FIELDS,
    columns,
    copied,
    fields_among,
    intensity,
    lengths,
    without,
)
from mufora.frames.conditions import OPTICAL_DEPTH_AT_VISIBILITY
from mufora.weather.medium import Medium, Particles
from mufora.weather.weather import Weather

FLOOR = 0.9 / 200**2
"""The weakest echo that counts, as reflectivity over range squared: white at 200 m."""
DIVERGENCE_RAD = 3e-3
MIN_RANGE_M = 1.5
TYPICAL_REFLECTIVITY = 0.25
_LIGHT_M_PER_S = 299_792_458.0
_PULSE_S = 20e-9
_TARGET_BACKSCATTER = 1e-6 / math.pi
_FOG_RANGES_M = np.arange(0, 20.01, 0.1)  # The fog's echo peaks before 5 m and then dies away.


@dataclass(frozen=True)
class Returns:
    cloud: Cloud
    clutter: Array
    """For each point of `cloud`, whether it is an echo of the weather."""
    kept: Array
    """For each point that came in, whether its beam still has a return."""


def in_clouds(frame: Frame, weather: Weather) -> Frame:
    """A cloud whose beams start at an unknown place cannot be changed, and is left out."""
    scans = {}
    for name, scan in frame.scans.items():
        if scan.origin is not None:
            medium, rng = (
                weather.medium_at(scan.stamp_ns),
                weather.rng(frame.sequence, name, scan.stamp_ns),
            )
            returns = weather_cloud(scan.cloud, medium, rng, origin=scan.origin)
            scans[name] = replace(scan, cloud=returns.cloud)
    return replace(frame, scans=scans)


@lru_cache(maxsize=64)
def fog_echo(fog_per_m: float) -> Array:
    """Return the fog's echo at each of `_FOG_RANGES_M`: the pulse convolved with the medium."""
    step_s = 2 * _PULSE_S / 200
    delay_s = (np.arange(200) + 0.5) * step_s
    range_m = (_FOG_RANGES_M[:, None] - _LIGHT_M_PER_S * delay_s / 2).clip(0.1)
    overlap = ((range_m - 0.9) / 0.1).clip(0, 1)  # Of the sender's and the receiver's views.
    pulse = np.sin(np.pi * delay_s / (2 * _PULSE_S)) ** 2
    integral = (pulse * np.exp(-2 * fog_per_m * range_m) * overlap / range_m**2).sum(1) * step_s
    backscatter = 0.046 * fog_per_m / OPTICAL_DEPTH_AT_VISIBILITY
    return np.asarray(integral * backscatter / _TARGET_BACKSCATTER)


def weather_cloud(
    cloud: Cloud,
    medium: Medium,
    rng: np.random.Generator,
    floor: float = FLOOR,
    origin: Array | None = None,
) -> Returns:
    """`floor=0` is Hahner et al.'s fog model: no return is lost, and intensities are whole."""
    xyz, brightness = columns(cloud), intensity(cloud)
    start = np.zeros((3, 1), "f4") if origin is None else origin.astype("f4")[:, None]
    beams_xyz = xyz - start if start.any() else xyz
    range_m = np.nan_to_num(lengths(beams_xyz), posinf=0)
    valid = (range_m > 0.01) & xyz.any(axis=0)  # Beams without a return are NaN or zero.
    range_m[~valid] = 1
    reflectivity = np.full_like(range_m, TYPICAL_REFLECTIVITY)
    if brightness is not None:
        reflectivity = (brightness * (TYPICAL_REFLECTIVITY / _typical(brightness))).clip(0.05, 1)
    # Every point was seen in clear air, whatever its reflectivity seems to be.
    clear_echo = np.maximum(reflectivity / range_m**2, np.float32(1.2 * floor))
    dimming = np.exp(range_m * np.float32(-2 * medium.extinction_per_m))
    echo, new_range_m = clear_echo * dimming, range_m.copy()
    if floor:
        # Only the jitter that the weaker echo adds to the recorded one.
        spread_m = 0.09 * np.sqrt(floor / 2 * (1 / np.maximum(echo, floor) - 1 / clear_echo))
        new_range_m += spread_m * rng.standard_normal(len(echo), np.float32)
    clutter = np.zeros(len(echo), bool)
    if medium.fog_per_m:
        rival = dimming
        if not floor and brightness is not None:
            rival = np.where(
                brightness > 0, np.rint(dimming * brightness) / brightness.clip(1e-9), np.inf
            )
        beams, at_m, strength = _fog_wins(medium.fog_per_m, range_m, rival, floor, rng)
        clutter[beams], new_range_m[beams], echo[beams] = True, at_m, strength
    for kind in medium.particles:
        beams, at_m, strength = _particle_echoes(kind, medium, len(echo), floor or FLOOR, rng)
        wins = (strength > echo[beams]) & (at_m < range_m[beams])
        beams = beams[wins]
        clutter[beams], new_range_m[beams], echo[beams] = True, at_m[wins], strength[wins]
    kept, clutter = (echo >= floor) | ~valid, clutter & valid
    stretch, changed = np.where(valid, new_range_m / range_m, 1), copied(cloud)
    for axis, moved in zip("xyz", np.where(valid, beams_xyz * stretch + start, xyz), strict=True):
        changed[axis] = moved.reshape(cloud.shape)
    for name in fields_among(cloud, RANGE_FIELDS):
        _set(changed, name, cloud[name].ravel() * stretch)
    for name in fields_among(cloud, BRIGHTNESS_FIELDS):
        values = np.nan_to_num(cloud[name].ravel().astype(np.float32))
        as_clutter = (echo * new_range_m**2).clip(0, 1) * (_typical(values) / TYPICAL_REFLECTIVITY)
        _set(changed, name, np.where(clutter, as_clutter, np.where(valid, dimming, 1) * values))
    return Returns(without(changed, ~kept), clutter if cloud.ndim == 2 else clutter[kept], kept)


def _typical(brightness: Array) -> float:
    lit = brightness[brightness != 0][::7]
    return float(np.median(lit)) if len(lit) else 0.0


def _set(cloud: Cloud, name: str, values: Array) -> None:
    kind = cloud.dtype[name]
    if kind.kind in "iu":
        values = np.rint(values).clip(0, min(np.iinfo(kind).max, 2**24))
    cloud[name] = values.reshape(cloud.shape)


def _fog_wins(
    fog_per_m: float, range_m: Array, dimming: Array, floor: float, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    profile = fog_echo(fog_per_m)
    steps = np.minimum(range_m * 10, len(profile) - 1).astype(np.intp)
    peak = np.maximum.accumulate(profile).astype(np.float32)[steps]
    beams = np.flatnonzero(peak * range_m**2 > dimming)
    # Speckle makes the echo of droplets exponentially distributed, so only some are detected.
    strength = peak[beams] * rng.standard_exponential(len(beams), np.float32)
    beams, strength = beams[strength >= floor], strength[strength >= floor]
    likelihood = np.cumsum(profile**2)
    at_m = np.interp(rng.random(len(beams)) * likelihood[steps[beams]], likelihood, _FOG_RANGES_M)
    return beams, at_m, strength


def _particle_echoes(
    kind: Particles, medium: Medium, beams: int, floor: float, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Draw only the particles that clear the floor. The strongest in a beam comes last."""
    fresnel = ((kind.refractive_index - 1) / (kind.refractive_index + 1)) ** 2
    step_m = 0.05
    ranges_m = np.arange(MIN_RANGE_M + step_m / 2, math.sqrt(fresnel / floor), step_m)
    beam_m = DIVERGENCE_RAD * ranges_m
    smallest_mm = 1000 * beam_m * ranges_m * math.sqrt(floor / fresnel)
    at_m, diameter_mm = kind.draw(
        ranges_m, np.pi / 4 * beam_m**2 * step_m * beams, smallest_mm, rng
    )
    filled = np.minimum(1, (diameter_mm / (1000 * DIVERGENCE_RAD * at_m)) ** 2)
    strength = fresnel * filled * np.exp(-2 * medium.extinction_per_m * at_m) / at_m**2
    order = np.argsort(strength)
    order = order[strength[order] >= floor]
    return rng.integers(max(beams, 1), size=len(order)), at_m[order], strength[order]
