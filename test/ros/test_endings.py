import os
import resource
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest
from support import (
    HALL_MODEL,
    STACK,
    eventually,
    info,
    rows_written,
    scenario,
    squares,
    table,
    write_bag,
)

from mufora.evaluate.run import read_run


def running(mufora, *more):
    replay = mufora.start(
        "replay",
        "--sequence=fog_10m",
        "--rate=1",
        "--loop",
        "--model",
        HALL_MODEL,
        "--out=run",
        *more,
        start_new_session=True,
    )
    rows_written("run", 2)
    return replay, psutil.Process(replay.pid).children(recursive=True)


def gone(processes):
    return not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in processes)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_everything_with_results_saved(mufora, number):
    replay, children = running(mufora, "--record=bag")
    (os.killpg if number == signal.SIGINT else os.kill)(replay.pid, number)
    said = mufora.finish(replay, 128 + number)
    assert "Traceback" not in said
    assert gone(children)
    assert info("run")["state"] == "interrupted"
    assert len(read_run(Path("run")).frames) == info("run")["counts"]["frames"] >= 2
    assert "warning" not in mufora("info", "bag")


@pytest.mark.parametrize("node", ["replay", "detector", "fusion", "metrics"])
def test_a_killed_node_stops_the_run_with_its_reason(mufora, node):
    replay, children = running(mufora)
    next(child for child in children if f"mufora.ros.nodes.{node}" in child.cmdline()).kill()
    assert f"mufora_{node} was ended by SIGKILL" in mufora.finish(replay, 1)
    assert gone(children)
    assert info("run")["state"] != "complete"
    assert len(read_run(Path("run")).frames) >= 2


def test_a_second_run_is_refused_and_a_killed_one_leaves_no_child(mufora, square_bag):
    replay, children = running(mufora, "--stack", f"exec {sys.executable} {STACK} silent")
    assert "ROS_DOMAIN_ID" in mufora.refuses("replay", square_bag, "--out=other")
    replay.kill()
    eventually(lambda: gone(children), 10)


def test_memory_is_flat_from_50_to_1500_frames(mufora, tmp_path):
    peaks = []
    for frames in (50, 1500):
        bag = write_bag(squares(frames, ["fog"]), tmp_path / "bag")
        stack = f"{sys.executable} {STACK} prompt"
        replay = mufora.start(
            "replay",
            bag,
            "--model=none",
            "--wait-for=/results",
            "--stack",
            stack,
            f"--out={frames}",
        )
        peak = {}
        while replay.poll() is None:
            for child in psutil.Process(replay.pid).children():
                try:
                    name, status = child.cmdline()[2], Path(f"/proc/{child.pid}/status").read_text()
                    # Only while frames flow: the report then reads the whole table.
                    if (
                        Path(f"{frames}/frames.csv").exists()
                        and info(f"{frames}")["state"] == "running"
                    ):
                        peak[name] = max(
                            peak.get(name, 0), int(status.split("RssAnon:")[1].split()[0])
                        )
                except (psutil.Error, OSError, IndexError):
                    pass
            time.sleep(0.02 if frames == 50 else 0.3)
        mufora.finish(replay)
        assert table(f"{frames}").status.tolist() == ["ok"] * frames
        peaks.append(peak)
        for file in bag.iterdir():
            file.unlink()
    assert len(peaks[0]) == 3
    for name, kilobytes in peaks[0].items():
        assert peaks[1][name] < kilobytes + 30_000, name


def test_a_full_disk_keeps_finished_frames(mufora):
    options = "--sequence=fog_10m", "--model", HALL_MODEL
    mufora("benchmark", *options, "--out=whole")

    def limit():  # A write past it fails as on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    said = mufora("benchmark", *options, "--out=run", code=1, preexec_fn=limit)
    assert said.count("\n") == 1
    assert "free some space" in said
    assert 0 < len(read_run(Path("run")).frames) < 30
    assert info("run")["state"] == "failed"
    assert "resuming" in mufora("benchmark", *options, "--out=run")
    assert Path("run/detections.csv").read_bytes() == Path("whole/detections.csv").read_bytes()
    for form in ("--format=mcap", "--format=sqlite3"):
        said = mufora("convert", "hall", "bag", form, options[0], code=1, preexec_fn=limit)
        assert said.count("\n") == 1
        assert "free some space" in said
    assert sorted(path.name for path in Path().iterdir()) == ["run", "whole"]


def test_a_full_disk_ends_a_check_with_one_line(mufora, dry_bag, monkeypatch):
    Path("sitecustomize.py").write_text(FULL_DISK)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), os.pathsep)
    said = mufora("check", scenario(dry_bag), "--out=run", code=1).splitlines()
    (line,) = [line for line in said if not line.startswith(("warning", "waiting"))]
    assert "free some space" in line


FULL_DISK = """
import errno, os, sys
def refuse(event, arguments):
    name = str(arguments[0]) if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) else ""
    if name.endswith((".csv", ".json", ".xml")):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
sys.addaudithook(refuse)
"""
