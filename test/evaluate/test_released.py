"""What release 0.1.0 stored opens whole."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import hall_frame, source, table, write_bag

from mufora.evaluate.run import read_run
from mufora.report.analysis import Analysis
from mufora.report.build import write_report


@pytest.fixture
def released(data, tmp_path):
    return shutil.copytree(data / "released/0.1.0", tmp_path / "old", copy_function=shutil.copyfile)


def test_every_stored_cell_of_the_run_is_read(released, tmp_path):
    read_run(released / "run").saved_as(tmp_path / "new")
    for name in ("frames", "detections", "labels", "sensors"):
        old, new = table(released / "run", name), table(tmp_path / "new", name)
        assert len(old)
        pd.testing.assert_frame_equal(old, new[old.columns], check_dtype=False)


def test_its_report_gives_the_same_hits_and_keeps_every_old_file(released):
    run = released / "run"
    run.chmod(0o755)
    before = {file.name: file.read_bytes() for file in run.iterdir()}
    for _ in range(2):
        write_report(Analysis(read_run(run)))
    for name, content in before.items():
        assert (run / ("format_1" if name == "summary.csv" else "") / name).read_bytes() == content
    old, new = (table(f, "summary").query("label == 'person'") for f in (run / "format_1", run))
    assert new.found.sum() == (old.detection_rate * old.frames).sum() == 6


def test_the_bag_gives_back_the_hall_also_through_a_new_one(released, tmp_path):
    for bag in (released / "bag", write_bag(source(released / "bag"), tmp_path / "new")):
        opened = source(bag)
        (sequence,) = opened.sequences
        assert (len(sequence.indices), opened.problems) == (2, [])
        frame, rendered = sequence.frame(0), hall_frame(sequence.name)
        stored = replace(rendered.conditions, visibility_m=8, visibility_smoothed_m=8)
        assert (frame.name, frame.conditions) == (rendered.name, stored)
        assert (list(frame.views), list(frame.scans)) == (["left", "right"], ["lidar0", "lidar1"])
        assert frame.stereo["left"].baseline_m == pytest.approx(0.12)
        assert np.array_equal(frame.views["left"].depth_m, rendered.views["left"].depth_m)
        for part in ("xyxy", "nearest_xyz"):
            ours, theirs = (getattr(f.labels["left"], part) for f in (frame, rendered))
            np.testing.assert_allclose(ours, theirs, atol=1e-6)
        placed = (f.scans["lidar1"].base_from_cloud for f in (frame, rendered))
        np.testing.assert_allclose(*placed, atol=1e-6)
