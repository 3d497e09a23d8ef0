import csv
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import find_square, source, square_box, table

import mufora
from mufora.evaluate.paired import Side, difference
from mufora.evaluate.run import read_run
from mufora.evaluate.trials import Trials
from mufora.frames.classes import common_name


def reference_set(path):
    """The labels for pycocotools, read without mufora."""
    if path.suffix == ".json":
        truth = COCO(path)
        return truth, {
            image["file_name"].partition(".")[0]: key for key, image in truth.imgs.items()
        }
    from xml.etree import ElementTree

    files, notes, names = sorted(path.glob("labels/*.xml")), [], []
    for number, file in enumerate(files):
        for note in ElementTree.parse(file).iter("object"):
            x1, y1, x2, y2 = (
                float(note.findtext(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax")
            )
            names += [note.findtext("name")] * (note.findtext("name") not in names)
            box = {
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": (x2 - x1) * (y2 - y1),
                "iscrowd": int(note.findtext("difficult", "0")),
            }
            notes.append(
                {
                    "id": len(notes) + 1,
                    "image_id": number,
                    "category_id": names.index(note.findtext("name")),
                    **box,
                }
            )
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": n} for n in range(len(files))],
        "annotations": notes,
        "categories": [{"id": i, "name": n} for i, n in enumerate(names)],
    }
    truth.createIndex()
    return truth, {file.stem: number for number, file in enumerate(files)}


@pytest.mark.parametrize("name", ["coco_val2017/annotations/instances_val2017.json", "dawn_fog"])
def test_map_equals_pycocotools(data, yolo, tmp_path, name):
    summary = mufora.benchmark(data / name, str(yolo), out=tmp_path).summary
    truth, image_ids = reference_set(data / name)
    ids = {common_name(category["name"]): key for key, category in truth.cats.items()}
    found = [
        {
            "image_id": image_ids[d.frame],
            "category_id": ids[d.label],
            "score": d.score,
            "bbox": [d.x1, d.y1, d.x2 - d.x1, d.y2 - d.y1],
        }
        for d in table(tmp_path, "detections").itertuples()
        if d.label in ids
    ]
    evaluator = COCOeval(truth, truth.loadRes(found), "bbox")
    evaluator.params.iouThrs = np.array([0.25, *evaluator.params.iouThrs])
    evaluator.evaluate()
    evaluator.accumulate()
    precision = np.ma.masked_less(evaluator.eval["precision"][..., 0, -1], 0)
    expected = [precision[0].mean(), precision[1].mean(), precision[1:].mean()]
    assert expected[1] > 0.3
    assert summary[["map25", "map50", "map50_95"]].mean().tolist() == pytest.approx(
        expected, abs=1e-4
    )
    side = Side(Trials(read_run(tmp_path)), yolo.stem, "recorded")
    assert difference(side, side).before[0] == pytest.approx(expected[1], abs=1e-3)


def test_envelope_agrees_with_an_independent_count(yolo, tmp_path):
    names = "fog_[124]0m,dry_light_[124]0m"
    result = mufora.benchmark("hall", str(yolo), sequence=names, out=tmp_path)
    boxes, hits = defaultdict(list), defaultdict(list)
    for row in csv.DictReader((tmp_path / "detections.csv").read_text().splitlines()):
        if row["label"] == "person" and float(row["score"]) >= 0.5:
            boxes[row["frame"]].append([float(row[side]) for side in ("x1", "y1", "x2", "y2")])
    for sequence in source(sequence=names).sequences:
        for index in sequence.indices:
            frame = sequence.frame(index, only_images=True)
            a, b, c, d = frame.labels["left"].xyxy[0]
            shared = [
                (
                    max(min(c, x2) - max(a, x1), 0) * max(min(d, y2) - max(b, y1), 0),
                    (x2 - x1) * (y2 - y1),
                )
                for x1, y1, x2, y2 in boxes[frame.name]
            ]
            level_m = frame.conditions.visibility_m
            for condition in (
                ["light"]
                if level_m is None
                else [
                    f"fog {low}-{high} m"
                    for low, high in ((20, 30), (50, 75), (75, 100))
                    if low <= level_m < high
                ]
            ):
                hits[condition, frame.conditions.distance_m].append(
                    any(s / (own + (c - a) * (d - b) - s) >= 0.5 for s, own in shared)
                )
    reach = result.envelope.query("label == 'person'").set_index("condition")
    for condition in {condition for condition, _ in hits}:
        held = np.cumprod(
            [np.mean(hits[condition, distance_m]) >= 0.95 for distance_m in (10, 20, 40)]
        )
        assert reach.reach_m[condition] == (held * (10, 20, 40)).max()
    assert reach.reach_m["light"] > reach.reach_m["fog 20-30 m"]
    assert reach.lidar_reach_m["light"] == 40
    ball = (
        pd.read_csv(tmp_path / "tables/degradation.csv")
        .query("distance_m == 10")
        .set_index(["sensor", "condition"])["mean"]
    )
    assert ball["left", "light"] > 1.5 * ball["left", "fog 0-10 m"]
    assert ball["lidar1", "light"] > 0.7 > 0.1 > ball["lidar1", "fog 0-10 m"]


def test_a_miss_lowers_the_rate_and_not_the_confidence(square_bag, tmp_path):
    def half_blind(image):
        boxes, scores, names = find_square(image)
        wrong = [[500, 0, 560, 120]], [0.8], ["Pedestrian"]
        return (
            wrong
            if image[0, 0, 0] % 2
            else ([*boxes, square_box(0)], [*scores, 0.3], [*names, "person"])
        )

    row = mufora.benchmark(square_bag, half_blind, out=tmp_path).summary.iloc[0]
    assert row[["model", "frames", "detection_rate", "confidence", "fnr", "fdr"]].tolist() == [
        "half_blind",
        6,
        0.5,
        0.9,
        0.5,
        0.5,
    ]


def test_a_sweep_reports_paired_changes(data, yolo, tmp_path):
    paired = mufora.benchmark(
        data / "kitti_object", str(yolo), fog=[15, 300], frames=14, out=tmp_path
    ).paired
    assert paired.variant.unique().tolist() == ["fog=15", "fog=300"]
    worst = paired[paired.variant == "fog=15"].set_index("measure")
    assert worst.low["map50"] < worst.change["map50"] < worst.high["map50"] < 0 < worst.low["fnr"]
    assert worst.beyond_noise["fnr"]
    assert table(tmp_path).groupby("variant").synthetic.all().to_dict() == {
        "fog=15": True,
        "fog=300": True,
        "recorded": False,
    }


def test_added_rain_does_not_pool_clear_dark_and_foggy_scenes(tmp_path):
    names = "dry_light_10m,dry_dark_10m,fog_10m"
    result = mufora.benchmark("hall", find_square, sequence=names, frames=1, rain=20, out=tmp_path)
    rainy = result.summary.query("variant == 'rain=20' and label == 'person'")
    assert rainy.condition.tolist() == [
        "rain 20 mm/h",
        "rain 20 mm/h, dark",
        "fog 100 m, with rain 20 mm/h",
    ]
