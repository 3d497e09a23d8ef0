"""Intervals and verdicts hold what they claim, by simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

from mufora.evaluate.metrics import Rate
from mufora.evaluate.uncertainty import change_interval, subsets, units

TRIALS = 400


def targets(sequences, frames, stamped=True, frames_per_object=50):
    place = np.tile(range(frames), sequences)
    return pd.DataFrame(
        {
            "row": range(len(place)),
            "sequence": np.repeat(range(sequences), frames).astype(str),
            "frame": place.astype(str),
            "stamp_ns": place * 10**8,
            "stamped": stamped,
            "object": (place // frames_per_object).astype(str),
            "score": 0.9,
        }
    )


def drifting_hits(rng, shape, memory, rate):
    """Misses come in runs, as they do on the road. `memory` is the correlation of neighbours."""
    noise = rng.normal(size=(shape[0], shape[1] + 400))
    drift = lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)[:, 400:]
    return (drift < norm.ppf(rate)).ravel()


@pytest.mark.parametrize("rows", [targets(1, 1000), targets(1, 1000, False, 1), targets(7, 90)])
@pytest.mark.parametrize("order", ["in a row", "scattered"])
def test_fewer_misses_never_lower_the_bound(rows, order):
    turn = np.arange(len(rows))
    turn = turn if order == "in a row" else np.random.default_rng(0).permutation(turn)
    rates = [Rate.of(rows.assign(hit=turn >= misses)) for misses in (0, 1, 2, 3, 10, 50, 300, 1000)]
    assert (np.diff([rate.rate_low for rate in rates]) < 0).all()
    assert all(rate.rate_low <= rate.detection_rate <= rate.rate_high for rate in rates)


def test_unrelated_images_get_the_exact_binomial_bound():
    rate = Rate.of(targets(1, 1000, False, 1).assign(hit=True))
    assert rate.rate_low == pytest.approx(0.025 ** (1 / 1000))


def test_one_object_is_one_trial_however_long_it_is_seen():
    rate = Rate.of(targets(1, 5000, frames_per_object=5000).assign(hit=True))
    assert (rate.objects, rate.rate_low) == (1, pytest.approx(0.025))


@pytest.mark.parametrize("rate", [0.8, 0.95, 0.99, 0.999, 1])
@pytest.mark.parametrize(
    ("shape", "memory"), [((1, 3000), 0.98), ((40, 100), 0.99), ((1, 300), 0)], ids=str
)
def test_intervals_cover(shape, memory, rate):
    rng, rows = np.random.default_rng(0), targets(*shape, bool(memory), 50 if memory else 1)
    counts = [drifting_hits(rng, shape, memory, rate).sum() for _ in range(TRIALS)]
    # The interval depends on the count alone, which the test above shows for scattered misses.
    covered = 0
    for count, times in zip(*np.unique(counts, return_counts=True), strict=True):
        found = Rate.of(rows.assign(hit=rows.row < count))
        covered += times * (found.rate_low <= rate <= found.rate_high)
    assert covered / TRIALS >= 0.94


def beyond_noise(unit, before, after):
    chosen = subsets(count := unit.max() + 1)
    change = np.bincount(unit, after.astype(float) - before)
    with np.errstate(invalid="ignore"):
        low, high = change_interval(chosen @ change / (chosen @ np.bincount(unit)), count)
    return None if np.isnan(low) else bool(low > 1e-12 or high < -1e-12)


@pytest.mark.parametrize("rate", [0.5, 0.95])
@pytest.mark.parametrize(
    ("shape", "memory"),
    [
        ((1, 6), 0),
        ((1, 30), 0),
        ((1, 200), 0),
        ((1, 700), 0.9),
        ((12, 100), 0.99),
        ((3, 900), 0.95),
        ((1, 3000), 0.98),
    ],
    ids=str,
)
def test_equal_detectors_differ_in_at_most_5_percent_of_trials(shape, memory, rate):
    rng, unit = np.random.default_rng(0), units(targets(*shape, bool(memory)), long=True)
    verdicts = [
        beyond_noise(unit, *(drifting_hits(rng, shape, memory, rate) for _ in range(2)))
        for _ in range(1000)
    ]
    assert np.mean(verdicts) <= 0.06  # 1,000 trials leave a standard error of 0.007.


def test_a_real_difference_is_found():
    rng, unit = np.random.default_rng(0), units(targets(12, 100), long=True)
    verdicts = [
        beyond_noise(unit, *(drifting_hits(rng, (12, 100), 0.9, rate) for rate in (0.95, 0.7)))
        for _ in range(100)
    ]
    assert np.mean(verdicts) > 0.9


@pytest.mark.parametrize(
    ("frames", "stamped", "expected"), [(6, False, True), (5, False, None), (6, True, None)]
)
def test_all_against_none_differs_or_is_unknown_but_never_noise(frames, stamped, expected):
    unit = units(targets(1, frames, stamped), long=True)
    assert beyond_noise(unit, np.ones(frames), np.zeros(frames)) is expected
