"""Pictures of the frames on which a model did worst. They are kept in the run folder."""

from typing import Any

import cv2
import numpy as np
import pandas as pd

from mufora.evaluate.run_writer import write_info
from mufora.evaluate.tables import BOX, XYZ
from mufora.evaluate.trials import Trials
from mufora.files import atomic
from mufora.frames import Detections, Frame
from mufora.frames.rig import VEHICLE
from mufora.options import Options
from mufora.pipeline.stages import Stages
from mufora.pipeline.variants import variants
from mufora.sources.sequence import Source
from mufora.view.overlay import draw_overlay, fitted

COUNT = 6
_MAX_WIDTH = 960


def worst_frames(trials: Trials) -> pd.DataFrame:
    """Most errors first, then the mildest weather: a miss there is the bigger surprise."""
    seen, alarms = (t[t.label == trials.classes[0]] for t in (trials.observations, trials.alarms))
    table = (
        seen.assign(missed=~seen.hit, lowest=seen.score.fillna(0))
        .groupby("row")
        .agg(missed=("missed", "sum"), lowest=("lowest", "min"))
        .join(alarms.groupby("row").false.sum())
        .fillna({"false": 0})
        .join(trials.frames)
    )
    table = table[table.sensor != VEHICLE]
    table = table.assign(
        errors=-(table.missed + table.false), fog=-table.visibility_smoothed_m.fillna(np.inf)
    )
    table = table.sort_values(["errors", "lowest", "fog", "distance_m"], kind="stable")
    scene = table.sequence + table.sensor + table.frame.where(~table.stamped, "")
    table = table[~scene.duplicated()]
    return table.head(min(COUNT, max((table.errors < 0).sum(), 2)))


def save_worst(trials: Trials, source: Source, options: Options) -> None:
    run, stages, saved = trials.run, Stages.of(options), list[dict[str, Any]]()
    for row in worst_frames(trials).reset_index(names="row").to_dict("records"):
        frame = _frame_of(row, source, stages, options)
        if frame is None or row["sensor"] not in frame.views:
            continue
        own = run.detections[run.detections.row == row["row"]]
        found = Detections.of(own[BOX], own.score, own.label, own[XYZ])
        labels = frame.labels.get(row["sensor"], Detections.of())
        picture = draw_overlay(frame, row["sensor"], found, run.threshold, labels[labels.score > 0])
        picture = fitted(picture, min(1, _MAX_WIDTH / picture.shape[1]))
        with atomic(run.folder / "worst" / f"{len(saved) + 1}.jpg") as partial:
            partial.write_bytes(cv2.imencode(".jpg", picture)[1].tobytes())
        caption = f"{row['model']}, {row['sequence']}, {row['sensor']}, frame {row['frame']}"
        if trials.has_reference:
            caption += f": {row['missed']:g} missed, {row['false']:g} false"
        saved.append({"number": len(saved) + 1, "caption": caption})
    run.info["worst"] = saved
    write_info(run.folder, run.info)


def _frame_of(
    row: dict[Any, Any], source: Source, stages: Stages, options: Options
) -> Frame | None:
    for sequence in (s for s in source.sequences if s.name == row["sequence"]):
        index = next((i for i in sequence.indices if sequence.frame_name(i) == row["frame"]), None)
        for variant in variants(options, with_baselines=True):
            if index is not None and variant.name(sequence.variant) == row["variant"]:
                return stages.apply(sequence.frame(index, [row["sensor"]]), [variant], sequence)[0]
    return None
