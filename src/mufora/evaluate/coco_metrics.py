"""mAP, by faster-coco-eval."""

import numpy as np
import pandas as pd
from faster_coco_eval import COCO, COCOeval_faster

from mufora.evaluate.tables import BOX
from mufora.evaluate.trials import Trials
from mufora.frames.detections import area
from mufora.options import ScopeOptions

SIZES = {
    "all": (0, 1e10),
    "x-small": (0, 16**2),
    "small": (16**2, 32**2),
    "medium": (32**2, 96**2),
    "large": (96**2, 1e10),
}
"""Areas in pixels once the image's long side is 640, as in "Beyond Clear Skies"."""
MAP_COLUMNS = ["map25", "map50", "map50_95"]
_IOUS = np.array([0.25, *np.linspace(0.5, 0.95, 10)])


def scaled_boxes(boxes: pd.DataFrame, frames: pd.DataFrame) -> np.ndarray:
    long_side = frames.loc[boxes.row, ["width", "height"]].max(axis=1).fillna(640).to_numpy()
    return np.asarray(boxes[BOX].to_numpy() * (640 / long_side)[:, None])


def size_class(boxes: pd.DataFrame, frames: pd.DataFrame) -> np.ndarray:
    names, edges = list(SIZES)[1:], [high for _, high in list(SIZES.values())[1:-1]]
    return np.asarray(np.array(names)[np.searchsorted(edges, area(scaled_boxes(boxes, frames)))])


def boxed_frames(trials: Trials) -> pd.DataFrame:
    """Return the frames whose results and labels are both exact boxes in an image."""
    return trials.frames[
        (trials.frames.truth == "labels") & (not trials.run.info.get("results_in_3d"))
    ]


def average_precision(trials: Trials, by: list[str], sizes: bool = False) -> pd.DataFrame:
    """Return `MAP_COLUMNS` for each group of labelled frames, class and size."""
    frames, classes, detections = boxed_frames(trials), trials.classes, trials.detections
    if trials.run.scoring.scope != ScopeOptions():
        detections = detections[detections.counts > 0]
    ranges = SIZES if sizes else {"all": SIZES["all"]}
    labels = _by_frame(trials.labels.assign(score=1.0, crowd=trials.labels.counts == 0), trials)
    found = _by_frame(detections.assign(crowd=False), trials)
    rows = []
    for key, group in frames.groupby(by, dropna=False, sort=False):
        images, categories = (
            [{"id": row} for row in group.index],
            [{"id": i} for i in range(len(classes))],
        )
        sets = []
        for notes in (labels, found):
            chosen = [note for row in group.index for note in notes.get(row, ())]
            sets.append(COCO({"images": images, "categories": categories, "annotations": chosen}))
        evaluator = COCOeval_faster(*sets, "bbox", print_function=lambda *_: None)
        params = evaluator.params
        params.iouThrs, params.maxDets = _IOUS, [100]
        params.areaRng, params.areaRngLbl = [list(r) for r in ranges.values()], list(ranges)
        evaluator.evaluate()
        evaluator.accumulate()
        precision = evaluator.eval["precision"][..., 0].mean(axis=1)  # IoU x class x size.
        for (i, j), at_25 in np.ndenumerate(precision[0]):
            if at_25 >= 0:  # Else there is no label.
                rows.append(
                    (
                        *key,
                        classes[i],
                        list(ranges)[j],
                        at_25,
                        precision[1, i, j],
                        precision[1:, i, j].mean(),
                    )
                )
    return pd.DataFrame(rows, columns=[*by, "label", "size", *MAP_COLUMNS])


def _by_frame(boxes: pd.DataFrame, trials: Trials) -> dict[int, list[dict[str, object]]]:
    scaled = scaled_boxes(boxes, trials.frames)
    scaled[:, 2:] -= scaled[:, :2]
    ids = {name: i for i, name in enumerate(trials.classes)}
    columns = (boxes[name].tolist() for name in ("row", "label", "score", "crowd"))
    notes: dict[int, list[dict[str, object]]] = {}
    for i, (box, row, label, score, crowd) in enumerate(
        zip(scaled.tolist(), *columns, strict=True)
    ):
        note = {"id": i + 1, "image_id": row, "category_id": ids[label], "bbox": box}
        note |= {"area": box[2] * box[3], "score": score, "iscrowd": int(crowd)}
        notes.setdefault(row, []).append(note)
    return notes
