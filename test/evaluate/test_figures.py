"""Each figure means one thing, in every output."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import START_NS, find_square, info, score, square_box, squares, table, write_bag

import mufora
from mufora.errors import InputError
from mufora.evaluate.envelope import stopping_speed_kmh
from mufora.frames import Conditions, Detections
from mufora.options import ScoringOptions
from mufora.report.sentences import closing_text
from mufora.sources.labels import by_frame
from mufora.sources.readings import Readings
from mufora.sources.sequence import Source


def made_bag(path, frames, labels=None, conditions=None, **changes):
    """Unrelated images of the square. `labels` gives those of a frame."""
    (sequence,) = squares(frames, ["dry"]).sequences
    changes = {"stamped": False, "conditions": conditions or Conditions("dry", "light")} | changes
    sequence = replace(sequence, labels=labels and by_frame("left", labels), **changes)
    return write_bag(Source("made", "made", [sequence]), path / "bag")


def people(index, count=1, range_m=10.0):
    """The square, and others that no detector can see."""
    boxes = [square_box(index), *([i * 60, 200, i * 60 + 50, 300] for i in range(count - 1))]
    return Detections.of(boxes, [1] * count, ["person"] * count, [(0, 0, range_m)] * count)


def test_the_rate_counts_objects_everywhere(tmp_path):
    bag = made_bag(tmp_path, 3, lambda index: people(index, 10))
    analysis = score(bag, tmp_path / "run", find_square)
    for rates in (analysis.summary, analysis.envelope.cells):
        assert rates[["targets", "found", "detection_rate"]].to_numpy().tolist() == [[30, 3, 0.1]]
    assert analysis.summary.fnr.tolist() == [0.9]
    said = closing_text(analysis)
    assert 'found 3 of 30 "person" targets (10%' in said
    assert "3/30" in said
    assert "100%" not in said


def test_unlabelled_frames_are_no_misses_and_hold_no_false_alarms(tmp_path):
    bag = made_bag(tmp_path, 8, lambda index: None if index % 4 else people(index))
    analysis = score(bag, tmp_path / "run", find_square)
    assert analysis.summary[["targets", "detection_rate", "fdr"]].to_numpy().tolist() == [[2, 1, 0]]
    assert "6 frames have no labels" in closing_text(analysis)


def test_without_a_reference_nothing_is_found(tmp_path):
    known = Conditions("dry", "light", distance_m=10)
    result = mufora.benchmark(made_bag(tmp_path, 3, None, known), find_square, out=tmp_path / "run")
    assert result.summary.detection_rate.isna().all()
    assert result.summary.frames_with_detection.tolist() == [3]
    assert result.envelope.empty
    page = (result.folder / "report.html").read_text()
    verdict = page.partition('class="finding"')[2].partition("</")[0]
    assert "reported" in verdict
    assert "finds" not in verdict
    assert "found" not in verdict


@pytest.mark.parametrize(("frames", "shown_m"), [(1, 0), (40, 0), (80, 40.01)])
def test_reach_stops_at_the_farthest_object_and_speed_needs_the_bound(tmp_path, frames, shown_m):
    bag = made_bag(tmp_path, frames, lambda index: people(index, range_m=40.01))
    analysis = score(bag, tmp_path / "run", find_square, braking=4, reaction=1)
    (reach,) = analysis.envelope.reach.itertuples()
    assert (reach.reach_m, reach.reach_high_m, reach.reach_low_m) == (40.01, 40.01, shown_m)
    assert reach.targets == frames
    speed_ms = np.nan_to_num(reach.stopping_speed_kmh) / 3.6
    assert speed_ms + speed_ms**2 / 8 == pytest.approx(shown_m)
    assert ("A rate of 95% is shown out to 40.01 m" in closing_text(analysis)) == bool(shown_m)
    assert "50 m" not in closing_text(analysis)


def test_braking_follows_the_weather_unless_it_is_set():
    speed_ms = stopping_speed_kmh(30, "rain", ScoringOptions()) / 3.6
    assert speed_ms * 0.5 + speed_ms**2 / 10 == pytest.approx(30)


def test_a_change_on_too_little_data_reads_unknown(tmp_path):
    mufora.benchmark("hall", find_square, sequence="dry_light_10m", fog=10, out=tmp_path)
    assert set(pd.read_csv(tmp_path / "tables/paired.csv").beyond_noise) == {"unknown"}


@pytest.mark.parametrize(
    ("visibility_m", "rain_mmh", "weather"),
    [(15, 0.1, "fog"), (15, 80, "fog"), (600, 80, "rain"), (5000, 0.1, "rain"), (5000, 0, "dry")],
)
def test_the_weather_is_what_hides_most(visibility_m, rain_mmh, weather):
    assert Conditions().measured(visibility_m, visibility_m, rain_mmh).weather == weather


def conditions_of(tmp_path, **options):
    summary = score("hall", tmp_path, find_square, frames=1, classes="person", **options).summary
    return summary.condition.tolist()


def test_real_and_added_rain_do_not_share_a_cell(tmp_path):
    names = conditions_of(tmp_path, sequence="dry_light_10m,rain_20mm_10m", rain=20)
    assert names == ["light", "rain 20 mm/h", "rain 20 mm/h (added)", "rain 40 mm/h"]


def test_fog_of_unknown_density_stays_unknown_with_more_added(drive_bag, tmp_path):
    options = {"recorded_weather": "fog", "fog": 100, "frames": 1, "cameras": "front"}
    analysis = score(drive_bag, tmp_path, labels="/truth", classes="car", **options)
    assert analysis.run.frames.visibility_smoothed_m.isna().all()
    assert set(analysis.summary.condition) == {"fog", "unmeasured fog plus 100 m"}


def test_a_fog_bank_stays_a_fog_bank_and_the_paper_keeps_its_mean():
    seconds = np.arange(120)
    stamps_ns, values = START_NS + seconds * 10**9, np.where(abs(seconds - 59.5) < 10, 20, 2000)
    smoothed = [Readings(stamps_ns, values).at(int(stamp_ns))[1] for stamp_ns in stamps_ns]
    assert smoothed == values.tolist()
    plain = Readings(stamps_ns, values, plain_mean=True).at(int(stamps_ns[60]))[1]
    assert plain == pytest.approx(1351, abs=1)


def test_an_instruments_noise_is_still_smoothed():
    values = np.random.default_rng(0).normal(40, 3, 61)
    assert Readings(np.arange(61) * 10**9, values).at(30 * 10**9)[1] == pytest.approx(values.mean())


def test_a_threshold_below_min_score_is_really_applied(data, yolo, tmp_path):
    options = {"model": yolo, "frames": 4, "threshold": 0.3}
    for out, min_score in (("high", 0.7), ("low", 0.05)):
        score(data / "kitti_object", tmp_path / out, None, min_score=min_score, **options)
    high, low = (table(tmp_path / out, "detections") for out in ("high", "low"))
    assert 0.3 <= high.score.min() < 0.7
    assert high.matched.sum() == low.matched.sum()
    assert info(tmp_path / "high")["settings"]["min_score"] == 0.3


@pytest.mark.parametrize("recorded", ["dry", "rain", "fog"])
def test_where_a_distance_is_lost_stands_beside_the_rate_without_fog(drive_bag, tmp_path, recorded):
    options = {"labels": "/truth", "frames": 1, "recorded_weather": recorded, "classes": "car"}
    assert score(drive_bag, tmp_path / "a", **options).envelope.lost.empty
    lost = score(drive_bag, tmp_path / "b", fog=20, **options).envelope.lost
    assert set(lost.rate_without_fog.dropna()) == ({1} if recorded == "dry" else set())


def test_stated_weather_that_the_source_contradicts_is_refused(tmp_path):
    with pytest.raises(InputError, match="states its own"):
        score("hall", tmp_path, recorded_weather="snow")
