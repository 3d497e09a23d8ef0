"""What a stack reported in the blank frames after each sequence."""

from typing import Any

import numpy as np
import pandas as pd

from mufora.evaluate.csv_files import read_table
from mufora.evaluate.matching import HIT_DISTANCE_M, HIT_IOU
from mufora.evaluate.rows import OK, UNANSWERED, UNREADABLE, Outcome
from mufora.evaluate.run import Run
from mufora.evaluate.tables import BOX, CONTROL, CONTROL_COLUMNS, XYZ, csv_lines, guarded
from mufora.frames.classes import ClassNames
from mufora.frames.detections import iou
from mufora.options import ScoringOptions

_STREAM = ["sequence", "variant", "sensor", "label"]


def control_lines(
    outcomes: list[Outcome], after_s: float, scoring: ScoringOptions, names: ClassNames
) -> str:
    """Each frame has a row without a label, and then one for each report.

    An earlier result that stands in was not made of a blank frame, so it is no answer.
    """
    rows: list[list[Any]] = []
    for outcome in outcomes:
        start = map(guarded, (outcome.frame.sequence, outcome.frame.variant, outcome.sensor))
        is_answered = outcome.found is not None and not outcome.result_age_ms
        prefix = [*start, after_s, OK if is_answered else UNANSWERED]
        if outcome.status != UNREADABLE:
            rows.append(prefix + [None] * (len(CONTROL_COLUMNS) - len(prefix)))
        if outcome.found is not None and is_answered:
            found = outcome.found[outcome.found.score >= scoring.threshold].renamed(names.rename)
            table = np.column_stack([found.score, found.xyxy, found.nearest_xyz]).round(3).tolist()
            for label, numbers in zip(found.label, table, strict=True):
                rows.append([*prefix, guarded(label), *(n if n == n else None for n in numbers)])
    return csv_lines(rows)


def read_control(run: Run) -> pd.DataFrame | None:
    path = run.folder / f"{CONTROL}.csv"
    return read_table(path, CONTROL_COLUMNS) if path.exists() else None


def lingering(run: Run, reports: pd.DataFrame, may_move: bool) -> pd.DataFrame:
    """Return the reports that may be of a target which the stack had found.

    A tracker's may have moved anywhere. Only what was no hit all along is known to be none.
    """
    before = dict(iter(run.confident.groupby(_STREAM)))
    numbers = []
    for key, own in reports.groupby(_STREAM):
        if key in before and (is_hit := before[key].matched.to_numpy()).any():
            boxes, places = (before[key][columns].to_numpy() for columns in (BOX, XYZ))
            for number, report in own.drop_duplicates(BOX + XYZ, keep="last").iterrows():
                overlaps = iou(boxes, report[BOX].to_numpy(float)) >= HIT_IOU
                apart_m = np.linalg.norm(places - report[XYZ].to_numpy(float), axis=1)
                is_there = overlaps | (apart_m < HIT_DISTANCE_M)
                if (is_there & is_hit).any() or (may_move and not is_there.any()):
                    numbers.append(number)
    return reports.loc[numbers]
