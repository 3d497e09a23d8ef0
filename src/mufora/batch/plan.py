"""What a run without ROS is to score."""

from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from mufora.detect.detector import model_name
from mufora.errors import InputError
from mufora.evaluate.rows import NO_MODEL
from mufora.evaluate.tables import Key, row_key
from mufora.frames.rig import VEHICLE
from mufora.options import Options
from mufora.pipeline.variants import variants
from mufora.sources import paper
from mufora.sources.opening import open_source
from mufora.sources.sequence import Source

Item = tuple[int, int]
"""The numbers of a sequence and of a frame in it."""


def chosen_frames(options: Options) -> tuple[Source, dict[str, Any]]:
    """Return what to score, and what run.json should say of that choice."""
    source = open_source(options.source)
    if options.paper.protocol != "paper":
        return source, {}
    source, facts = paper.sample(source)
    return source, {"paper": facts}


def model_names(models: Iterable[str], own: Iterable[str]) -> list[str]:
    """Files of one name, such as `best.pt`, are told apart by their folders."""
    paths = [(*Path(model).absolute().parts[:-1], model_name(model)) for model in models]

    def shortest(path: tuple[str, ...]) -> str:
        others = [other for other in paths if other != path]
        length = next(n for n in count(1) if all(o[-n:] != path[-n:] for o in others))
        return "/".join(path[-length:])

    names = [*map(shortest, paths), *own]
    if len(set(names)) < len(names):
        raise InputError("--model: two models have the same name; rename one's file")
    return names or [NO_MODEL]


def planned_rows(
    source: Source, options: Options, models: list[str]
) -> Iterator[tuple[Item, list[Key]]]:
    """Yield each frame of the source with the keys of its rows."""
    chosen = variants(options, with_baselines=True)
    for number, sequence in enumerate(source.sequences):
        kinds = [(model, variant.name(sequence.variant)) for variant in chosen for model in models]
        for index in sequence.indices:
            cameras = [
                name for name in sequence.scored if sequence.stamp_of(name, index) is not None
            ]
            name, sensors = sequence.frame_name(index), cameras if sequence.scored else [VEHICLE]
            keys = [
                row_key(sequence.name, name, *kind, sensor) for kind in kinds for sensor in sensors
            ]
            yield (number, index), keys
