"""mAP as COCO defines it, and the sizes of objects."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mufora.evaluate.tables import BOX
from mufora.evaluate.trials import Trials
from mufora.frames import Array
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
_NEEDED = ["row", "counts", *BOX]


def scaled_area(boxes: pd.DataFrame, frames: pd.DataFrame) -> Array:
    long_side = frames[["width", "height"]].max(axis=1).fillna(640).loc[boxes.row].to_numpy()
    return np.asarray(area(boxes[BOX].to_numpy()) * 640**2 / long_side**2)


def size_class(boxes: pd.DataFrame, frames: pd.DataFrame) -> Array:
    """Return each one's place in `SIZES`."""
    edges = [high for _, high in list(SIZES.values())[1:-1]]
    return 1 + np.searchsorted(edges, scaled_area(boxes, frames))


def boxed_frames(trials: Trials) -> pd.DataFrame:
    """Return the frames whose results and labels are both exact boxes in an image."""
    return trials.frames[
        (trials.frames.truth == "labels") & (not trials.run.info.get("results_in_3d"))
    ]


def average_precision(trials: Trials, by: list[str], sizes: bool = False) -> pd.DataFrame:
    """Return `MAP_COLUMNS` for each group of labelled frames, class and size."""
    frames, found, labels = boxed_frames(trials), trials.detections, trials.labels
    is_judged = (found.counts > 0) | (trials.run.scoring.scope == ScopeOptions())
    groups = frames.groupby(by, dropna=False, sort=False)
    group, keys = groups.ngroup(), groups.head(1)[by].to_numpy(object)
    rows = []
    for number, name in enumerate(trials.classes if len(frames) else ()):
        own_labels = labels.loc[(labels.label == name) & labels.row.isin(frames.index), _NEEDED]
        own = found.loc[(found.label == name) & found.row.isin(frames.index) & is_judged, _NEEDED]
        for index, size, at in _precisions(own, own_labels, frames, group, sizes):
            rows.append((index, number, (*keys[index], name, size, at[0], at[1], np.mean(at[1:]))))
    columns = [*by, "label", "size", *MAP_COLUMNS]
    return pd.DataFrame([row for *_, row in sorted(rows, key=lambda row: row[:2])], columns=columns)


def _precisions(
    found: pd.DataFrame,
    labels: pd.DataFrame,
    frames: pd.DataFrame,
    group: pd.Series,
    sizes: bool,
) -> Iterator[tuple[int, str, list[float]]]:
    """Yield one class's precision at each IoU, for each group and size that has a target."""
    from mufora.evaluate import coco_loops as coco  # Numba is slow to import.

    labels, by_image = (
        labels.sort_values("row", kind="stable"),
        np.argsort(found.row.to_numpy(), kind="stable"),
    )
    truths, is_crowd = np.array(labels[BOX], order="C"), np.array(labels.counts == 0)
    areas = scaled_area(found, frames)[by_image], scaled_area(labels, frames)
    rows = found.row.to_numpy()[by_image]
    images = np.unique(rows)
    spans = np.column_stack(
        [np.searchsorted(own, images + end) for own in (rows, labels.row) for end in (0, 1)]
    )
    boxes, best_first = np.array(found[BOX].to_numpy()[by_image], order="C"), np.argsort(by_image)
    places = found.groupby(group.loc[found.row].to_numpy()).indices
    counts = np.arange(3) != coco.IGNORED
    for size in SIZES if sizes else ["all"]:
        least, most = SIZES[size]
        is_other, is_ignored = ((own < least) | (own > most) for own in areas)
        is_ignored |= is_crowd
        outcomes = coco.match_boxes((boxes, is_other), (truths, is_crowd, is_ignored), spans, _IOUS)
        for index, targets in group.loc[labels.row[~is_ignored]].value_counts().items():
            own = outcomes.take(best_first[places.get(index, [])], axis=1)
            at = [coco.precision_at_recalls(o == coco.HIT, o, counts, targets) for o in own]
            yield index, size, at
