"""What a source holds, without reading its images and clouds unless asked."""

from dataclasses import asdict
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.frames.transforms import BASE
from mufora.progress import Progress
from mufora.sources.pairing import NONE, nearest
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
    conditions = sequence.conditions_at(sequence.indices[0])
    levels_m = [c.visibility_m for c in sequence.frame_conditions or () if c.visibility_m]
    if log := sequence.visibility:
        positions = nearest(log.stamps_ns, sequence.stamps_ns, log.tolerance_ns)
        levels_m = log.values[positions[positions >= 0]].tolist()
    try:
        calibrated, moving, pairs = _is_calibrated(sequence), sequence.moving, sequence.pairs
    except InputError:
        calibrated, moving, pairs = False, False, {}
    return {
        "name": sequence.name,
        "weather": conditions.weather,
        "lighting": conditions.lighting,
        "rain_rate_mmh": conditions.rain_rate_mmh,
        "visibility_m": [min(levels_m), max(levels_m)] if levels_m else None,
        "distance_m": conditions.distance_m,
        "frames": len(sequence.indices),
        "synthetic": conditions.synthetic,
        "cameras": list(sequence.scored),
        "lidars": len(sequence.lidars),
        "calibrated": calibrated,
        "moving": moving,
        "labelled": sequence.labels is not None,
        "frames_without": {
            name: count for name, own in pairs.items() if (count := int((own == NONE).sum()))
        },
        "unpaired": {
            name: count
            for name, own in pairs.items()
            if (count := len(sequence.stream(name).stamps_ns) - len(np.unique(own[own != NONE])))
        },
    }


def _is_calibrated(sequence: Sequence) -> bool:
    """Whether every scored camera has a lens, and every sensor a place on the vehicle."""
    rig = sequence.first_rig
    cameras = [rig.camera(name) for name in sequence.scored]
    frames = [camera.frame_id for camera in cameras]
    frames += [rig.lidars.get(name, name) for name in sequence.lidars]
    placed = all(rig.transforms.joined(BASE, frame) for frame in frames)
    return bool(frames) and placed and all(camera.lens for camera in cameras)


def _unreadable(source: Source) -> list[str]:
    streams = [
        stream
        for sequence in source.sequences
        for kind in (sequence.images, sequence.clouds, sequence.depth)
        for stream in kind.values()
    ]
    problems = []
    with Progress(sum(len(stream.stamps_ns) for stream in streams), unit="files") as progress:
        for stream in streams:
            for position in range(len(stream.stamps_ns)):
                try:
                    stream.load(position)
                except InputError as error:
                    problems.append(str(error))
                progress.step()
    for sequence in source.sequences:
        for index in range(len(sequence.stamps_ns)):
            problems += sequence.labels_at(index)[1]
    return list(dict.fromkeys(problems))
