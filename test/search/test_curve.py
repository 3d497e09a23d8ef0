"""The curve, on objects whose limits are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mufora.evaluate.curve import Curve
from mufora.evaluate.levels import COUNT


def objects(found, range_m=30.0, names=None, frames=None):
    names = np.arange(len(found)) if names is None else names
    frames = names if frames is None else frames
    steps = np.floor(found).clip(-1, COUNT - 1).astype(int)
    columns = {"frame": frames, "object": names, "range_m": range_m, "found": steps}
    return pd.DataFrame({"sequence": "s", "stamp_ns": 0, "stamped": False, **columns})


def trend(range_m, bend):
    return 28 - 9 * np.log(range_m / 30) - bend * np.log(range_m / 30) ** 2


@pytest.mark.parametrize(
    ("count", "keep", "spread", "sightings", "bend", "of_scene"),
    [
        (41, 0.5, stats.norm(0, 4), 1, 0, 0),
        (200, 0.95, stats.norm(0, 4), 1, 0, 0),
        (150, 0.8, stats.gumbel_l(0, 4), 1, 1, 0),
        (60, 0.5, stats.t(3, 0, 4), 5, 0, 0),
        (120, 0.5, stats.norm(0, 4), 1, 0, 0.5),
    ],
)
def test_intervals_cover_93_to_97_percent(count, keep, spread, sightings, bend, of_scene):
    rng, covered = np.random.default_rng(0), []
    for _ in range(800):
        names = np.repeat(np.arange(count), sightings)
        range_m = np.exp(rng.uniform(np.log(8), np.log(60), len(names)))
        own, scene = spread.rvs((2, count), random_state=rng)
        luck = (1 - of_scene) ** 0.5 * own[names] + of_scene**0.5 * scene[names // 3]
        curve = Curve(objects(trend(range_m, bend) + luck, range_m, names, names // 3))
        for at_m in (13, 22, 36):
            point, true = curve.at(at_m, keep), trend(at_m, bend) + spread.ppf(1 - keep)
            covered += [point.safe <= true <= point.harsh] if not point.more_objects else []
    assert len(covered) > 2000
    assert 0.93 <= np.mean(covered) <= 0.97


def test_an_object_in_fifty_frames_is_one_object():
    found = np.random.default_rng(0).normal(25, 4, 12)
    names = np.repeat(np.arange(12), 50)
    assert Curve(objects(found[names], names=names)).at(30, 0.5) == Curve(objects(found)).at(
        30, 0.5
    )


@pytest.mark.parametrize(
    ("count", "has_limit", "more"), [(19, False, 40), (20, True, 39), (59, True, 0)]
)
def test_too_few_objects_say_how_many_more(count, has_limit, more):
    point = Curve(objects(np.linspace(20, 30, count))).at(30, 0.95)
    assert (np.isfinite(point.step), point.more_objects) == (has_limit, more)
    assert np.isfinite(point.safe) == (not more)


def test_censored_objects_count():
    middle = np.linspace(20, 30, 40)
    assert Curve(objects(np.r_[middle, [99] * 20])).at(30, 0.5).step == pytest.approx(27.5, abs=0.4)
    assert Curve(objects(np.r_[middle, [-9] * 20])).at(30, 0.5).step == pytest.approx(22.5, abs=0.4)
    assert Curve(objects(np.r_[middle, [-9] * 20])).at(30, 0.95).step < 0
    never = Curve(objects(np.full(80, 99))).at(30, 0.95)
    assert min(never.step, never.safe) > COUNT - 1


def test_objects_that_agree_are_known_only_to_a_step():
    point = Curve(objects(np.full(500, 20.1))).at(30, 0.5)
    assert point.safe <= 20.1 <= 20.9 <= point.harsh


def test_a_thin_bin_does_not_decide_and_nothing_is_claimed_beyond_the_objects():
    range_m = np.r_[np.linspace(10, 24, 30), 30, np.linspace(36, 50, 30)]
    found = trend(range_m, 0) + np.where(range_m == 30, -20, 0)
    curve = Curve(objects(found, range_m))
    assert curve.at(30, 0.5).step == pytest.approx(28, abs=0.6)
    assert curve.at(70, 0.5).objects == 0


def test_a_gap_between_the_objects_is_not_spoken_for():
    range_m = np.r_[np.linspace(10, 12, 40), np.linspace(48, 55, 40)]
    curve = Curve(objects(trend(range_m, 0), range_m))
    assert (curve.at(25, 0.5).objects, curve.at(11, 0.5).more_objects) == (0, 0)


def test_one_lucky_frame_does_not_speak_for_an_object():
    found, names = np.tile([40, 10, 10, 10, 10], 9), np.repeat(np.arange(9), 5)
    assert Curve(objects(found, names=names)).at(30, 0.5).step == pytest.approx(10.5, abs=0.1)
