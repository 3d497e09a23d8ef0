"""Pictures of the frames on which a model did worst. They are kept in the run folder."""

from typing import Any

import cv2
import numpy as np
import pandas as pd

from mufora.evaluate.matching import BOX
from mufora.files import atomic
from mufora.frames import Detections
from mufora.pipeline.stages import Stages
from mufora.pipeline.variants import variants
from mufora.report.analysis import Analysis
from mufora.sources.sequence import Source
from mufora.view.overlay import draw_overlay

COUNT = 6
_MAX_WIDTH = 960


def worst_frames(analysis: Analysis) -> pd.DataFrame:
    """Most errors first, then the mildest weather: a miss there is the bigger surprise."""
    trials, alarms = (
        t[t.label == analysis.main_class]
        for t in (analysis.matches.trials, analysis.matches.alarms)
    )
    per_frame = (
        trials.assign(missed=~trials.hit, lowest=trials.score.fillna(0))
        .groupby("row")
        .agg(missed=("missed", "sum"), lowest=("lowest", "min"))
    )
    table = (
        per_frame.join(alarms.groupby("row").false.sum())
        .fillna({"false": 0})
        .join(analysis.matches.frames)
    )
    table = table.assign(
        errors=-(table.missed + table.false), fog=-table.visibility_smoothed_m.fillna(np.inf)
    )
    table = table.sort_values(["errors", "lowest", "fog", "distance_m"], kind="stable")
    scene = table.sequence + table.frame.where(~table.stamped, "")
    table = table[~scene.duplicated()]
    return table.head(min(COUNT, max((table.errors < 0).sum(), 2)))


def save_worst(analysis: Analysis, source: Source) -> list[dict[str, Any]]:
    run, settings, saved = analysis.run, analysis.run.settings, []
    stages = Stages(settings)
    for number, row in enumerate(
        worst_frames(analysis).reset_index(names="row").to_dict("records"), 1
    ):
        places = [
            (sequence, variant, int(index))
            for sequence in source.sequences
            for variant in variants(settings, with_baselines=True)
            if (sequence.name, variant.name(sequence.variant)) == (row["sequence"], row["variant"])
            for index in np.flatnonzero(sequence.stamps_ns == row["stamp_ns"])
        ]
        for sequence, variant, index in places[:1]:
            (frame,) = stages.apply(sequence.frame(index), [variant], sequence.progress(index))
            if frame.left is None:
                continue
            own = run.detections[run.detections.row == row["row"]]
            found = Detections.of(own[BOX], own.score, own.label, own[["x_m", "y_m", "z_m"]])
            picture = draw_overlay(frame, found, run.threshold, with_labels=True)
            scale = min(1, _MAX_WIDTH / picture.shape[1])
            with atomic(run.folder / "worst" / f"{number}.jpg") as partial:
                partial.write_bytes(
                    cv2.imencode(
                        ".jpg",
                        cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA),
                    )[1].tobytes()
                )
            errors = f"{row['missed']:g} missed, {row['false']:g} false"
            saved.append(
                {
                    "number": number,
                    "caption": f"{row['model']}, {row['sequence']}, frame {row['frame']}: {errors}",
                }
            )
    return saved
