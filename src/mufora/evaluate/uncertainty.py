"""95% intervals that respect that neighbouring frames are near-duplicates."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betainc, betaincinv

from mufora.frames import Array

TAIL = 0.025
BLOCK_NS = 10 * 10**9
"""Moments of a recording that are this far apart pass as independent."""
MIN_UNITS = 6
"""With fewer, even the most one-sided outcome has more than a 5% chance."""
SUBSETS = 511


def units(rows: pd.DataFrame, long: bool = False) -> Array:
    """Number what can pass as independent: unrelated images, and blocks of each recording.

    `long` blocks grow with the data, so that a slow drift does not pass for a change.
    """
    sequence, stamped = pd.factorize(rows.sequence)[0], rows.stamped.to_numpy()
    stamps_ns = rows.stamp_ns.groupby(sequence)
    elapsed_ns = (rows.stamp_ns - stamps_ns.transform("min")).to_numpy()
    lengths_ns = (stamps_ns.max() - stamps_ns.min()).to_numpy() + 1.0
    blocks = np.rint(lengths_ns / BLOCK_NS)
    if long and stamped.any():
        total_ns = lengths_ns[np.unique(sequence[stamped])].sum()
        longest_ns = min(total_ns / MIN_UNITS, np.sqrt(total_ns * BLOCK_NS))
        blocks = np.minimum(blocks, np.ceil(lengths_ns / longest_ns - 1e-6))
    block = (elapsed_ns * (blocks / lengths_ns)[sequence]).astype(int)
    part = np.where(stamped, block, pd.factorize(rows.frame)[0])
    return np.asarray(pd.factorize(sequence * (part.max(initial=0) + 1) + part)[0])


def effective_size(*groupings: Array) -> float:
    """Return how many independent trials some are worth, if those of a group count as one.

    It does not look at the outcomes: a run without a miss says nothing of how misses cluster.
    """
    sizes = (np.bincount(group).astype(float) for group in groupings)
    return min(float(size.sum() ** 2 / (size @ size)) for size in sizes)


def rate_interval(rate: float, size: float, tail: float = TAIL) -> tuple[float, float]:
    """Clopper and Pearson's interval. At a given size, fewer misses never lower a bound."""
    hits, misses = rate * size, (1 - rate) * size
    low = betaincinv(hits, misses + 1, tail) if hits > 0 else 0.0
    high = betaincinv(hits + 1, misses, 1 - tail) if misses > 0 else 1.0
    return float(low), float(high)


def mid_p(rate: Any, size: float, true_rate: float) -> Any:
    """Return the chance of a lower rate in so many trials, and half that of the same.

    Unlike `rate_interval`, an interval from this covers its 95% on average, and not at least.
    """
    hits, misses = rate * size, (1 - rate) * size
    below = 1 - betainc(np.maximum(hits, 1e-12), misses + 1, true_rate)
    up_to = 1 - betainc(hits + 1, np.maximum(misses, 1e-12), true_rate)
    return (below + up_to) / 2


def subsets(count: int) -> Array:
    """Return which of so many units each subset holds: the whole first, and none if too few."""
    if count < MIN_UNITS:
        return np.ones((1, count), int)
    if count <= SUBSETS.bit_length():
        return np.array(list(product((1, 0), repeat=count))[:-1])
    halves = np.random.default_rng(0).integers(2, size=(SUBSETS - 1, count))
    return np.vstack([np.ones(count, int), halves])


def change_interval(changes: Array, count: int) -> tuple[float, float]:
    """Return the interval of a paired change, from its value on each of `subsets(count)`.

    This is Hartigan's method. It excludes zero exactly when a sign-flip test on the units rejects.
    """
    if count < MIN_UNITS or np.isnan(changes[0]):
        return np.nan, np.nan
    rank = int((len(changes) + 1) * TAIL) - 1
    # A subset that lacks the measure speaks for neither side.
    low = np.sort(np.nan_to_num(changes, nan=-np.inf))[rank]
    high = np.sort(np.nan_to_num(changes, nan=np.inf))[-1 - rank]
    if not np.isfinite(high - low):
        return np.nan, np.nan
    if high - low > 1e-12:
        return float(low), float(high)
    # All units agree, and yet a share of others may not.
    unseen = 1 - TAIL ** (1 / count)
    ends = (-1.0, 1.0) if abs(low) < 1e-12 else (0.0, float(np.sign(low) * max(abs(low), 1)))
    return min(low + unseen * (e - low) for e in ends), max(low + unseen * (e - low) for e in ends)
