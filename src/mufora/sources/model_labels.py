"""Objects that a model found in clear air, as the labels of the same source."""

import csv
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from mufora.errors import InputError
from mufora.frames import Detections
from mufora.frames.rig import VEHICLE
from mufora.sources.sequence import Labels, Sequence, Source

FILE = "objects.csv"
_NUMBERS = ["counts", "x1", "y1", "x2", "y2", "x_m", "y_m", "z_m"]
COLUMNS = ["sequence", "frame", "sensor", "stamp_ns", "label", "object", *_NUMBERS]
"""A frame without objects has a row without a label."""
_Rows = list[tuple[str, str, list[float]]]


def with_model_labels(source: Source, folder: Path) -> Source:
    by_name: dict[tuple[str, str, str], _Rows] = defaultdict(list)
    by_stamp: dict[tuple[str, str, int | None], _Rows] = {}
    try:
        with (folder / FILE).open(encoding="utf-8", newline="") as file:
            for cells in csv.DictReader(file):
                row = {name: cells[name].removeprefix("'") for name in COLUMNS}
                own = by_name[row["sequence"], row["sensor"], row["frame"]]
                by_stamp[row["sequence"], row["sensor"], int(row["stamp_ns"])] = own
                if row["label"]:
                    numbers = [float(row[name] or "nan") for name in _NUMBERS]
                    own.append((row["label"], row["object"], numbers))
    except (ValueError, KeyError, AttributeError, csv.Error) as error:
        raise InputError(f"{folder / FILE}: not as mufora wrote it; restore it") from error

    def load(sequence: Sequence, index: int, sensor: str) -> Detections | None:
        own = by_name.get((sequence.name, sensor, sequence.frame_name(index)))
        if own is None and sequence.stamped:  # Other sensors make the frames than did then.
            own = by_stamp.get((sequence.name, sensor, sequence.stamp_of(sensor, index)))
        if not own:
            return None if own is None else Detections.of()
        names, ids, numbers = zip(*own, strict=True)
        boxes, places = [n[1:5] for n in numbers], [n[5:] for n in numbers]
        return Detections.of(boxes, [n[0] for n in numbers], names, places, ids)

    covered = {name for name, _, _ in by_name}
    if not any(sequence.name in covered for sequence in source.sequences):
        raise InputError(f"{folder}: its objects are not from {source.name}; give that source")
    labels = Labels(load, all_round=any(sensor == VEHICLE for _, sensor, _ in by_name))
    sequences = [replace(s, labels=labels if s.name in covered else None) for s in source.sequences]
    return replace(source, sequences=sequences)
