"""`summary.csv`, and the same measures by the size of the object."""

import pandas as pd

from mufora.evaluate.coco_metrics import MAP_COLUMNS, average_precision, size_class
from mufora.evaluate.matching import Matches

CELL = ["model", "variant", "condition", "distance_m"]
COLUMNS = [
    "model",
    "variant",
    "label",
    "condition",
    "distance_m",
    "frames",
    "detection_rate",
    "confidence",
]


def summarize(matches: Matches) -> pd.DataFrame:
    """`frames` counts those in which the class could be found."""
    keys = [*CELL, "label"]
    per_frame = matches.trials.groupby([*keys, "row"], dropna=False).score.max().reset_index()
    table = (
        per_frame.assign(hit=per_frame.score.notna())
        .groupby(keys, dropna=False)
        .agg(frames=("hit", "size"), detection_rate=("hit", "mean"), confidence=("score", "mean"))
        .reset_index()
    )
    columns = COLUMNS
    if matches.trials.verified.any():
        table = table.merge(
            _error_rates(matches.trials, matches.alarms, keys), on=keys, how="outer"
        )
        precision = average_precision(matches, CELL)
        table = table.merge(precision, on=keys, how="left") if len(precision) else table
        columns = [*COLUMNS, *MAP_COLUMNS, "fnr", "fdr"]
    severity = matches.frames.groupby("condition").severity.first()
    table = table.assign(
        frames=table.frames.fillna(0).astype(int),
        rank=table.label.map({name: i for i, name in enumerate(matches.classes)}),
        severity=table.condition.map(severity),
    )
    table = table.sort_values(["model", "rank", "severity", "condition", "variant", "distance_m"])
    return table.reindex(columns=columns).reset_index(drop=True)


def by_size(matches: Matches) -> pd.DataFrame:
    """Per model, variant and size class. mAP is the mean over classes; the rates pool them."""
    if not (matches.frames.truth == "labels").any():
        return pd.DataFrame()
    keys = ["model", "variant", "size"]
    sized = [
        pd.concat([t.assign(size="all"), t.assign(size=size_class(t, matches.frames))])
        for table in (matches.trials, matches.alarms)
        for t in [table[table.truth == "labels"]]
    ]
    precision = (
        average_precision(matches, keys[:2], sizes=True)
        .groupby(keys, sort=False)[MAP_COLUMNS]
        .mean()
    )
    objects = sized[0].groupby(keys).size().rename("objects")
    return (
        precision.join(objects)
        .reset_index()
        .merge(_error_rates(sized[0], sized[1], keys), how="left")
    )


def _error_rates(trials: pd.DataFrame, alarms: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    missed = 1 - trials[trials.verified].groupby(keys, dropna=False).hit.mean()
    false = alarms.groupby(keys, dropna=False).false.mean()
    return (
        missed.rename("fnr")
        .reset_index()
        .merge(false.rename("fdr").reset_index(), on=keys, how="outer")
    )
