"""Verdicts from run folders, without any process."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from support import score
from vehicle import Camera, Drive, Thing

from mufora.check.judge import judge
from mufora.check.junit import write_junit
from mufora.check.limits import stretches_s
from mufora.check.scenario import Requirement, Scenario
from mufora.check.verdict import worst
from mufora.evaluate.control import control_lines
from mufora.evaluate.rows import Outcome, rows_of
from mufora.evaluate.run import read_run
from mufora.evaluate.run_writer import RunWriter
from mufora.frames import Conditions, Detections, Frame
from mufora.frames.classes import ClassNames
from mufora.options import Options
from mufora.report.analysis import Analysis
from mufora.report.build import write_report

BOX, OPTIONS, NAMES = [10, 10, 50, 50], Options.load(model="none", classes="car"), ClassNames(())
FAR_BOX = [200, 200, 240, 240]
RATE = {"min_detection_rate": 0.95}
EDGE = RATE | {"within_m": 30, "min_visibility_m": 50}


def part(marks, at_m=30, fog=None, rain=0.0, lighting="light", **outcome):
    """Frames at 10 Hz: + a hit, - a miss, x unreadable, ? unlabelled, and . an empty road."""
    weather = "fog" if fog else "rain" if rain else "dry"
    conditions = Conditions(weather, lighting, True, fog, fog, rain)
    return [(mark, at_m, conditions, outcome) for mark in marks]


@pytest.fixture
def made(tmp_path):
    def run(*sequences, control=(), apart=False, **facts):
        """With `apart`, the frames are unrelated images."""
        writer = RunWriter(tmp_path / "run", OPTIONS.as_parameters(), "replay")
        for number, parts in enumerate(sequences):
            for index, (mark, at_m, conditions, more) in enumerate(parts):
                ids = ["" if apart else "a"]
                car = Detections.of([BOX], [1], ["car"], [(0, 0, at_m)], ids)
                labels = {"?": {}, ".": {"cam": Detections.of()}}.get(mark, {"cam": car})
                frame = Frame(f"s{number}", str(index), (10 + index) * 10**8, conditions)
                frame = replace(frame, labels=labels, stamped=not apart)
                status, found = "unreadable" if mark == "x" else "ok", car if mark == "+" else None
                outcome = Outcome(frame, "cam", "m", status, found, latency_ms=9, result_age_ms=0)
                outcome = replace(outcome, **more)
                writer.add(rows_of(outcome, OPTIONS.scoring, NAMES))
        for after_s, boxes in control:
            found = boxes and Detections.of(boxes, [1] * len(boxes), ["car"] * len(boxes))
            blank = replace(outcome, found=Detections.of() if boxes == [] else found)
            writer.add_control(control_lines([blank], after_s, OPTIONS.scoring, NAMES))
        writer.save(**facts)
        writer.close("complete")
        return Analysis(read_run(writer.folder))

    return run


def verdicts(analysis, warm_up_s=0, **limits):
    scenario = Scenario("", OPTIONS, warm_up_s, [Requirement(**{"class": "car"} | limits)])
    return judge(scenario, analysis)[0]


def outcome(analysis, **limits):
    """Return it with the text of all that does not pass."""
    every = verdicts(analysis, **limits)
    text = "\n".join(f"{v.where}: {v.text}" for v in every if v.outcome != "pass")
    return worst(v.outcome for v in every), text


EDGE_HITS = part("+" * 20, fog=60)
RAIN_HITS = part("+" * 20, rain=8)


@pytest.mark.parametrize(
    ("sequences", "limits", "expected", "said"),
    [
        ([EDGE_HITS], EDGE, "pass", ""),
        ([part("+" * 19 + "-", 24, 50)], EDGE, "pass", ""),
        ([part("+" * 18 + "--", fog=60)], EDGE, "fail", "found 18 of 20"),
        ([part("+" * 19, fog=60)], EDGE, "not shown", "it takes 20 targets"),
        ([part("--", fog=60)], EDGE, "fail", "found 0 of 2"),
        ([part("+" * 99, 23.9, 60)], EDGE, "not shown", "at 24 to 30 m"),
        ([part("+" * 99, fog=63)], EDGE, "not shown", "in 50 to 62.5 m visibility"),
        ([part("+" * 16, 40)], EDGE | {"within_m": 100}, "not shown", "no target"),
        ([EDGE_HITS, part("-" * 20, fog=49), part("-" * 20, 31, 60)], EDGE, "pass", ""),
        ([EDGE_HITS], EDGE | {"max_rain_mmh": 10}, "not shown", "in 7.5 to 10 mm/h"),
        ([EDGE_HITS, RAIN_HITS], EDGE | {"max_rain_mmh": 10}, "pass", ""),
        # Thin cells: their misses count, and their hits make up for nothing.
        ([EDGE_HITS, part("+-", 10)], EDGE, "pass", ""),
        ([EDGE_HITS, part("+-", 10), part("+-", 20, 60)], EDGE, "fail", "together: found 22 of 24"),
        ([EDGE_HITS, part("+-", 10), part("+-", 20)], EDGE, "fail", "22 of 24 with thinner"),
        ([part("+" * 37 + "--", fog=60), part("+" * 19, 10, 60)], EDGE, "fail", "37 of 39"),
        ([EDGE_HITS * 20, part("-" * 5, lighting="dark")], EDGE, "fail", "dark, 30 m: found 0"),
        ([EDGE_HITS * 20, part("+" * 30 + "---", 10)], EDGE, "fail", "light, 10 m: found 30"),
        ([EDGE_HITS * 20], EDGE | {"confidence": 0.9}, "not shown", "45 or more objects"),
        # Lost frames.
        ([EDGE_HITS + part("x?", fog=60)], EDGE, "pass", ""),
        (
            [EDGE_HITS, part("xxx", rain=3)],
            EDGE,
            "not shown",
            "3 frames unreadable; nothing is left",
        ),
        ([EDGE_HITS, part("???", rain=3)], EDGE, "not shown", "without usable labels; nothing"),
        ([EDGE_HITS + part("x", 10, 60)], EDGE, "not shown", "left of fog 60 m at 10 m"),
        ([part("-", 10, 60) + EDGE_HITS], EDGE | {"warm_up_s": 0.1}, "not shown", "in warm-up"),
        ([EDGE_HITS + part("xxx", fog=60)], EDGE, "not shown", "over a tenth are unreadable"),
        ([EDGE_HITS, part("++", np.nan, 60)], EDGE, "pass", ""),
        ([EDGE_HITS, part("--", np.nan, 60)], EDGE, "not shown", "2 such targets were missed"),
        # The other limits.
        ([part("++??++")], {"max_blind_gap_s": 0.2}, "pass", ""),
        ([part("+++???")], {"max_blind_gap_s": 0.2}, "not shown", "0.3 s pass without a labelled"),
        ([part("++--++")], {"max_blind_gap_s": 0.2}, "pass", ""),
        ([part("+--", 30) + part("-+", 10, 60)], {"max_blind_gap_s": 0.2}, "fail", "up to 0.3 s"),
        (
            [part("+--", fog=50) + part("-", fog=49) + part("-+", fog=50)],
            {"max_blind_gap_s": 0.2, "min_visibility_m": 50},
            "fail",
            "up to 0.3 s",
        ),
        ([part("---")], {"max_blind_gap_s": 1}, "not shown", "no object is there for longer"),
        ([part("+++")], {"min_result_rate_hz": 10}, "pass", ""),
        ([part("+") + part("..", result_age_ms=1)], {"min_result_rate_hz": 4}, "fail", "3.33"),
        ([part("+++")], {"max_latency_p99_ms": 9}, "pass", ""),
        ([part("++") + part(".", latency_ms=50)], {"max_latency_p99_ms": 9}, "fail", "50.0 ms"),
        ([part("+++")], {"max_latency_p99_ms": 9, "min_visibility_m": 50}, "not shown", "no frame"),
        ([part("++..")], {"max_false_positives_per_frame": 0}, "pass", ""),
        (
            [part("++") + part(".", found=Detections.of([BOX], [1], ["car"]))],
            {"max_false_positives_per_frame": 0.5},
            "fail",
            "no target: 1.00 false per frame",
        ),
        (
            [part("..", status="unanswered")],
            {"max_false_positives_per_frame": 1},
            "fail",
            "no result",
        ),
    ],
)
def test_verdicts(made, sequences, limits, expected, said):
    result, text = outcome(made(*sequences), **limits)
    assert result == expected, text
    assert said in text


@pytest.mark.parametrize(("count", "expected"), [(58, "not shown"), (59, "pass")])
def test_confidence_judges_the_lower_bound(made, count, expected):
    assert outcome(made(part("+" * count), apart=True), **RATE, confidence=0.95)[0] == expected


def test_a_grid_of_blind_boxes_fails_without_a_limit_on_false_alarms(made):
    corners = np.mgrid[10:240:10, 10:170:10].reshape(2, -1).T
    grid = Detections.of(np.hstack([corners, corners + 40]), [0.9] * 368, ["car"] * 368)
    result, text = outcome(made(part("+" * 20, found=grid)), **RATE)
    assert result == "fail"
    assert "367.00 false per frame" in text


@pytest.mark.parametrize(
    ("label", "best", "expected"),
    [("2", 0.9, 'but some have "2"'), ("car", 0, "has the score 0"), ("car", 0.3, "scores 0.3,")],
)
def test_why_nothing_can_match_is_named(made, label, best, expected):
    found = Detections.of([BOX], [best], [label])
    assert expected in outcome(made(part("+" * 20, found=found)), **RATE)[1]


@pytest.mark.parametrize(
    ("facts", "expected", "said"),
    [
        ({"control": [(1.9, [BOX]), (2.4, [])]}, "pass", ""),
        ({"control": [(2, [BOX])]}, "fail", "frozen or constant"),
        ({"control": [(2, [FAR_BOX])]}, "fail", "frozen or constant"),
        ({"control": [(0, [BOX]), (2.5, None)]}, "not shown", "does not answer those"),
        ({"unread_cameras": ["rear"]}, "not shown", "rear: it has labels"),
        ({"faults": {"a score outside 0 to 1": 2}}, "fail", "outside 0 to 1 in 2 frames"),
        ({"planned_frames": 21}, "not shown", "not every frame was played"),
        ({"error": "it crashed"}, "fail", "it crashed"),
    ],
)
def test_what_spoils_a_whole_run(made, facts, expected, said):
    result, text = outcome(made(EDGE_HITS, **facts), **EDGE)
    assert result == expected
    assert said in text


def test_a_phantom_that_was_there_all_along_is_no_frozen_target(made):
    found = Detections.of([BOX, FAR_BOX], [1, 1], ["car", "car"])
    assert (
        outcome(made(part("+" * 20, found=found), control=[(2.5, [FAR_BOX])]), **RATE)[0] == "pass"
    )


def test_in_real_time_a_growing_backlog_lowers_the_result_rate(made):
    analysis = made([frame for n in range(30) for frame in part("+", latency_ms=140 + 40 * n)])
    assert outcome(analysis, min_result_rate_hz=9.5)[0] == "pass"
    analysis.run.info["settings"]["realtime"] = True
    assert "7.3 results/s" in outcome(analysis, min_result_rate_hz=9.5)[1]


def test_a_camera_that_falls_silent_is_not_shown(made):
    analysis = made(part("+" * 40), part("+" * 20, sensor="rear") + part("+" * 20))
    assert "rear: it has no data for 2 s of s1" in outcome(analysis, **RATE)[1]


def test_report_and_junit_give_limit_value_and_frames(made, tmp_path):
    analysis = made(part("+-" * 10, fog=60))
    judged = verdicts(analysis, **EDGE)
    write_junit(tmp_path / "junit.xml", "name", judged, [])
    failure = next(ElementTree.parse(tmp_path / "junit.xml").iter("failure"))
    assert failure.get("message") == "found 10 of 20 (1 object) [min_detection_rate: 95%]"
    assert failure.text.splitlines() == [f"s0 recorded cam {n}" for n in range(1, 20, 2)]
    analysis.run.info.update(check=[v.as_json() for v in judged], verdict="FAILED: <b>")
    write_report(analysis)
    page = (tmp_path / "run/report.html").read_text()
    assert page.partition("</h1>\n")[2].startswith('<p class="verdict fail">FAILED: &lt;b&gt;')
    for cell in ("min_detection_rate: 95%", "found 10 of 20 (1 object)", "s0 recorded cam 19"):
        assert f"<td>{cell}</td>" in page


@pytest.mark.parametrize(
    ("objects", "expected_s"),
    [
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
    rows = [(row, name) for name, own in objects.items() for row, m in enumerate(own) if m == "-"]
    missed = pd.DataFrame(rows, columns=["row", "object"])
    assert stretches_s(missed, missed.row >= 0, frames).max() == pytest.approx(expected_s)


def test_a_gap_goes_on_across_distances(tmp_path):
    made = Drive(1, [Camera()], things=[Thing("a", "car", (45, 0))], speed_ms=30, yaw_rate=0)
    bag = made.write(tmp_path / "bag", labels="3d")
    blind = score(bag, tmp_path / "run", lambda image: ([], [], []), labels="/truth")
    assert "blind for up to 1 s, to a in" in outcome(blind, max_blind_gap_s=0.6)[1]


def test_a_camera_without_any_labels_is_not_shown(tmp_path):
    bag = Drive(0.2).write(tmp_path / "bag", labels="2d")
    analysis = score(bag, tmp_path / "run", labels="/truth/front", cameras="front,rear")
    result, text = outcome(analysis, min_detection_rate=0.5)
    assert result == "not shown"
    assert text.startswith("rear: no frame has labels")


def test_a_run_that_is_judged_anew_loses_its_old_verdicts(drive_bag, tmp_path):
    run = score(drive_bag, tmp_path, frames=1).run
    run.info["check"] = [{"passed": True}]
    assert "check" in run.judged_with().info
    assert "check" not in run.judged_with(threshold=0.99).info
