import csv
import json
import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from support import SHARED, info, source

import mufora
from mufora.evaluate.ball import entropy, inlier_ratio
from mufora.frames import Frame
from mufora.sources.ball_labels import BallLabels
from mufora.sources.paper import sample


def test_protocol_fills_the_fog_cells_with_windows_that_the_real_logs_confirm(data, yolo, tmp_path):
    subprocess.run(
        [sys.executable, SHARED / "tools/make_standin.py", tmp_path / "data", "--frames=300"],
        check=True,
    )
    mufora.benchmark(tmp_path / "data", str(yolo), protocol="paper", out=tmp_path / "run")
    rows = [
        row
        for file in sorted(data.glob("mufora/fog/*"))
        for row in list(csv.reader(file.read_text("utf-8-sig").splitlines()))[1:]
    ]
    when_s = np.array(
        [
            datetime.strptime(row[1][:23] + row[1][-6:-1], "%Y-%m-%d %H:%M:%S.%f%z").timestamp()
            for row in rows
        ]
    )
    values = np.array([row[2] for row in rows], float)
    spans = {
        truth["sequence"]: truth["stamps_ns"]
        for truth in json.loads((tmp_path / "data/truth.json").read_text())
    }
    windows = info(tmp_path / "run")["paper"]["windows"]
    assert {w["level_m"] for w in windows if w["chosen"] and w["distance_m"] == 10} == {10, 30, 100}
    for window in windows:
        start_s, stop_s, stamps_ns = (
            window["first_ns"] / 1e9,
            window["last_ns"] / 1e9,
            spans[window["sequence"]],
        )
        during = (when_s >= stamps_ns[0] / 1e9) & (when_s <= stamps_ns[-1] / 1e9)
        assert stop_s - start_s >= 30
        assert start_s >= when_s[during][values[during].argmin()]
        assert window["visibility_m"] == pytest.approx(
            values[(when_s >= start_s) & (when_s <= stop_s)].mean()
        )
        assert window["visibility_m"] == pytest.approx(window["level_m"], rel=0.2)
    cells = pd.read_csv(tmp_path / "run/tables/paper_cells.csv")
    assert cells.query("condition == 'dry'").frames.tolist() == [20]
    table_3 = pd.read_csv(tmp_path / "run/tables/paper_table_3.csv")
    assert table_3[yolo.stem][0] == "no data"
    assert not any("published" in column for column in table_3)


def test_the_authors_labels_are_matched_though_their_hours_differ(data, standin, tmp_path):
    rows = list(
        csv.DictReader((data / "mufora/ball_labels/2d_excerpt.csv").read_text().splitlines())
    )
    coco = {
        "images": [{"id": row["image_id"], "extra": {"name": row["name"]}} for row in rows],
        "annotations": [
            {"image_id": row["image_id"], "bbox": [row[key] for key in "xywh"]} for row in rows
        ],
    }
    (tmp_path / "2d").mkdir()
    (tmp_path / "2d/_annotations.coco.json").write_text(json.dumps(coco))
    (tmp_path / "3d").mkdir()
    for file in data.glob("mufora/ball_labels/3d/*"):
        (tmp_path / "3d" / file.name).symlink_to(file)
    ball = BallLabels(source(standin), str(tmp_path)).of(
        Frame("2024-02-26_10-44-07_raw_dry_light_10m", "", 0)
    )
    assert set(ball) == {"left", "right", "lidar0", "lidar1"}
    assert (ball["left"][:2] + ball["left"][2:]) / 2 == pytest.approx([379.2, 99.8], abs=0.1)


def test_entropy_runs_from_flat_to_noise():
    noise, box = (
        np.random.default_rng(0).integers(256, size=(200, 200, 1), dtype=np.uint8).repeat(3, 2),
        np.array([20, 20, 180, 180]),
    )
    assert (entropy(noise * 0, box), entropy(noise, box)) == (0, pytest.approx(1, abs=0.01))


@pytest.mark.parametrize("share", [1, 0.6, 0])
def test_inlier_ratio_is_the_share_of_beams_that_reach_the_ball(share):
    rng, centre = np.random.default_rng(0), np.array([0, 10, 0])
    across = rng.uniform(-0.2, 0.2, (2, 800))
    xyz = np.array(
        [across[0], 10 - np.sqrt(0.32**2 - (across**2).sum(axis=0)), across[1]]
    ) + rng.normal(0, 0.005, (3, 800))
    xyz[:, int(share * 800) :] *= 0.4
    assert inlier_ratio(xyz, centre + 0.05) == pytest.approx(share, abs=0.02)


def test_the_halls_fog_has_a_window_at_each_level():
    windows = sample(source(sequence="fog_10m"))[1]["windows"]
    chosen = {w["level_m"]: w["visibility_m"] for w in windows if w["chosen"]}
    assert chosen == pytest.approx({10: 10, 30: 30, 100: 100}, rel=0.05)
