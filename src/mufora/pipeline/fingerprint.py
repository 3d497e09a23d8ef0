"""A hash of what a run reads, to tell whether that has changed."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import mufora
from mufora.options import Options
from mufora.sources.sequence import Source, files_in

_TEXT = {".json", ".csv", ".txt", ".xml", ".yaml", ".yml", ".py"}
_MAX_READ_BYTES = 2**26


def inputs_hash(source: Source, options: Options, more: Iterable[Path] = ()) -> str:
    """Labels and logs count by content. Images, clouds and bags go by size and time of change."""
    digest = hashlib.sha256(mufora.__version__.encode())
    for file in (*source.files(), *_side_files(options), *more):
        digest.update(file.name.encode(errors="replace"))
        with suppress(OSError):
            status = file.stat()
            if file.suffix.lower() in _TEXT and status.st_size <= _MAX_READ_BYTES:
                digest.update(file.read_bytes())
            else:
                digest.update(f"{status.st_size} {status.st_mtime_ns}".encode())
    return digest.hexdigest()


def _side_files(options: Options) -> Iterator[Path]:
    source, weather = options.source, options.weather
    names = [*source.truth.labels, source.truth.targets, source.readings.weather_log]
    for name in filter(None, (*names, weather.depth_model, weather.sensor_model, *weather.fog)):
        if isinstance(name, str):
            yield from files_in(Path(name)) or [Path(name)]
