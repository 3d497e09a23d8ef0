"""`mufora check` from scenario to verdict. `check/` has the judge's own tests."""

from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseArray
from support import (
    FOUND,
    HALL_MODEL,
    ROOT,
    START_NS,
    info,
    scenario,
    squares,
    table,
    with_topic,
    write_bag,
)
from vision_msgs.msg import Detection2DArray

from mufora.messages import cdr


def failures(folder):
    return [f.get("message") for f in ElementTree.parse(f"{folder}/junit.xml").iter("failure")]


def test_each_sequence_gets_a_fresh_stack_and_its_own_verdict(mufora, square_bag):
    asked = FOUND | {"min_visibility_m": 50}
    file = scenario(square_bag, "prompt --name=0", asked, class_names="coco80", warm_up_s=0.2)
    said = mufora("check", file, "--out=run")
    assert [file.read_text().split() for file in Path().glob("seen-*")] == [list("012345")] * 2
    assert "light, 10 m: found 4 of 4" in said
    assert "at 8 to 10 m in 50 to 62.5 m visibility: found 4 of 4" in said
    assert "4 frames in warm-up" in Path("run/junit.xml").read_text()
    assert '<p class="verdict pass">PASSED: scenario' in Path("run/report.html").read_text()


def test_results_stamped_from_the_cloud_count(mufora, tmp_path):
    bag = write_bag(squares(weathers=["dry"]), tmp_path / "bag", sync="recorded")
    assert "found 6 of 6" in mufora("check", scenario(bag, "cloud"), "--out=run")


def test_3d_results_are_matched_in_space(mufora, dry_bag):
    assert "found 6 of 6" in mufora("check", scenario(dry_bag, "3d"), "--out=run")


def test_a_constant_box_on_the_target_fails_the_control(mufora, dry_bag):
    said = mufora("check", scenario(dry_bag, "constant"), "--out=run", code=1)
    assert "found 6 of 6" in said
    (failure,) = failures("run")
    assert "frozen or constant" in failure
    assert len(table("run")) == 6


def test_a_stack_on_trial_gets_neither_labels_nor_recorded_results(mufora, ros, dry_bag, tmp_path):
    poses = cdr.new("geometry_msgs/PoseArray", cdr.header(START_NS), [])
    bag = with_topic(dry_bag, tmp_path / "bag", "/people", [poses])

    people, labels = (
        ros.collect(PoseArray, "/people"),
        ros.collect(Detection2DArray, "/mufora/labels"),
    )
    conditions = ros.collect(DiagnosticArray, "/mufora/conditions")
    check = mufora.start("check", scenario(bag, "prompt --also=/mufora/labels"), "--record=kept")
    ros.follow(check)
    assert "The recorded /people did not play" in mufora.finish(check)
    assert people == labels == []
    told = [pair.value for m in conditions for pair in m.status[0].values if pair.key == "labels"]
    assert told == ["{}"] * 6
    # The recording keeps the labels, and its results do not answer for a silent stack.
    assert "/results" in mufora("info", "kept")
    mufora("check", scenario("kept", "silent", timeout=1), "--out=run", code=1)
    assert "/stack has published nothing on /results" in failures("run")[0]
    assert table("run")[["status", "timed_out"]].to_numpy().tolist() == [["unanswered", "/results"]]


def test_a_stack_that_reads_the_scoring_is_refused(mufora, dry_bag):
    assert "shows the labels" in mufora.refuses(
        "check", scenario(dry_bag, "prompt --also=/mufora/fused_answers")
    )


def test_a_crash_is_reported_with_its_output_and_not_waited_for(mufora, dry_bag):
    said = mufora(
        "check", scenario(dry_bag, "crash", timeout=3600), "--out=run", "--record=bag", code=1
    )
    assert "3 frames" in mufora("info", "bag")
    assert "the stack exited with code 7" in failures("run")[0]
    assert "--max-lag" not in said
    assert Path("run/stack.log").read_text() == "out of memory\n"
    assert info("run")["state"] == "failed"


def test_bad_stamps_are_named(mufora, dry_bag):
    assert "+1000.000 s off" in mufora("check", scenario(dry_bag, "skewed", timeout=1), code=1)


def test_real_time_counts_drops_as_failures(mufora, dry_bag):
    limit = {"max_latency_p99_ms": 5000}
    mufora(
        "check", scenario(dry_bag, "third --slow=0.05", limit, realtime=True), "--out=run", code=1
    )
    assert table("run").status.tolist() == ["ok", "dropped", "dropped"] * 2
    assert table("run").latency_ms.dropna().between(50, 5000).tolist() == [True] * 2
    assert "4 frames dropped" in failures("run")[0]


def test_a_model_takes_the_stacks_place(mufora, dry_bag):
    said = mufora("check", scenario(dry_bag, "crash"), "--model", HALL_MODEL, "--out=run", code=1)
    assert "found 0 of 6" in said
    assert set(table("run").model) == {"hall_model.py:detect"}
    assert not Path("run/stack.log").exists()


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
