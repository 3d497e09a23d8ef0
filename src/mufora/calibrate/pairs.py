"""Frames in measured weather, each with a clear frame of the same scene."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from mufora.depth.estimator import DepthEstimator
from mufora.errors import InputError
from mufora.frames import Array, Conditions, Frame
from mufora.frames.arrays import columns
from mufora.frames.conditions import FOG_BELOW_M
from mufora.sources.sequence import Sequence
from mufora.weather.medium import MIN_VISIBILITY_M, Medium

MAX_PAIRS = 36
_LEVEL_STEP = 1.2
"""Readings within this factor are one level."""
_LEAST_LIKENESS = 0.3


@dataclass(frozen=True, eq=False)
class Pair:
    clear: Frame
    real: Frame
    medium: Medium

    @property
    def level(self) -> int:
        return _level(self.medium)[1]


def _medium(conditions: Conditions) -> Medium | None:
    visibility_m = conditions.visibility_smoothed_m
    if (
        conditions.weather == "fog"
        and visibility_m
        and MIN_VISIBILITY_M <= visibility_m < FOG_BELOW_M
    ):
        return Medium(visibility_m)
    if conditions.weather == "rain" and conditions.rain_rate_mmh:
        return Medium(rain_mmh=conditions.rain_rate_mmh)
    return None


def _level(medium: Medium) -> tuple[bool, int]:
    amount = medium.visibility_m or medium.rain_mmh
    return bool(medium.rain_mmh), round(math.log(amount, _LEVEL_STEP))


def find_pairs(
    clear: list[Sequence], weathered: list[Sequence], with_depth: DepthEstimator, notes: list[str]
) -> list[Pair]:
    clear_frames = list(_clear_frames(clear))
    if not clear_frames:
        raise InputError(
            "no recording is in clear air; give one first, as in `mufora calibrate CLEAR FOGGY`"
        )
    read = cache(lambda number: clear_frames[number][0].frame(clear_frames[number][1]))
    deep = cache(lambda number: with_depth(read(number)))
    pairs = []
    for sequence, index, medium in _spread_over_levels(weathered):
        real = sequence.frame(index)
        alike = [
            number
            for number, (own, at) in enumerate(clear_frames)
            if _may_match(own.conditions_at(at), real.conditions)
        ]
        likeness = {number: _likeness(read(number), real) for number in alike}
        best = max(likeness, key=likeness.__getitem__, default=None)
        if best is None or likeness[best] < _LEAST_LIKENESS:
            notes.append(f"{sequence.name}: some frames are like no clear one, and are left out")
        else:
            pairs.append(Pair(deep(best), real, medium))
    return pairs


def _clear_frames(sequences: list[Sequence]) -> Iterator[tuple[Sequence, int]]:
    for sequence in sequences:
        clear = [i for i in sequence.indices if sequence.conditions_at(i).weather in ("dry", None)]
        if clear:
            yield sequence, clear[len(clear) // 2]


def _spread_over_levels(sequences: list[Sequence]) -> list[tuple[Sequence, int, Medium]]:
    """Take the levels in turn, and within each its recordings."""
    levels: dict[tuple[bool, int], dict[Sequence, list[tuple[int, Medium]]]] = {}
    for sequence in sequences:
        for index in sequence.indices:
            if medium := _medium(sequence.conditions_at(index)):
                levels.setdefault(_level(medium), {}).setdefault(sequence, []).append(
                    (index, medium)
                )
    if not levels:
        raise InputError(
            "no recording has a measured visibility below 1000 m or a rain rate; give "
            "--weather-log, --visibility-topic or --rain-topic"
        )
    rng, turns = np.random.default_rng(0), []
    for recordings in levels.values():
        for turn, (sequence, own) in zip(
            rng.permutation(len(recordings)), recordings.items(), strict=True
        ):
            turns.append((turn, sequence, *own[len(own) // 2]))
    return [entry[1:] for entry in sorted(turns, key=lambda entry: entry[0])[:MAX_PAIRS]]


def _may_match(clear: Conditions, real: Conditions) -> bool:
    both = (clear.distance_m, real.distance_m), (clear.lighting, real.lighting)
    return all(one is None or other is None or one == other for one, other in both)


def _likeness(clear: Frame, real: Frame) -> float:
    """From 0 to 1: of the images if both have one, and else of the clouds."""
    cameras = [n for n in real.scored if n in real.views and n in clear.views]
    if cameras := [n for n in cameras if real.views[n].size == clear.views[n].size]:
        coarse = (_pattern(frame.views[cameras[0]].image) for frame in (clear, real))
        return float(np.dot(*coarse))
    for name in sorted(real.scans.keys() & clear.scans.keys()):
        cubes = [
            np.unique(np.nan_to_num(columns(f.scans[name].cloud)).T // 0.5, axis=0)
            for f in (clear, real)
        ]
        shared = sum(map(len, cubes)) - len(np.unique(np.concatenate(cubes), axis=0))
        return shared / max(len(cubes[1]), 1)
    return 0.0


def _pattern(image: Array) -> Array:
    """Edges and shading as a unit vector, the faint as much as the strong: fog leaves some."""
    grey = cv2.resize(image.mean(axis=2, dtype="f4"), (64, 40), interpolation=cv2.INTER_AREA)
    detail = grey - cv2.GaussianBlur(grey, (0, 0), 3)
    detail = np.sign(detail) * np.sqrt(np.abs(detail))
    return np.asarray(detail.ravel() / max(float(np.linalg.norm(detail)), 1e-9))


def thinner(pair_medium: Medium, factor: float) -> Medium:
    return replace(pair_medium, visibility_m=(pair_medium.visibility_m or 0) * factor)
