import sys
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from support import ROOT, STACK, assert_same_rows, info, squares, table, write_bag

FOUND = {"class": "person", "within_m": 30, "min_visibility_m": 50, "min_detection_rate": "95%"}


def scenario(source, habit, requirement=FOUND, **options):
    content = {
        "source": str(source),
        "stack": f"{sys.executable} {STACK} {habit}",
        "results": "/results",
    }
    Path("scenario.yaml").write_text(
        yaml.safe_dump(content | {"requirements": [requirement]} | options)
    )
    return "scenario.yaml"


def failures(folder):
    return [f.get("message") for f in ElementTree.parse(f"{folder}/junit.xml").iter("failure")]


def seen():
    return [file.read_text().split() for file in Path().glob("seen-*")]


def test_a_late_slow_stack_sees_every_frame_and_scores_the_same_at_any_rate(mufora, square_bag):
    for out, rate in (("a", "max"), ("b", 3)):
        said = mufora(
            "check",
            scenario(square_bag, "prompt --late=3 --slow=0.2", rate=rate, sequence="fog"),
            "--out",
            out,
        )
    assert "PASSED" in said
    assert seen() == [list("012345")] * 2
    assert_same_rows("a", "b")


@pytest.mark.parametrize(
    ("habit", "max_lag", "answered_from"),
    [
        ("timer", 0, [0, 1, 2, 3, 4, 5]),
        ("holding", 0.1, [0, 1, 2, 3, 4, 4]),
        ("third", 0.2, [0, 0, 0, 3, 3, 3]),
    ],
)
def test_stacks_with_a_rhythm_of_their_own(mufora, square_bag, habit, max_lag, answered_from):
    for out in "ab":
        mufora(
            "check",
            scenario(square_bag, f"{habit} --slow=0.2", max_lag=max_lag, sequence="fog"),
            "--out",
            out,
        )
    assert seen() == [list("012345")] * 2
    assert ((table("a", "detections").score - 0.6) * 1000).round().tolist() == answered_from
    assert_same_rows("a", "b")


def test_each_sequence_gets_a_fresh_stack_and_its_own_verdict(mufora, square_bag):
    said = mufora(
        "check",
        scenario(square_bag, "prompt --name=0", class_names="coco80", warm_up_s=0.2),
        "--out=run",
    )
    assert seen() == [list("012345")] * 2
    assert "light, 10 m: found 4 of 4" in said
    assert "fog 60 m, 10 m: found 4 of 4" in said
    assert "4 frames left out as warm-up" in said


def test_results_stamped_from_the_cloud_count(mufora, tmp_path):
    bag = write_bag(squares(weathers=["dry"]), tmp_path / "bag", sync="recorded")
    assert "found 6 of 6" in mufora("check", scenario(bag, "cloud"), "--out=run")


def test_3d_results_are_matched_in_space(mufora, square_bag):
    assert "found 6 of 6" in mufora(
        "check", scenario(square_bag, "3d", sequence="dry"), "--out=run"
    )


def test_a_constant_box_fails(mufora, square_bag):
    mufora("check", scenario(square_bag, "constant", sequence="dry"), "--out=run", code=1)
    assert "found 0 of 6 (1 object) (!); 1.00 false per frame" in failures("run")[0]


def test_a_silent_stack_fails_even_on_a_recording_of_a_good_one(mufora, square_bag):
    mufora(
        "check", scenario(square_bag, "prompt", sequence="dry"), "--out=good", "--record=recorded"
    )
    assert "/results" in mufora("info", "recorded")
    said = mufora("check", scenario("recorded", "silent", timeout=0.3), "--out=run", code=1)
    assert "--max-lag" in said
    assert "--max-lag" in failures("run")[0]
    assert (
        table("run")[["status", "timed_out"]].to_numpy().tolist()
        == [["unanswered", "/results"]] * 3
    )


def test_a_crash_is_reported_and_not_waited_for(mufora, square_bag):
    mufora(
        "check", scenario(square_bag, "crash", timeout=3600), "--out=run", "--record=bag", code=1
    )
    assert "3 frames" in mufora("info", "bag")
    assert "the stack exited with code 7" in failures("run")[0]
    assert info("run")["state"] == "failed"


@pytest.mark.parametrize(
    ("habit", "expected"), [("skewed", "+1000.000 s off"), ("unstamped", "are empty")]
)
def test_bad_stamps_are_named(mufora, square_bag, habit, expected):
    assert expected in mufora(
        "check", scenario(square_bag, habit, timeout=0.5), "--out=run", code=1
    )


def test_real_time_counts_drops_as_failures(mufora, square_bag):
    limit = {"max_latency_p99_ms": 5000}
    mufora("check", scenario(square_bag, "prompt", limit, realtime=True, sequence="dry"), "--out=a")
    mufora(
        "check",
        scenario(square_bag, "third", limit, realtime=True, sequence="dry"),
        "--out=b",
        code=1,
    )
    assert table("b").status.tolist() == ["ok", "dropped", "dropped"] * 2
    assert "4 frames dropped" in failures("b")[0]


def test_a_requirement_that_matches_nothing_fails(mufora, square_bag):
    mufora(
        "check",
        scenario(square_bag, "prompt", FOUND | {"within_m": 5}, frames=1, sequence="dry"),
        "--out=run",
        code=1,
    )
    assert failures("run") == ["matched no frame"]


@pytest.mark.parametrize(
    ("folder", "requirement", "expected"),
    [
        ("ohaze/hazy", FOUND, "has no labels"),
        ("dawn_fog", FOUND, "no true distance"),
        ("dawn_fog", {"max_latency_p99_ms": 100}, "realtime: true"),
        ("dawn_fog", {"class": "car"}, "asks for nothing"),
        ("dawn_fog", {"min_detection_rate": 95}, "0.95 or 95%"),
        ("dawn_fog", {"min_detection_rate": "0,95"}, "0.95 or 95%"),
        ("dawn_fog", FOUND | {"whithin_m": 3}, "whithin_m: no such key"),
    ],
)
def test_what_could_pass_by_accident_is_refused(mufora, data, folder, requirement, expected):
    assert expected in mufora.refuses("check", scenario(data / folder, "prompt", requirement))


@pytest.mark.skipif(
    not all(
        map(
            find_spec,
            ("message_filters", "cv_bridge", "sensor_msgs_py", "tf_transformations", "open3d"),
        )
    ),
    reason="needs message_filters, cv_bridge, sensor_msgs_py, tf_transformations and Open3D",
)
def test_the_example_stack_passes(mufora):
    assert "PASSED" in mufora("check", ROOT / "examples/usual_stack.yaml")
