"""What is refused before anything runs."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from support import FOUND, ROOT, scenario

from mufora.check.plan import require_judgeable
from mufora.check.scenario import read_scenario
from mufora.errors import InputError
from mufora.sources.opening import open_source


def plan(path):
    read = read_scenario(Path(path))
    require_judgeable(read, open_source(read.options.source))


@pytest.mark.parametrize(
    ("asked", "options", "expected", "mended"),
    [
        ({"min_visibility_m": 30}, {}, "add the line `fog: [30]`", {"fog": [30]}),
        ({"min_visibility_m": 30}, {"fog": 200}, "`fog: [200, 30]`", {"fog": [200, 30]}),
        ({"max_rain_mmh": 20}, {}, "add the line `rain: [20]`", {"rain": [20]}),
        ({"within_m": 100}, {}, "set `within_m: 11`", {"within_m": 11}),
        (
            {"min_detection_rate": 0.999},
            {},
            "`min_detection_rate: 91%`",
            {"min_detection_rate": 0.91},
        ),
        ({"confidence": 0.99}, {}, "it takes 17 targets", {"confidence": 0.9}),
        ({}, {"warm_up_s": 1}, "lower `warm_up_s`", {"warm_up_s": 0.4}),
        ({}, {"frames": 1}, "the scenario has 2", {"frames": 2}),
        ({"class": "car"}, {}, 'class "car" at 8 to 10 m', {"class": "person"}),
    ],
)
def test_a_refusal_names_the_line_that_mends_it(
    mufora, square_bag, asked, options, expected, mended
):
    with pytest.raises(InputError) as raised:
        plan(scenario(square_bag, requirement=FOUND | asked, **options))
    assert expected in str(raised.value)
    if mended.keys() <= asked.keys():
        plan(scenario(square_bag, requirement=FOUND | asked | mended, **options))
    else:
        plan(scenario(square_bag, requirement=FOUND | asked, **options | mended))


@pytest.mark.parametrize(
    ("folder", "requirement", "expected"),
    [
        ("plain", FOUND, "has no labels"),
        ("labelled", FOUND, "no true distance"),
        ("labelled", {"max_latency_p99_ms": 100}, "realtime: true"),
        ("labelled", {"class": "car"}, "asks for nothing"),
        ("labelled", {"min_detection_rate": 95}, "0.95 or 95%"),
        ("labelled", {"min_detection_rate": "0,95"}, "0.95 or 95%"),
        ("labelled", {"min_detection_rate": "100%"}, "no number of targets shows 100%"),
        ("labelled", {"max_blind_gap_s": 1, "confidence": 0.9}, "add min_detection_rate"),
        ("labelled", FOUND | {"confidence": 0.3}, "not a score"),
        ("labelled", FOUND | {"whithin_m": 3}, "whithin_m: no such key"),
    ],
)
def test_what_could_pass_by_accident_is_refused(mufora, folder, requirement, expected):
    Path(folder).mkdir()
    cv2.imwrite(f"{folder}/a.png", np.zeros((40, 40, 3), np.uint8))
    if folder == "labelled":
        Path("labelled/a.txt").write_text("0 0.5 0.5 0.2 0.2")
        Path("labelled/classes.txt").write_text("person")
    with pytest.raises(InputError, match=expected):
        plan(scenario(folder, requirement=requirement))


def test_real_time_in_slow_motion_is_refused(mufora, square_bag):
    with pytest.raises(InputError, match="drop `rate`"):
        plan(scenario(square_bag, realtime=True, rate=0.5))


@pytest.mark.parametrize("name", ["detr_in_fog", "usual_stack"])
def test_the_examples_can_be_shown(name):
    plan(ROOT / f"examples/{name}.yaml")
