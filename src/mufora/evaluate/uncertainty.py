"""95% intervals that respect that neighbouring frames are near-duplicates."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mufora.frames import Array

MIN_CLUSTERS = 5
_BLOCKS, _MIN_BLOCK_FRAMES = 6, 5
_Z = 1.96


def clusters(rows: pd.DataFrame) -> Array:
    """Number the units that can pass as independent.

    Those are unrelated images; else whole sequences; and where these are too few, long blocks of
    each, which then speak for that recording alone.
    """
    sequence = pd.factorize(rows.sequence)[0]
    stamps_ns, part = rows.stamp_ns.to_numpy(), np.zeros(len(rows), int)
    stamped = rows.stamped.to_numpy()
    for number in range(count := int(sequence.max(initial=-1)) + 1):
        own = sequence == number
        if count < MIN_CLUSTERS or not stamped[own].all():
            moments, rank = np.unique(stamps_ns[own], return_inverse=True)
            blocks = min(-(-_BLOCKS // count), max(len(moments) // _MIN_BLOCK_FRAMES, 1))
            part[own] = rank * blocks // len(moments) if stamped[own].all() else rank
    return np.asarray(np.unique(sequence * (len(rows) + 1) + part, return_inverse=True)[1])


def rate_interval(hits: Array, cluster: Array) -> tuple[float, float]:
    """Wilson's interval, at the sample size that the spread between clusters implies."""
    rate, count = float(hits.mean()), int(cluster.max()) + 1
    residuals = np.bincount(cluster, hits - rate)
    size = float(count)  # Without any spread to go by, a cluster counts as one trial.
    if count > 1 and (spread := float(residuals @ residuals)) > 1e-12:
        variance = count / (count - 1) * spread / len(hits) ** 2
        size = min(rate * (1 - rate) / variance, len(hits)) * (_Z / stdtrit(count - 1, 0.975)) ** 2
        size = max(size, 1.0)
    middle = (rate + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    half = _Z / (1 + _Z**2 / size) * np.sqrt(rate * (1 - rate) / size + _Z**2 / (4 * size**2))
    return max(middle - half, 0.0), min(middle + half, 1.0)
