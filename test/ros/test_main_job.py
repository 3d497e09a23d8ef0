import json
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import HALL_MODEL, ROOT, assert_same_rows, info, source, table, write_bag

import mufora as library
from mufora.detect.detector import pick_device
from mufora.frames.detections import iou


def test_standin_gives_one_true_row_per_frame(mufora, standin, yolo):
    mufora("replay", standin, "--model", yolo, "--out=run")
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


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_replay_of_a_bag_equals_the_benchmark_of_its_source(mufora, storage):
    options = {"sequence": "dry_light_10m,fog_10m,rain_20mm_10m", "frames": 3}
    library.benchmark("hall", HALL_MODEL, out="direct", **options)
    bag = write_bag(source(**options), Path("bag"), storage)
    assert [file.stem for file in bag.glob("bag*")] == ["bag_0"]  # As `ros2 bag reindex` needs.
    mufora("replay", bag, "--model", HALL_MODEL, "--out=run", "--record=again")
    assert_same_rows("direct", "run")
    assert "/mufora/markers" in {topic.name for topic in source("again").topics}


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


def test_weather_and_remedies_give_the_same_rows_in_both_drivers(mufora, tiny):
    options = (
        "--sequence=dry_light_10m",
        "--frames=2",
        "--fog=60",
        "--dehaze=dcp",
        "--tile=320",
        "--model",
        tiny,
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
def test_launch_file_gives_the_same_rows(mufora):
    mufora("benchmark", "--sequence=fog_10m", "--model", HALL_MODEL, "--out=direct")
    arguments = ["sequence:=fog_10m", f"model:={HALL_MODEL}", "out:=launched"]
    subprocess.run(["ros2", "launch", ROOT / "launch/replay.launch.py", *arguments], check=True)
    assert_same_rows("direct", "launched")
