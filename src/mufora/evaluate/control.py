"""What a stack reported in the blank frames after each sequence."""

import numpy as np
import pandas as pd

from mufora.evaluate.matching import HIT_DISTANCE_M, HIT_IOU
from mufora.evaluate.rows import Outcome
from mufora.evaluate.run import Run, read_table
from mufora.evaluate.tables import BOX, CONTROL, CONTROL_COLUMNS, XYZ, csv_lines, guarded
from mufora.frames.classes import ClassNames
from mufora.frames.detections import iou
from mufora.options import ScoringOptions

_STREAM = ["sequence", "variant", "sensor", "label"]


def control_lines(
    outcomes: list[Outcome], after_s: float, scoring: ScoringOptions, names: ClassNames
) -> str:
    """An earlier result that stands in was not made of a blank frame, so it is left out."""
    rows = []
    for outcome in outcomes:
        if outcome.found is None or outcome.result_age_ms:
            continue
        found = outcome.found[outcome.found.score >= scoring.threshold].renamed(names.rename)
        start = map(guarded, (outcome.frame.sequence, outcome.frame.variant, outcome.sensor))
        prefix = [*start, after_s]
        table = np.column_stack([found.score, found.xyxy, found.nearest_xyz]).round(3).tolist()
        for label, numbers in zip(found.label, table, strict=True):
            rows.append([*prefix, guarded(label), *(n if n == n else None for n in numbers)])
    return csv_lines(rows)


def has_control(run: Run) -> bool:
    return (run.folder / f"{CONTROL}.csv").exists()


def targets_in_blank_frames(run: Run, from_s: float) -> pd.DataFrame:
    """Return the reports from so late on that lie where the stack had been credited with a hit."""
    reports = read_table(run.folder / f"{CONTROL}.csv", CONTROL_COLUMNS)
    reports = reports[reports.after_s >= from_s - 1e-9]
    hits = dict(iter(run.detections[run.detections.matched].groupby(_STREAM)))
    repeated = []
    for key, own in reports.groupby(_STREAM):
        if key in hits:
            boxes, places = (hits[key][columns].to_numpy() for columns in (BOX, XYZ))
            for number, report in own.drop_duplicates(BOX + XYZ, keep="last").iterrows():
                overlaps = iou(boxes, report[BOX].to_numpy(float)) >= HIT_IOU
                apart_m = np.linalg.norm(places - report[XYZ].to_numpy(float), axis=1)
                if (overlaps | (apart_m < HIT_DISTANCE_M)).any():
                    repeated.append(number)
    return reports.loc[repeated]
