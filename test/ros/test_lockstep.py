"""Ordinary stacks in real processes, each with no option. A score tells which image it is of."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Imu
from support import START_NS, info, scenario, squares, table, with_topic, write_bag

from mufora.messages import cdr
from mufora.sources.stream import Stream


def answered_from():
    return ((table("run", "detections").score - 0.6) * 1000).round().tolist()


def seen():
    return [file.read_text().split() for file in Path().glob("seen-*")]


@pytest.mark.parametrize(
    ("stack", "options", "expected"),
    [
        ("detector --slow=0.2 --late=3 & tracker --period=0.1", {"rate": 3}, range(6)),
        ("client & server --slow=0.2 & tracker", {}, range(6)),
        ("now --slow=0.05", {}, range(6)),
        ("worker --slow=0.2", {}, range(6)),
        ("hiccup", {"max_lag": 0.3}, range(6)),
        ("holding", {"max_lag": 0.1}, range(6)),
        ("third --slow=0.2", {"max_lag": 0.2}, [0, 0, 0, 3, 3, 3]),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_each_frame_is_scored_with_its_own_image(mufora, dry_bag, stack, options, expected):
    mufora("check", scenario(dry_bag, stack, **options), "--out=run")
    assert seen() == [list("012345")]
    assert answered_from() == list(expected)
    assert info("run")["not_repeatable"] == []


def test_a_fast_camera_that_shares_stamps_with_a_lidar(mufora, tmp_path):
    made = squares(9, ["dry"], period_ns=33_333_333)
    (sequence,) = made.sequences
    clouds = {"lidar0": Stream(sequence.stamps_ns[::3], sequence.clouds["lidar0"].load)}
    made = replace(made, sequences=[replace(sequence, clouds=clouds)])
    bag = write_bag(made, tmp_path / "bag", sync="recorded")
    mufora("check", scenario(bag, "prompt --slow=0.05"), "--out=run")
    assert answered_from() == list(range(9))


def test_no_message_of_a_fast_imu_is_lost(mufora, dry_bag, tmp_path):
    still = cdr.load(serialize_message(Imu()), "sensor_msgs/msg/Imu")
    stamps_ns = START_NS + np.arange(100) * 5_000_000 + 1000
    imus = [replace(still, header=cdr.header(int(ns))) for ns in stamps_ns]
    bag = with_topic(dry_bag, tmp_path / "bag", "/imu", imus)
    mufora("check", scenario(bag, "imu --slow=0.05"), "--out=run")
    assert answered_from() == [0, 20, 40, 60, 80, 100]


@pytest.mark.parametrize(
    ("stack", "expected"),
    [
        ("hidden --slow=0.2", "stack.py works in a thread outside its callbacks"),
        ("detector --slow=0.2 & tracker --period=-0.05", "while the clock stands still"),
        ("polling --period=-0.1 & tracker", "wakes by itself"),
    ],
    ids=["thread behind a timer", "wall timer", "wall timer upstream"],
)
def test_hidden_work_is_found_out(mufora, dry_bag, stack, expected):
    check = mufora.start("check", scenario(dry_bag, stack), "--out=run")
    said = check.communicate()[0]
    assert expected in next(line for line in said.splitlines() if "not repeatable" in line)


def test_a_hung_detector_behind_a_tracker_is_named(mufora, dry_bag):
    stack = "detector --hang-at=3 & tracker"
    said = mufora("check", scenario(dry_bag, stack, timeout=1), "--out=run", code=1)
    assert "FAIL  the run: to its end: /detector has not responded" in said
    assert "--max-lag" not in said


def test_a_node_that_comes_after_the_wait_ends_the_run(mufora, dry_bag):
    stack = "detector --late=5 & tracker"
    said = mufora("check", scenario(dry_bag, stack, timeout=0.5, max_lag=9, rate=0.05), code=1)
    assert "/detector joined the stack after the first frames" in said
    assert "started without data on /detections, which /tracker subscribes to" in said
