import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import yaml
from support import hall_frame

from mufora.evaluate.rows import Outcome, scored_targets
from mufora.frames import Conditions
from mufora.frames.classes import ClassNames
from mufora.fuse.fusion import Fused
from mufora.options import ScoringOptions
from mufora.ros.drawing import apart
from mufora.view.gauge import Gauge, readings
from mufora.view.layout import BASE_LAYOUT, Setup, layout_for
from mufora.view.overlay import MISSED, draw_cameras
from mufora.view.scene import Scene


def scene(scores, conditions=None, **scoring):
    frame = hall_frame("dry_light_10m")
    frame = replace(frame, conditions=conditions or frame.conditions)
    found = replace(frame.labels["left"], score=np.array(scores))
    outcomes = [Outcome(frame, "left", "m", found=found)]
    targets = scored_targets(outcomes, ScoringOptions.load(**scoring), ClassNames())
    return Scene(frame, {"left": Fused(found)}, targets=targets)


def red(image):
    return np.argwhere((image == MISSED).all(axis=2))


def test_only_missed_targets_are_red():
    assert not len(red(draw_cameras(scene([0.9, 0.9, 0.9]))))
    assert not len(red(draw_cameras(scene([0.9, 0.2, 0.9], classes="person"))))
    lost = scene([0.9, 0.2, 0.9])
    pixels = red(draw_cameras(lost))
    assert [*pixels.min(axis=0)[::-1], *pixels.max(axis=0)[::-1]] == pytest.approx(
        lost.frame.labels["left"].xyxy[1], abs=5
    )
    ((place, range_m),) = lost.missed_places()
    assert (place[0], range_m) == pytest.approx((10, 10.2), abs=0.3)


@pytest.mark.parametrize(
    ("conditions", "visibility", "rate"),
    [
        (Conditions(), "unknown", ("rain", "unknown")),
        (Conditions("dry", visibility_smoothed_m=math.inf), "clear", ("rain", "none")),
        (Conditions("fog", visibility_smoothed_m=59.6, rain_rate_mmh=0), "60 m", ("rain", "none")),
        (Conditions("rain", None, False, 4023, 4023, 12.5), "4.0 km", ("rain", "12.5 mm/h")),
        (Conditions("snow", snow_rate_mmh=2), "unknown", ("snow", "2 mm/h")),
    ],
)
def test_the_gauge_names_the_weather_and_draws_in_any(conditions, visibility, rate):
    assert readings(conditions) == [("visibility", visibility), rate]
    gauge = Gauge()
    gauge.add(scene([0.9, 0.2, 0.9], conditions))
    before, gauge.state = gauge.draw(), "paused"
    assert len(red(before))
    assert not np.array_equal(before, gauge.draw())


def test_a_miss_is_plotted_farther_right_in_thicker_fog():
    def column(visibility_m):
        gauge = Gauge()
        gauge.add(scene([0.9, 0.2, 0.9], Conditions("fog", visibility_smoothed_m=visibility_m)))
        return red(gauge.draw()[100:, 380:])[:, 1].mean()

    assert column(500) + 100 < column(50) < column(10) - 100


def test_results_are_shown_under_their_new_names():
    renamed = scene([0.9] * 3).renamed(ClassNames(("car=vehicle",)).rename)
    assert "vehicle" in renamed.detections("left").label


def test_labels_in_a_row_do_not_cover_each_other():
    labels = [(np.array([10.0, y, 1]), "person\n10m", MISSED) for y in (0, 0.3, 0.6, 9)]
    places = [place for _, (place, _, _) in apart(labels, 0.5)]
    assert all(abs(a[2] - b[2]) >= 1 for a, b in combinations(places[:3], 2))
    assert places[3][2] == places[0][2]


def test_the_layout_follows_the_rig():
    def parts(setup):
        layout = yaml.safe_load(layout_for(setup))
        displays = layout["Visualization Manager"]["Displays"]
        topics = {own["Topic"]["Value"] for own in displays if "Topic" in own}
        return topics, layout["Window Geometry"]["QMainWindow State"]

    usual, state = parts(Setup())
    assert state == yaml.safe_load(BASE_LAYOUT.read_text())["Window Geometry"]["QMainWindow State"]
    assert parts(Setup(has_cameras=False))[0] == usual - {"/mufora/overlay"}
    assert parts(Setup(has_lidars=False))[1] != state
    raw = parts(Setup(raw_image="/front", raw_clouds=("/top",)))[0]
    assert raw >= {"/front", "/top", "/mufora/markers"}
