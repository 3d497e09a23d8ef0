"""From options to the chosen frames of a source."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from mufora.errors import InputError
from mufora.frames import Conditions
from mufora.frames.classes import ClassNames
from mufora.options import ReadingOptions, SourceOptions
from mufora.sources import cells, model_labels
from mufora.sources.cameras import with_cameras
from mufora.sources.sequence import Sequence, Source
from mufora.sources.targets import with_targets
from mufora.sources.weather_log import read_weather_log

NO_LABELS = "none"
FORMATS = ("nuscenes", "bags", "archive", "kitti", "image_sets")
"""Modules here, in the order in which they are asked. Each has an `open_path`."""
OpenPath = Callable[[Path, SourceOptions], Source | None]
"""Returns None for a path that is not in its format."""


def open_source(options: SourceOptions, only_to_list: bool = False) -> Source:
    source = _by_content(options)
    if source.refusal:
        if only_to_list:
            return replace(source, problems=[*source.problems, source.refusal])
        raise InputError(source.refusal)
    source = with_cameras(source, options.rig)
    source = _with_weather(source, options.readings)
    source = _with_labels(source, options)
    sequences = source.sequences
    for pattern in options.sequence:
        if not any(sequence.matches(pattern) for sequence in sequences):
            raise InputError(f"--sequence {pattern}: matches none; `mufora info` lists the names")
    if options.sequence:
        sequences = [s for s in sequences if any(s.matches(p) for p in options.sequence)]
    if options.frames:
        sequences = [sequence.evenly_spaced(options.frames) for sequence in sequences]
    return replace(source, sequences=sequences)


def _by_content(options: SourceOptions) -> Source:
    path = Path(options.source)
    if options.source == "hall":
        from mufora.sources.hall import open_hall

        return open_hall()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder; check the path")
    for name in FORMATS:
        open_path: OpenPath = import_module(f"{__package__}.{name}").open_path
        if source := open_path(path, options):
            return source
    raise InputError(
        f"{path}: nothing to play; give a MuFoRa, KITTI or nuScenes folder, a bag, a COCO file "
        "or images"
    )


def _with_labels(source: Source, options: SourceOptions) -> Source:
    """A bag has attached its own label topics already."""
    truth, topics = options.truth, {topic.name for topic in source.topics or ()}
    if truth.labels == (NO_LABELS,):
        return replace(source, sequences=[replace(s, labels=None) for s in source.sequences])
    if len(truth.labels) == 1 and (Path(truth.labels[0]) / model_labels.FILE).is_file():
        return model_labels.with_model_labels(source, Path(truth.labels[0]))
    files = [Path(name) for name in truth.labels if "/" + name.lstrip("/") not in topics]
    for file in files:
        if not file.exists():
            kind = "topic or file" if topics else "file"
            raise InputError(f"--labels {file}: no such {kind}; `mufora info` lists a bag's topics")
    if (files and len(truth.labels) > 1) or (truth.labels and truth.targets):
        raise InputError("--labels: give one file or some topics, and no --targets")
    if files:
        from mufora.sources.label_files import with_label_file

        source = with_label_file(source, files[0], ClassNames(truth.class_names))
    return with_targets(source, Path(truth.targets)) if truth.targets else source


def _with_weather(source: Source, options: ReadingOptions) -> Source:
    def declared(stated: Conditions) -> Conditions:
        weather = stated.weather or options.recorded_weather or None
        dry = weather != stated.weather and weather in ("dry", "fog")
        return replace(
            stated,
            weather=weather,
            lighting=stated.lighting or options.recorded_lighting or None,
            rain_rate_mmh=0.0 if dry else stated.rain_rate_mmh,
        )

    for name, given in (
        ("weather", options.recorded_weather),
        ("lighting", options.recorded_lighting),
    ):
        known = {getattr(sequence.conditions, name) for sequence in source.sequences}
        if given and None not in known and known != {given}:
            raise InputError(
                f"--recorded-{name} {given}: {source.name} states its own "
                f"({', '.join(sorted(known))}); drop the option"
            )
    if options.recorded_weather or options.recorded_lighting:
        source = replace(source, sequences=[s.with_conditions(declared) for s in source.sequences])
    return _with_log(source, options) if options.weather_log else source


def _with_log(source: Source, options: ReadingOptions) -> Source:
    log = read_weather_log(
        Path(options.weather_log), options.log_timezone, options.log_dates, options.log_units
    )
    readings = [kind for kind in (log.visibility, log.rain) if kind]
    sequences = []
    for sequence in source.sequences:
        if not sequence.stamped:
            sequence = _stamped_by_names(sequence, options.weather_log)
        visibility, rain = log.visibility or sequence.visibility, log.rain or sequence.rain
        sequences.append(replace(sequence, visibility=visibility, rain=rain))
    if not any(kind.covers(s.stamps_ns) for kind in readings for s in sequences):
        logged, recorded = readings[0].stamps_ns[0], sequences[0].stamps_ns[0]
        log_start, start = (np.datetime64(int(ns) // 10**9, "s") for ns in (logged, recorded))
        raise InputError(
            f"{options.weather_log}: covers no frame, as it starts at {log_start} UTC and the "
            f"source at {start} UTC; check its dates and --log-timezone"
        )
    return replace(source, sequences=sequences, problems=source.problems + log.problems)


def _stamped_by_names(sequence: Sequence, log: str) -> Sequence:
    """An image set has times only if its files are named after them."""
    try:
        names = [sequence.frame_name(index) for index in range(len(sequence.stamps_ns))]
        stamps_ns = np.array(cells.stamps_ns(names, ",", None, ""), np.int64)
    except cells.CellError as error:
        raise InputError(
            f"{log}: {sequence.name} has no times to join it by; name the images by Unix time"
        ) from error
    images = {name: replace(s, stamps_ns=stamps_ns) for name, s in sequence.images.items()}
    clouds = {name: replace(s, stamps_ns=stamps_ns) for name, s in sequence.clouds.items()}
    indices = {stamp_ns: index for index, stamp_ns in enumerate(stamps_ns.tolist())}
    return replace(
        sequence,
        stamps_ns=stamps_ns,
        images=images,
        clouds=clouds,
        rig_at=lambda stamp_ns: sequence.rig(indices[stamp_ns]),
        stamped=True,
    )
