"""The weather that keeps a share of the objects, against their distance.

No shape is assumed for the spread of the limits. At each distance, each object speaks once, by its
middle sighting near that. Its limit is moved there along the trend, and weighs less the farther
that is. The weights are balanced about the distance, so that an error in the trend cancels.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mufora.evaluate.levels import CLEAR, COUNT
from mufora.evaluate.uncertainty import TAIL, mid_p, units
from mufora.frames import Array

_WIDTH, _WIDEST = 1.3, 0.8
"""Of the weights, in the logarithm of the distance."""
NEAR = math.log(1.5)
_LEAST_NEAR = 3
_SAME_DISTANCE = 0.1
_WEIGHS_IN = 0.1
"""Of the largest weight. An object with less is not counted as standing behind a point."""
_GRID = np.arange(0, COUNT - 0.99, 0.05)
_SLOPES = np.array(sorted(np.arange(-30, 11), key=abs))
"""Steps per logarithm of the distance. In proportion to the distance would be -9.6."""


@dataclass(frozen=True)
class Point:
    """In steps: below 0 is milder, and above the last harsher, than anything searched."""

    step: float
    """NaN with so few objects that not one would be expected beyond it."""
    safe: float
    """The mild end of the 95% interval; NaN if there are too few objects to bound it."""
    harsh: float
    objects: int
    more_objects: int
    """How many more like these it takes to bound it on both sides."""


def distance_step(range_m: pd.Series) -> pd.Series:
    """Within one, an object's sightings are repeats of each other."""
    return np.floor(2 * np.log2(range_m.astype(float).clip(0.1, 1e9)))


class Curve:
    def __init__(self, sightings: pd.DataFrame) -> None:
        """They are rows of `read_limits`, found in clear air, all with or without a range."""
        ordered = sightings.assign(step=distance_step(sightings.range_m)).sort_values("found")
        repeats = ordered.groupby(["sequence", "object", "step"], dropna=False).found
        sightings = ordered[repeats.cumcount() == (repeats.transform("size") - 1) // 2]
        self._log_range = np.log(sightings.range_m.fillna(1).clip(lower=0.1).to_numpy())
        self._found = sightings.found.to_numpy()
        self._object = sightings.groupby(["sequence", "object"]).ngroup().to_numpy()
        self._unit = units(sightings)

    def at(self, distance_m: float, keep: float) -> Point:
        offset = self._log_range - np.log(np.nan_to_num(distance_m, nan=1))
        order = np.argsort(np.abs(offset), kind="stable")
        own = order[np.unique(self._object[order], return_index=True)[1]]
        offset, found = offset[own], self._found[own]
        # It narrows faster than the interval does, so that a bend in the trend stays within that.
        width = _WIDTH * needed(keep) ** 0.2 / len(own) ** (1 / 3)
        weights = _balanced(offset, min(width, _WIDEST))
        near = int((np.abs(offset) <= NEAR).sum())
        if weights is None or not near:
            return Point(np.nan, np.nan, np.nan, 0, needed(keep))
        moved = found - _slope(offset, found, weights) * offset
        size = _size(weights, moved, self._unit[own])
        # What lies beyond the search is taken at its worst, but for the interval's harsh end.
        at_once, always = found == CLEAR, found == COUNT - 1
        worst = _share_lost(np.where(at_once, -np.inf, moved), weights)
        best = _share_lost(np.where(always, np.inf, moved), weights)
        share, objects = 1 - keep, int((weights >= _WEIGHS_IN * weights.max()).sum())
        step, safe, harsh = _crossing(worst > share), np.nan, np.nan
        # However many objects agree, the search has placed each only within a step.
        if mid_p(0, size, share) <= TAIL:
            safe = min(_crossing(mid_p(worst, size, share) > TAIL), step - 0.5)
        if mid_p(1, size, share) >= 1 - TAIL:
            harsh = max(_crossing(mid_p(best, size, share) > 1 - TAIL), step + 0.5)
        if size * min(share, keep) < 1 - 1e-6:
            step = np.nan
        if near < _LEAST_NEAR:  # Else the trend alone would speak for a gap between the objects.
            safe = harsh = np.nan
        is_bounded = np.isfinite(safe + harsh)
        more = 0 if is_bounded else max(math.ceil(objects * (needed(keep) / size - 1) - 1e-6), 1)
        return Point(step, safe, harsh, objects, more)


def needed(keep: float) -> int:
    """So many objects without a loss bound the share: 59 for 95%."""
    return math.ceil(math.log(2 * TAIL) / math.log(max(keep, 1 - keep)))


def _balanced(offset: Array, width: float) -> Array | None:
    """Return weights whose mean offset is about 0, or None where no objects lie on one side."""
    from scipy.optimize import brentq  # Slow to import.

    def weights(tilt: float) -> Array:
        logarithm = tilt * offset - 0.5 * (offset / width) ** 2
        unscaled = np.exp(logarithm - logarithm.max())
        return np.asarray(unscaled / unscaled.sum())

    mean = weights(0) @ offset
    wanted = np.clip(mean, -_SAME_DISTANCE, _SAME_DISTANCE)
    if wanted == mean:
        return weights(0)
    steepest = -np.sign(mean) * 1e3
    if (weights(steepest) @ offset - wanted) * mean >= 0:
        return None
    return weights(brentq(lambda tilt: weights(tilt) @ offset - wanted, 0, steepest, xtol=1e-3))


def _slope(offset: Array, found: Array, weights: Array) -> float:
    """By least absolute errors, so that the few objects which go at once do not bend it."""
    residuals = found - _SLOPES[:, None] * offset
    order = residuals.argsort(axis=1)
    middle = (weights[order].cumsum(axis=1) >= 0.5).argmax(axis=1)
    medians = np.take_along_axis(residuals, order, 1)[np.arange(len(_SLOPES)), middle]
    return float(_SLOPES[(np.abs(residuals - medians[:, None]) @ weights).round(9).argmin()])


def _size(weights: Array, moved: Array, unit: Array) -> float:
    """Return how many independent objects they are worth. Those of one scene may be alike."""
    rank = pd.Series(moved).rank().to_numpy()
    deviation = weights * (rank - weights @ rank)
    alone, spread = weights @ weights, deviation @ deviation
    pairs = (np.bincount(unit, weights) ** 2).sum() - alone
    if pairs < 1e-9 or spread < 1e-12:
        return float(1 / alone)
    likeness = ((np.bincount(unit, deviation) ** 2).sum() / spread - 1) * alone / pairs
    return float(1 / (alone + np.clip(likeness, 0, 1) * pairs))


def _share_lost(found: Array, weights: Array) -> Array:
    """At each step of the grid. An object goes somewhere in the step after it was last found."""
    order = found.argsort()
    found, weights = found[order].clip(-COUNT, 2 * COUNT), weights[order]
    totals, moments = (np.append(0, np.cumsum(part)) for part in (weights, weights * found))

    def beyond(steps: Array) -> Array:
        count = np.searchsorted(found, steps)
        return np.asarray(steps * totals[count] - moments[count])

    return np.asarray((beyond(_GRID) - beyond(_GRID - 1)).clip(0, 1))


def _crossing(is_beyond: Array) -> float:
    if is_beyond[0] or not is_beyond.any():
        return float(CLEAR if is_beyond[0] else COUNT)
    return float(_GRID[is_beyond.argmax()] - 0.025)
