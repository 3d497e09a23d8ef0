"""A user's regions around the targets of unlabelled, static sequences."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.files import read_yaml
from mufora.frames import Detections
from mufora.frames.classes import common_name
from mufora.frames.frame import LABELS
from mufora.sources.sequence import Sequence, Source, Stream


def with_targets(source: Source, path: Path) -> Source:
    """The file maps a sequence's name or glob to `class: [x1, y1, x2, y2]` and `distance_m`."""
    entries = read_yaml(path)
    for pattern in entries:
        if not any(sequence.matches(pattern) for sequence in source.sequences):
            raise InputError(f"{path}: {pattern} matches no sequence; `mufora info` lists them")
    sequences = []
    for sequence in source.sequences:
        for pattern, entry in entries.items():
            if sequence.matches(pattern):
                try:
                    sequence = _placed(sequence, entry)
                except (ValueError, TypeError, AttributeError) as error:
                    remedy = "write `person: [x1, y1, x2, y2]` in pixels, or `distance_m: 20`"
                    raise InputError(f"{path}: {pattern} is not understood; {remedy}") from error
        sequences.append(sequence)
    return replace(source, sequences=sequences)


def _placed(sequence: Sequence, entry: dict[str, Any]) -> Sequence:
    entry = {common_name(name): value for name, value in entry.items()}
    if distance := entry.pop("distance m", None):
        distance_m = float(np.asarray_chkfinite(distance, float))
        every = [replace(c, distance_m=distance_m) for c in sequence.frame_conditions or ()]
        overall = replace(sequence.conditions, distance_m=distance_m)
        sequence = replace(sequence, conditions=overall, frame_conditions=every or None)
    if not entry:
        return sequence
    boxes = np.asarray_chkfinite(list(entry.values()), float).reshape(len(entry), 4)
    if not (boxes[:, 2:] > boxes[:, :2]).all():
        raise ValueError(boxes)
    regions = Detections.of(boxes, [1] * len(entry), entry)
    if sequence.labels_are_regions:
        regions = Detections.join([sequence.streams[LABELS].load(0), regions])
    stream = Stream(sequence.stamps_ns, lambda index: regions)
    return replace(sequence, streams={**sequence.streams, LABELS: stream}, labels_are_regions=True)
