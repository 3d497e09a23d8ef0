"""The levels, the bisection, the tracks, the choice of frames and the rule for a baseline."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from mufora.batch.plan import model_names
from mufora.evaluate.levels import CLEAR, COUNT, SCALES, bracket, next_step, splitting_steps
from mufora.evaluate.regression import WORSE, WORSE_ON_FEW, judged
from mufora.evaluate.tracks import WORLD, linked
from mufora.search.choice import chosen


@pytest.mark.parametrize("scale", SCALES.values())
def test_levels_lie_within_ten_percent(scale):
    assert min(min(pair) / max(pair) for pair in pairwise(scale.levels)) > 0.9
    assert scale.steps([*scale.levels, np.nan]).tolist() == [*range(COUNT), CLEAR]
    assert scale.level_at(COUNT - 1) == pytest.approx(scale.harshest)


def test_a_better_sensor_takes_worse_weather():
    assert SCALES["fog"].for_other_sensor(100, 2) == 50
    assert SCALES["rain"].for_other_sensor(10, 2) == pytest.approx(10 * 2 ** (1 / 0.67))


@pytest.mark.parametrize(
    ("found", "ends"),
    [
        ({-1: False}, (-2, -1)),
        ({-1: True}, (-1, COUNT)),
        ({-1: True, 9: True, 20: False, 30: True, 40: False}, (9, 20)),
    ],
)
def test_the_first_loss_counts(found, ends):
    assert bracket(found) == ends


@pytest.mark.parametrize("falls", [0.002, 0.02, 9])
def test_the_search_finds_every_limit_whatever_the_scores(falls):
    rng, counts = np.random.default_rng(0), []
    for _ in range(60):
        limits, tried = rng.integers(CLEAR, COUNT, 3), [CLEAR]

        def scores(limits=limits, tried=tried):
            return [{s: np.clip(0.5 + falls * (m + 0.5 - s), 0, 1) for s in tried} for m in limits]

        while (step := next_step(scores(), 0.5)) is not None:
            tried.append(step)
        ends = [bracket({s: score >= 0.5 for s, score in own.items()}) for own in scores()]
        assert ends == [(limit, limit + 1) for limit in limits]
        counts.append(len(tried))
    assert np.mean(counts) < 15


def test_a_stack_gets_few_levels_that_serve_many_objects():
    assert splitting_steps([(4, 5), (0, 20), (2, 18), (30, 40)]) == [10, 35]
    assert splitting_steps([]) == []


def sightings(paths, period_s=0.1, places=10, label="car"):
    """Each path has the frames in which an object is seen, and its box and place in each."""
    rows = [
        (name, i, round(i * period_s * 1e9), *box(i), *xyz(i))
        for name, (frames, box, xyz) in paths.items()
        for i in frames
    ]
    table = pd.DataFrame(
        rows, columns=["name", "place", "stamp_ns", "x1", "y1", "x2", "y2", *WORLD]
    )
    same = {"sequence": "s", "sensor": "c", "label": label, "stamped": True, "posed": True}
    return table.assign(
        **same, frame=table.place, period_s=period_s, places=places, range_m=table.world_x
    )


def nowhere(size):
    return lambda i: [np.nan] * size


def test_objects_are_linked_through_a_crossing_and_a_gap_and_flicker_is_marked():
    paths = {
        "right": (range(10), lambda i: (20 * i, 0, 20 * i + 50, 30), nowhere(3)),
        "left": (range(10), lambda i: (190 - 20 * i, 0, 240 - 20 * i, 30), nowhere(3)),
        "hidden": ([0, 1, 2, 6, 7, 8], lambda i: (400, 0, 450, 30), nowhere(3)),
        "flicker": ([1, 3, 5, 6], lambda i: (600, 0, 650, 30), nowhere(3)),
        "in 3D": (range(10), nowhere(4), lambda i: (40 - 2.5 * i, 3, 0)),
        "beside it": (range(10), nowhere(4), lambda i: (40 - 2.5 * i, 6, 0)),
    }
    table = linked(sightings(paths))
    assert table.track.nunique() == len(table.groupby(["name", "track"])) == len(paths)
    assert set(table.name[~table.steady]) == {"flicker"}
    assert not table.steady[table.name == "flicker"].any()


@pytest.mark.parametrize(("period_s", "places", "steady"), [(0.1, 9, 0), (1, 9, 1), (0.1, 1, 1)])
def test_one_sighting_is_flicker_only_where_more_could_be_expected(period_s, places, steady):
    once = {"a": ([0], lambda i: (0, 0, 9, 9), nowhere(3))}
    assert linked(sightings(once, period_s, places)).steady.sum() == steady


def test_frames_are_chosen_for_new_objects_and_distances():
    paths = {
        "lead": (range(100), nowhere(4), lambda i: (20, 0, 0)),
        "parked": (range(100), nowhere(4), lambda i: (60 - 0.5 * i, 4, 0)),
        "brief": ([71], nowhere(4), lambda i: (9, 0, 0)),
    }
    table = sightings(paths)
    picked = chosen(table.assign(track=table.name, x_m=0, z_m=table.range_m))
    assert picked.name.value_counts().to_dict() == {"parked": 7, "lead": 2, "brief": 1}
    assert picked.frame.nunique() == 7


def test_an_object_is_searched_in_each_direction_and_not_in_its_first_frame():
    table = sightings({"crossing": (range(21), nowhere(4), lambda i: (10, 0, 0))})
    picked = chosen(table.assign(track="a", x_m=table.place / 2 - 5, z_m=10))
    assert picked.place.tolist() == [3, 10, 17]


def test_frames_far_apart_share_only_what_has_not_moved():
    paths = {
        "still": (range(3), lambda i: (0, 0, 50, 50), nowhere(3)),
        "others": (range(3), lambda i: (200 + 25 * i, 0, 250 + 25 * i, 50), nowhere(3)),
    }
    tracks = linked(sightings(paths, period_s=11)).groupby("name").track.nunique()
    assert tracks.to_dict() == {"still": 1, "others": 3}


def pairs(changes, label="person", range_m=15.0, before=25.0, variant="recorded"):
    table = pd.DataFrame(
        {"object": range(len(changes)), "after": before + np.array(changes, float)}
    )
    same = {"model": "m", "sequence": f"{label} {range_m}", "sensor": "c", "frame": "f"}
    return table.assign(**same, label=label, range_m=range_m, variant=variant, before=before)


def failures(parts, of_limits=True, same_seed=False, tolerance=0.02):
    table = pd.concat(parts, ignore_index=True)
    clear = table.assign(before=1.0 * (table.before >= CLEAR), after=1.0 * (table.after >= CLEAR))
    failed = judged(*((clear, table) if of_limits else (table, None)), same_seed, tolerance).failed
    return {(row.label, row.where): row.outcome for row in failed.itertuples()}


def test_a_class_that_is_worse_is_named_though_another_is_better():
    parts = [pairs([-1] * 9 + [0] * 6), pairs([3] * 50, "car")]
    assert failures(parts)["person", "in all"] == WORSE
    assert {label for label, _ in failures(parts)} == {"person"}
    assert not failures(parts, tolerance=0.07)


def test_a_loss_nearby_is_not_made_up_for_far_away():
    parts = [pairs([-2] * 12, range_m=8), pairs([2] * 30, range_m=45)]
    assert failures(parts) == {("person", "at 0 to 10 m"): WORSE}


def test_few_objects_fail_where_no_noise_can_be_the_cause():
    hits = pairs([-1] * 4 + [0] * 11, before=1.0)
    assert failures([hits], False, same_seed=True) == {("person", "in all"): WORSE_ON_FEW}
    assert not failures([pairs([-3, 0])])
    assert failures([pairs([-27, 0])]) == {("person", "in clear air"): WORSE_ON_FEW}


def test_noise_alone_passes_nineteen_times_in_twenty():
    rng = np.random.default_rng(0)

    def noisy(label, range_m, count):
        return pairs(np.round(rng.standard_t(2, count)).clip(-20, 20), label, range_m)

    runs = ([noisy("car", 5, 40), noisy("car", 25, 20), noisy("bus", 5, 2)] for _ in range(100))
    assert sum(bool(failures(parts)) for parts in runs) <= 5


def test_what_was_not_tried_does_not_pass():
    rare = pd.concat([pairs([0] * 45, "car"), pairs([np.nan] * 3)], ignore_index=True)
    assert judged(rare, None, True, 0.02).gaps == [
        '3 of its 3 sightings of "person" were not tried'
    ]
    assert judged(pairs([]), None, True, 0.02).outcome == "not shown"


def test_files_of_one_name_are_told_apart_by_their_folders():
    models = ["a/weights/best.pt", "b/weights/best.pt", "detr"]
    assert model_names(models, []) == ["a/weights/best", "b/weights/best", "detr"]
