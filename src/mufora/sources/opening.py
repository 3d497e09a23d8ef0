"""From settings to the chosen frames of a source."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mufora.errors import InputError
from mufora.settings import Settings
from mufora.sources.archive import open_archive, sequence_folders
from mufora.sources.bags.storage import bag_files
from mufora.sources.image_sets import open_coco, open_images
from mufora.sources.kitti import open_kitti
from mufora.sources.sequence import Sequence, Source
from mufora.sources.targets import with_targets
from mufora.sources.weather_log import read_weather_log


def open_source(settings: Settings, only_to_list: bool = False) -> Source:
    source = _by_content(settings)
    if source.refusal:
        if only_to_list:
            return replace(source, problems=[*source.problems, source.refusal])
        raise InputError(source.refusal)
    if settings.weather_log:
        source = _with_log(source, settings)
    if settings.targets:
        source = with_targets(source, Path(settings.targets))
    sequences = source.sequences
    for pattern in settings.sequence:
        if not any(sequence.matches(pattern) for sequence in sequences):
            raise InputError(f"--sequence {pattern}: matches none; `mufora info` lists the names")
    if settings.sequence:
        sequences = [s for s in sequences if any(s.matches(p) for p in settings.sequence)]
    if settings.frames:
        sequences = [evenly_spaced(sequence, settings.frames) for sequence in sequences]
    return replace(source, sequences=sequences)


def evenly_spaced(sequence: Sequence, count: int) -> Sequence:
    indices = np.array(sequence.indices)
    picks = np.linspace(0, len(indices) - 1, min(count, len(indices))).round().astype(int)
    return replace(sequence, chosen=indices[picks])


def _by_content(settings: Settings) -> Source:
    path = Path(settings.source)
    if settings.source == "hall":
        from mufora.sources.hall import open_hall

        return open_hall()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder; check the path")
    if path.suffix.lower() == ".json":
        return open_coco(path)
    if bags := bag_files(path):
        from mufora.sources.bags.source import open_bags

        return open_bags(path, bags, settings)
    if folders := list(sequence_folders(path.absolute())):
        source = open_archive(path, folders, settings.calib, settings.fog_logs)
        if not source.sequences:
            raise InputError(
                f"{path}: no sequence with a distance and left images; unpack it again"
            )
        return source
    if len(notes := [*path.glob("*.json"), *path.glob("annotations/instances_*.json")]) == 1 and (
        "annotations" in str(notes[0].relative_to(path))
    ):
        return open_coco(notes[0])
    if found := open_kitti(path) or open_images(path):
        return found
    raise InputError(
        f"{path}: nothing to play; give a MuFoRa or KITTI folder, a bag, a COCO file or images"
    )


def _with_log(source: Source, settings: Settings) -> Source:
    log = read_weather_log(Path(settings.weather_log), settings.log_timezone, settings.log_dates)
    readings = [kind for kind in (log.visibility, log.rain) if kind]
    sequences = []
    for sequence in source.sequences:
        if not sequence.stamped:
            sequence = _stamped_by_names(sequence, settings.weather_log)
        visibility, rain = log.visibility or sequence.visibility, log.rain or sequence.rain
        sequences.append(replace(sequence, visibility=visibility, rain=rain))
    if not any(kind.covers(s.stamps_ns) for kind in readings for s in sequences):
        logged, recorded = readings[0].stamps_ns[0], sequences[0].stamps_ns[0]
        log_start, start = (np.datetime64(int(ns) // 10**9, "s") for ns in (logged, recorded))
        raise InputError(
            f"{settings.weather_log}: covers no frame, as it starts at {log_start} UTC and the "
            f"source at {start} UTC; check its dates and --log-timezone"
        )
    return replace(source, sequences=sequences, problems=source.problems + log.problems)


def _stamped_by_names(sequence: Sequence, log: str) -> Sequence:
    """An image set has times only if its files are named after them."""
    from mufora.sources import spelling

    try:
        names = [sequence.frame_name(index) for index in range(len(sequence.stamps_ns))]
        stamps_ns = np.array(spelling.stamps_ns(names, ",", None, ""), np.int64)
    except spelling.CellError as error:
        raise InputError(
            f"{log}: {sequence.name} has no times to join it by; name the images by Unix time"
        ) from error
    streams = {name: replace(s, stamps_ns=stamps_ns) for name, s in sequence.streams.items()}
    return replace(sequence, stamps_ns=stamps_ns, streams=streams, stamped=True)
