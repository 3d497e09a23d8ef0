"""What RViz is given, and how its window ends a run. A script stands in for RViz itself."""

import json
import os
import sys
from pathlib import Path

import pytest
from support import HALL_MODEL, ROOT, eventually, info, scenario, table
from vehicle import Drive

SHOWN_IN_3D = ("/mufora/gauge", "/mufora/fused_cloud", "/mufora/markers")


@pytest.fixture
def rviz(mufora, monkeypatch):
    """Waits until these topics have shown something, and returns all that was seen."""
    Path("rviz2").write_text(f'#!/bin/sh\nexec {sys.executable} {ROOT}/test/ros/fake_rviz.py "$@"')
    Path("rviz2").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), os.pathsep)
    monkeypatch.setenv("DISPLAY", ":0")

    def seen():
        return json.loads(Path("seen.json").read_text()) if Path("seen.json").exists() else {}

    return lambda *topics: eventually(lambda: seen().keys() >= set(topics) and seen())


def test_a_paused_start_shows_its_first_frame_and_closing_is_a_clean_stop(mufora, rviz):
    words = "--model", HALL_MODEL, "--viewer=rviz", "--start-paused", "--out=run"
    replay = mufora.start("replay", *words)
    seen = rviz("/mufora/overlay", *SHOWN_IN_3D)
    assert (seen["/mufora/overlay"], seen["arguments"][1]) == (1, "run/layout.rviz")
    eventually(lambda: Path("run/run.json").exists())
    Path("closed").touch()
    assert "mufora:" not in mufora.finish(replay)
    assert (info("run")["state"], info("run")["counts"]["frames"]) == ("interrupted", 1)
    assert table("run").weather.tolist() == ["dry"]


def test_a_lidar_alone_shows_also_without_calibration(mufora, rviz, tmp_path):
    bag = Drive(0.3, []).write(tmp_path / "bag", mounts=None, ego=None)
    replay = mufora.start("replay", bag, "--model=none", "--viewer=rviz", "--out=run")
    assert "/mufora/overlay" not in Path(rviz(*SHOWN_IN_3D)["arguments"][1]).read_text()
    Path("closed").touch()
    mufora.finish(replay)


def test_a_check_whose_window_is_closed_does_not_pass(mufora, rviz, dry_bag):
    layout = (ROOT / "config/mufora.rviz").read_text()
    Path("own.rviz").write_text(layout)
    check = mufora.start("check", scenario(dry_bag, rate=0.2), "--viewer=rviz", "--layout=own.rviz")
    assert rviz("/mufora/markers")["arguments"][1] == "own.rviz"
    Path("closed").touch()
    mufora.finish(check, 1)
    assert Path("own.rviz").read_text() == layout


def test_without_a_display_or_its_layout_it_says_so(mufora, rviz, monkeypatch):
    assert "no such file" in mufora.refuses("replay", "--viewer=rviz", "--layout=gone.rviz")
    monkeypatch.delenv("DISPLAY")
    assert "no display" in mufora.refuses("replay", "--viewer=rviz")
