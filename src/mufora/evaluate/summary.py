"""`summary.csv`, and the same measures by the size of the object."""

import pandas as pd

from mufora.evaluate.coco_metrics import (
    MAP_COLUMNS,
    SIZES,
    average_precision,
    boxed_frames,
    size_class,
)
from mufora.evaluate.metrics import RATE_COLUMNS, RATE_NEEDS, error_rates, rates, reported
from mufora.evaluate.tables import BOX
from mufora.evaluate.trials import Trials

CELL = ["model", "variant", "sensor", "condition", "distance_m"]
_COUNTS = ["frames", "objects", "targets", "found"]


def summarize(trials: Trials) -> pd.DataFrame:
    """A cell without any labelled frame has no rate, only what was reported there."""
    keys = [*CELL, "label"]
    columns = ["model", "variant", "sensor", "label", "condition", "distance_m", *RATE_COLUMNS]
    labelled = trials.frames.loc[trials.frames.truth != "", CELL].drop_duplicates()
    table = reported(trials.reports, keys).merge(labelled, how="left", indicator=True)
    table = table[table.pop("_merge") == "left_only"]
    if len(table):
        columns += ["frames_with_detection", "detections_per_frame"]
    if trials.has_reference:
        rated = error_rates(rates(trials.targets, keys), trials.alarms, keys)
        if len(precision := average_precision(trials, CELL)):
            rated = rated.merge(precision, on=keys, how="left")
        table = pd.concat([rated, table]) if len(table) else rated
        columns += [*MAP_COLUMNS, "fnr", "fdr"]
    table = table.reindex(columns=columns)
    table[_COUNTS] = table[_COUNTS].astype(float).fillna(0).astype(int)
    table["rank"] = table.label.map({name: i for i, name in enumerate(trials.classes)})
    table = table.sort_values(["model", "rank", "sensor", "condition", "variant", "distance_m"])
    return table[columns].reset_index(drop=True)


def by_size(trials: Trials) -> pd.DataFrame:
    """Per model, variant and size class. mAP is the mean over classes; the rates pool them."""
    frames, keys = boxed_frames(trials), ["model", "variant", "size"]
    if not trials.targets.row.isin(frames.index).any():
        return pd.DataFrame()

    def sized(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
        rows = rows.loc[rows.row.isin(frames.index), [*keys[:2], *BOX, *columns]]
        return rows.drop(columns=BOX).assign(size=size_class(rows, frames))

    targets, alarms = sized(trials.targets, RATE_NEEDS), sized(trials.alarms, ["row", "false"])
    errors = pd.concat(
        error_rates(rates(targets.assign(**size), keys), alarms.assign(**size), keys)
        for size in ({"size": 0}, {})
    )
    errors["size"] = errors["size"].map(dict(enumerate(SIZES)))
    precision = average_precision(trials, keys[:2], sizes=True)
    precision = precision.groupby(keys, sort=False)[MAP_COLUMNS].mean().reset_index()
    return precision.merge(errors[[*keys, "objects", "targets", "fnr", "fdr"]], how="left")
