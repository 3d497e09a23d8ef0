"""The false alarms that a search's weather brought, and clear air did not have."""

import numpy as np
import pandas as pd

from mufora.evaluate.levels import CLEAR, COUNT
from mufora.evaluate.limits import frames_by_step, scale_of
from mufora.evaluate.matching import HIT_DISTANCE_M, HIT_IOU
from mufora.evaluate.run import Run
from mufora.evaluate.sightings import VIEW
from mufora.evaluate.tables import BOX, XYZ
from mufora.frames.detections import iou

_BANDS = 4


def new_alarms(run: Run) -> pd.DataFrame:
    """Per sensor and band of the weather. `classes` names them, the most frequent first."""
    frames, levels = frames_by_step(run), scale_of(run).levels
    found = run.confident
    found = found.join(frames.step, on="row", how="inner").reset_index(drop=True)
    false = found[(found.step > CLEAR) & (found.counts > 0) & (found.object == "")]
    if run.scoring.classes:
        false = false[false.label.isin(run.classes)]
    pairs = false.reset_index().merge(found[found.step == CLEAR], on=[*VIEW, "label"])

    def of(columns: list[str]) -> list[np.ndarray]:
        return [pairs[[f"{c}_{side}" for c in columns]].to_numpy(float) for side in "xy"]

    apart_m = np.linalg.norm(np.subtract(*of(XYZ)), axis=1)
    is_old = (iou(*of(BOX)) >= HIT_IOU) | (apart_m < HIT_DISTANCE_M)
    new, width, rows = false.drop(pairs["index"][is_old].unique()), COUNT // _BANDS, []
    weathered = frames[frames.step > CLEAR]
    for (sensor, band), own in weathered.groupby(["sensor", weathered.step // width]):
        counts = new.label[new.row.isin(own.index)].value_counts()
        ends = levels[band * width], levels[band * width + width - 1]
        named = ", ".join(f"{label} {count}" for label, count in counts.items())
        rows.append((sensor, *ends, len(own), int(counts.sum()), named))
    return pd.DataFrame(rows, columns=["sensor", "from", "to", "frames", "new_alarms", "classes"])
