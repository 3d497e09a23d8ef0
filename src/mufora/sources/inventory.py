"""What a source holds, without reading its images and clouds unless asked."""

from dataclasses import asdict
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.progress import Progress
from mufora.sources.readings import nearest
from mufora.sources.sequence import Sequence, Source


def inventory(source: Source, verify: bool = False) -> dict[str, Any]:
    content: dict[str, Any] = {
        "source": source.name,
        "kind": source.kind,
        "sequences": list(map(_sequence, source.sequences)),
    }
    if source.topics is not None:
        content["topics"] = list(map(asdict, source.topics))
    return content | {"problems": source.problems + (_unreadable(source) if verify else [])}


def _sequence(sequence: Sequence) -> dict[str, Any]:
    known = sequence.conditions_at(sequence.indices[0])
    levels_m = [c.visibility_m for c in sequence.frame_conditions or () if c.visibility_m]
    if log := sequence.visibility:
        positions = nearest(log.stamps_ns, sequence.stamps_ns, log.tolerance_ns)
        levels_m = log.values[positions[positions >= 0]].tolist()
    try:
        calibration = sequence.calibration(0)
    except InputError:
        calibration = None
    return {
        "name": sequence.name,
        "weather": known.weather,
        "lighting": known.lighting,
        "rain_rate_mmh": known.rain_rate_mmh,
        "visibility_m": [min(levels_m), max(levels_m)] if levels_m else None,
        "distance_m": known.distance_m,
        "frames": len(sequence.indices),
        "synthetic": known.synthetic,
        "calibrated": bool(
            calibration and calibration.camera_from_lidar.keys() >= set(sequence.lidars)
        ),
        "frames_without": {
            name: count
            for name, pairs in sequence.pairs.items()
            if (count := int((pairs < 0).sum()))
        },
        "unpaired": {
            name: count
            for name, pairs in sequence.pairs.items()
            if (count := len(sequence.streams[name].stamps_ns) - len(np.unique(pairs[pairs >= 0])))
        },
    }


def _unreadable(source: Source) -> list[str]:
    streams, problems = [s for sequence in source.sequences for s in sequence.streams.values()], []
    with Progress(sum(len(stream.stamps_ns) for stream in streams), unit="files") as progress:
        for stream in streams:
            for position in range(len(stream.stamps_ns)):
                try:
                    stream.load(position)
                except InputError as error:
                    problems.append(str(error))
                progress.step()
    return problems
