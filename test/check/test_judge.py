"""Verdicts from run folders, without any process."""

import pandas as pd
import pytest
from support import score
from vehicle import Camera, Drive, Thing

from mufora.check.judge import blind_gaps_s, judge
from mufora.check.scenario import Requirement, Scenario
from mufora.options import Options


def verdicts(analysis, **limits):
    scenario = Scenario("", Options(), 0, [Requirement(**{"class": "car"} | limits)])
    return judge(scenario, analysis)[0]


@pytest.mark.parametrize(
    ("objects", "expected_s"),
    [
        ({"a": "++++"}, 0),
        ({"a": "+--+-"}, 0.2),
        ({"a": "-+-+", "b": "+-+-"}, 0.1),
        ({"#1": "-+-+", "#2": "+-+-"}, 0.4),
        ({"a": "-??-??+"}, 0.6),
        ({"a": "-- --"}, 0.2),
    ],
    ids=str,
)
def test_a_blind_gap_follows_its_object(objects, expected_s):
    """+ is a hit, - a miss, ? an unlabelled frame, and a space one without the object."""
    marks = next(iter(objects.values()))
    frames = pd.DataFrame({"truth": ["" if mark == "?" else "labels" for mark in marks]})
    frames = frames.assign(sequence="s", variant="v", sensor="c", stamp_ns=frames.index * 10**8)
    rows = [
        (row, name, mark == "+")
        for name, own in objects.items()
        for row, mark in enumerate(own)
        if mark in "+-"
    ]
    targets = pd.DataFrame(rows, columns=["row", "object", "hit"])
    assert blind_gaps_s(targets, frames).max() == pytest.approx(expected_s)


def test_a_gap_goes_on_across_distances(tmp_path):
    made = Drive(1, [Camera()], things=[Thing("a", "car", (45, 0))], speed_ms=30, yaw_rate=0)
    bag = made.write(tmp_path / "bag", labels="3d")
    blind = score(bag, tmp_path / "run", lambda image: ([], [], []), labels="/truth")
    judged = verdicts(blind, max_blind_gap_s=0.6)
    assert len(judged) > 2
    assert all("blind for up to 1 s (!)" in verdict.measured for verdict in judged)


def test_a_camera_without_any_labels_fails(tmp_path):
    bag = Drive(0.2).write(tmp_path / "bag", labels="2d")
    analysis = score(bag, tmp_path / "run", labels="/truth/front", cameras="front,rear")
    failed = [v.where for v in verdicts(analysis, min_detection_rate=0.9) if not v.passed]
    assert failed == ["rear"]


def test_a_run_that_is_judged_anew_loses_its_old_verdicts(drive_bag, tmp_path):
    run = score(drive_bag, tmp_path, frames=1).run
    run.info["check"] = [{"passed": True}]
    assert "check" in run.judged_with().info
    assert "check" not in run.judged_with(threshold=0.99).info
