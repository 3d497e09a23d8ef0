"""mAP, by faster-coco-eval."""

import numpy as np
import pandas as pd
from faster_coco_eval import COCO, COCOeval_faster

from mufora.evaluate.matching import BOX, Matches
from mufora.frames.detections import area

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


def average_precision(matches: Matches, by: list[str], sizes: bool = False) -> pd.DataFrame:
    """Return `MAP_COLUMNS` for each group of labelled frames, class and size."""
    frames, classes = matches.frames[matches.frames.truth == "labels"], matches.classes
    ranges = SIZES if sizes else {"all": SIZES["all"]}
    labels, found = (_by_frame(t, matches) for t in (matches.labels, matches.detections))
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


def _by_frame(boxes: pd.DataFrame, matches: Matches) -> dict[int, list[dict[str, object]]]:
    scaled, ids = (
        scaled_boxes(boxes, matches.frames),
        {name: i for i, name in enumerate(matches.classes)},
    )
    scaled[:, 2:] -= scaled[:, :2]
    scores = boxes["score" if "score" in boxes else "counts"].tolist()
    notes: dict[int, list[dict[str, object]]] = {}
    for i, (row, label, box, score) in enumerate(
        zip(boxes.row.tolist(), boxes.label.tolist(), scaled.tolist(), scores, strict=True)
    ):
        note = {
            "id": i + 1,
            "image_id": row,
            "category_id": ids[label],
            "bbox": box,
            "area": box[2] * box[3],
        }
        notes.setdefault(row, []).append(
            note | {"score": score, "iscrowd": int("counts" in boxes and not score)}
        )
    return notes
