import json
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import ROOT, assert_same_rows, info, table

from mufora.detect.detector import pick_device
from mufora.frames.detections import iou


@pytest.mark.parametrize("model", ["yolo", "detr"])
def test_standin_gives_one_true_row_per_frame(mufora, standin, yolo, model):
    mufora("replay", standin, "--model", yolo if model == "yolo" else "detr", "--out=run")
    frames, found = table("run"), table("run", "detections")
    people = found[(found.label == "person") & (found.score >= 0.5)]
    truths = json.loads((standin / "truth.json").read_text())
    assert len(frames) == sum(len(truth["stamps_ns"]) for truth in truths)
    assert set(frames.status) == {"ok"}
    for truth in truths:
        own = frames[frames.sequence == truth["sequence"]]
        assert own.stamp_ns.tolist() == truth["stamps_ns"] == own.frame.map(int).tolist()
        for name in ("weather", "lighting", "rain_rate_mmh", "distance_m"):
            assert set(own[name]) == {truth[name]}
        assert own.visibility_m.dropna().tolist() == (truth["visibility_m"] or [])
        seen = people[people.sequence == truth["sequence"]]
        seen = seen[
            iou(seen[["x1", "y1", "x2", "y2"]].to_numpy(), np.array(truth["person_box"])) > 0.5
        ]
        assert seen.frame.nunique() >= (2 if truth["weather"] == "fog" else 4)
        assert (seen.range_m - truth["person_centre_range_m"]).abs().max(skipna=False) < 0.5
    assert info("run")["state"] == "complete"
    (facts,) = info("run")["models"].values()
    assert facts["device"].startswith(pick_device("auto"))


def test_replay_of_a_bag_of_the_standin_equals_its_benchmark(mufora, standin, yolo):
    mufora("benchmark", standin, "--model", yolo, "--out=direct")
    for storage in ("mcap", "sqlite3"):
        mufora("convert", standin, storage, "--format", storage)
        mufora("replay", storage, "--model", yolo, "--out", f"run-{storage}")
        assert_same_rows("direct", f"run-{storage}")


def test_detr_loses_confidence_as_the_halls_fog_thickens(mufora):
    said = mufora(
        "replay",
        "--sequence=fog_20m",
        "--frames=6",
        "--out=run",
        "--video=run.mp4",
        "--viewer=rerun",
    )
    people = table("run", "summary").query("label == 'person'")
    scores = (people.confidence.fillna(0) * people.detection_rate).tolist()
    assert scores[0] > 0.95
    assert scores[-1] == 0
    assert "Synthetic data" in said
    assert table("run").synthetic.all()
    assert cv2.VideoCapture("run.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 6
    assert b"scene/cloud" in Path("run.rrd").read_bytes()


def test_weather_and_remedies_give_the_same_rows_in_both_drivers(mufora, yolo):
    options = (
        "--sequence=dry_light_10m",
        "--frames=2",
        "--fog=60",
        "--dehaze=dcp",
        "--tile=320",
        "--model",
        yolo,
    )
    mufora("replay", *options, "--out=replayed")
    mufora("benchmark", *options, "--out=swept")
    replayed, swept = table("replayed", "detections"), table("swept", "detections")
    assert set(replayed.variant) == {"fog=60+dehaze=dcp+tile=320"}
    assert swept.variant.nunique() == 8
    same = swept[swept.variant == replayed.variant[0]]
    np.testing.assert_allclose(
        same[["score", "x1", "range_m"]], replayed[["score", "x1", "range_m"]], atol=2e-3
    )


def test_broken_files_cost_one_warning_each_and_no_row(mufora, standin, yolo, tmp_path):
    (original,) = standin.glob("**/*rain_20mm*")
    folder = shutil.copytree(original, tmp_path / original.name)
    image, cloud = min(folder.glob("*left*.png")), max(folder.glob("*qb2_1*.pcd"))
    for file in (image, cloud):
        file.write_bytes(file.read_bytes()[:5000])
    lines = mufora("replay", folder, "--model", yolo, "--out=run").splitlines()
    for file in (image, cloud):
        starts = sorted(line.split()[0] for line in lines if file.name in line)
        assert starts == ["Problem:", "warning:"]
    assert any("github.com/hmcvlab" in line for line in lines)
    assert table("run").status.tolist() == ["unreadable", "ok", "ok", "ok"]
    assert table("run", "summary").frames[0] == 3


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["nowhere"], "nowhere: no such file"),
        (["--model=gone.pt"], "gone.pt: no weights of a known family"),
        (["--device=cuda:63"], "--device cuda:63: torch finds"),
    ],
)
def test_a_false_start_says_why_and_leaves_nothing(mufora, tmp_path, words, expected):
    assert expected in mufora.refuses("replay", *words)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("ros2"), reason="needs `ros2 launch`, which no wheel provides")
def test_launch_file_gives_the_same_rows(mufora, standin, yolo):
    mufora("benchmark", standin, "--model", yolo, "--out=direct")
    arguments = [f"source:={standin}", f"model:={yolo}", "out:=launched"]
    subprocess.run(["ros2", "launch", ROOT / "launch/replay.launch.py", *arguments], check=True)
    assert_same_rows("direct", "launched")
