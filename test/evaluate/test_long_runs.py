"""What makes a long run's report fast must not change its figures."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import find_square

import mufora
from mufora.errors import InputError
from mufora.evaluate import csv_files
from mufora.evaluate.coco_metrics import SIZES, average_precision
from mufora.evaluate.run import read_run
from mufora.evaluate.run_writer import write_info
from mufora.evaluate.tables import BOX, guarded
from mufora.evaluate.trials import Trials

NAMES, WIDTH = ["person", "car"], 742


@pytest.fixture
def run(square_bag, tmp_path):
    return read_run(mufora.benchmark(square_bag, find_square, out=tmp_path / "run").folder)


def crowded(run, rng):
    """Whole numbers, so that overlaps, areas and scores tie. Some images have over 100 boxes."""
    corner, side = rng.integers(0, 60, (150, 2)), rng.choice([8, 16, 32, 40, 96, 150], (150, 2))
    labels = pd.DataFrame(np.hstack([corner, corner + side]).astype(float), columns=BOX).assign(
        row=np.sort(rng.choice(run.frames.index[1:], 150)),
        label=rng.choice(NAMES, 150),
        counts=(rng.random(150) < 0.85).astype(float),
        object="",
        range_m=np.nan,
        lidar_points=np.nan,
    )
    found = labels.sample(2200, replace=True, random_state=rng).reset_index(drop=True)
    found[BOX] += rng.integers(-3, 4, (2200, 4))
    found.loc[:20, "row"] = 0
    found = found.assign(score=rng.integers(1, 60, 2200) / 60, counts=1.0, matched=False)
    found = found.sort_values("row", kind="stable")
    return replace(run, frames=run.frames.assign(width=WIDTH), labels=labels, detections=found)


def as_coco(table, images):
    coco = COCO()
    coco.dataset = {
        "images": [{"id": row} for row in images],
        "categories": [{"id": number} for number in range(2)],
        "annotations": [
            {
                "id": number,
                "image_id": box.row,
                "category_id": NAMES.index(box.label),
                "bbox": [box.x1, box.y1, box.x2 - box.x1, box.y2 - box.y1],
                "area": (box.x2 - box.x1) * (box.y2 - box.y1) * 640**2 / WIDTH**2,
                "iscrowd": int(not box.counts),
                "score": getattr(box, "score", 1),
            }
            for number, box in enumerate(table.itertuples(), 1)
        ],
    }
    coco.createIndex()
    return coco


@pytest.mark.parametrize("seed", range(4))
def test_map_equals_pycocotools_with_ties_crowds_and_sizes(run, seed):
    run = crowded(run, np.random.default_rng(seed))
    assert run.detections.groupby(["row", "label"]).size().max() > 100
    ours = average_precision(Trials(run), ["sequence"], sizes=True)
    expected = {}
    for sequence, frames in run.frames.groupby("sequence"):
        sets = (as_coco(table, frames.index) for table in (run.labels, run.detections))
        evaluator = COCOeval(*sets, "bbox")
        evaluator.params.iouThrs = np.array([0.25, *evaluator.params.iouThrs])
        evaluator.params.areaRng = list(SIZES.values())
        evaluator.evaluate()
        evaluator.accumulate()
        precision = evaluator.eval["precision"][..., -1].mean(axis=1)
        for (i, j), at_25 in np.ndenumerate(precision[0]):
            if at_25 >= 0:
                at = at_25, precision[1, i, j], precision[1:, i, j].mean()
                expected[sequence, NAMES[i], list(SIZES)[j]] = pytest.approx(at, abs=1e-9)
    assert {row[:3]: row[3:] for row in ours.itertuples(index=False, name=None)} == expected


def test_a_table_in_parts_keeps_each_row_with_its_frame(run, monkeypatch):
    monkeypatch.setattr(csv_files, "_PART_BATCHES", 1)
    write_info(run.folder, run.info | {"state": "interrupted"})
    file = run.folder / "detections.csv"
    header, *lines = file.read_text().splitlines(keepends=True)
    unfinished = lines[0].replace("recorded", "other")
    file.write_text(header + unfinished + "".join(line * 2500 for line in lines) + lines[0][:30])
    assert len(list(csv_files.read_parts(file, ["score"]))) > 2
    expected = run.detections.loc[run.detections.index.repeat(2500)].reset_index(drop=True)
    pd.testing.assert_frame_equal(read_run(run.folder).detections, expected)


@pytest.mark.parametrize(
    ("old", "new"), [(",true,", ",,"), ("score", "x"), (",person,", ","), ("recorded", "0")]
)
def test_a_table_that_was_edited_is_refused(run, old, new):
    file = run.folder / "detections.csv"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match="not as mufora wrote it"):
        read_run(run.folder)


@pytest.mark.parametrize("name", ["frames", "detections", "labels"])
@pytest.mark.parametrize("lines", [1, 5, 5.5])
def test_a_finished_run_with_a_cut_table_is_refused(run, name, lines):
    file = run.folder / f"{name}.csv"
    kept = file.read_text().splitlines(keepends=True)
    file.write_text("".join(kept[: int(lines)]) + kept[5][: int(40 * (lines % 1))])
    with pytest.raises(InputError, match=rf"{name}\.csv: not as mufora wrote it"):
        read_run(run.folder)


def test_names_that_differ_by_a_line_break_stay_apart():
    assert len({guarded(f"a{between}b") for between in " \n\r\0"}) == 4
