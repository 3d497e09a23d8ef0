"""A user's regions around the targets of unlabelled, static sequences."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.files import read_yaml
from mufora.frames import Detections
from mufora.frames.classes import common_name
from mufora.sources.sequence import Labels, Sequence, Source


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
        sequence = sequence.with_conditions(lambda stated: replace(stated, distance_m=distance_m))
    if not entry:
        return sequence
    boxes = np.asarray_chkfinite(list(entry.values()), float).reshape(len(entry), 4)
    if not (boxes[:, 2:] > boxes[:, :2]).all():
        raise ValueError(boxes)
    if len(sequence.scored) != 1:
        raise InputError(f"--targets: {sequence.name} needs one camera; choose it with --cameras")
    camera, earlier = sequence.scored[0], sequence.labels
    regions = Detections.of(boxes, [1] * len(entry), entry)
    if earlier and earlier.are_regions:
        regions = Detections.join([earlier.load(sequence, 0, camera) or Detections.of(), regions])
    regions = replace(regions, id=np.array([f"target{n + 1}" for n in range(len(regions))], object))
    labels = Labels(
        lambda _, index, sensor: regions if sensor == camera else None, are_regions=True
    )
    return replace(sequence, labels=labels)
