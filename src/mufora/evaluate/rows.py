"""The rows of a run folder's tables. An unknown value is an empty cell."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mufora.frames import Detections, Frame

FORMAT_VERSION = 1
KEY = ["sequence", "frame", "model", "variant"]
_BOX = ["x1", "y1", "x2", "y2", "range_m", "x_m", "y_m", "z_m", "lidar_points", "range_from"]
TABLES = {
    "detections": [*KEY, "stamp_ns", "label", "score", *_BOX],
    "labels": [*KEY, "stamp_ns", "label", "counts", *_BOX],
    "sensors": [*KEY, "sensor", "measure", "value"],
    # Last, because a frame's row vouches for its rows in the other tables.
    "frames": [
        *(*KEY, "stamp_ns", "weather", "lighting", "synthetic", "visibility_m"),
        *("visibility_smoothed_m", "rain_rate_mmh", "snow_rate_mmh", "distance_m", "status"),
        *("latency_ms", "result_age_ms", "timed_out", "truth", "stamped", "width", "height"),
    ],
}
_FORMULA = ("=", "+", "-", "@", "\t", "'")
_LINE_BREAK = re.compile(r"[\r\n\0]")

Key = tuple[str, str, str, str]


def guarded(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula, and keep a row on one line."""
    text = _LINE_BREAK.sub(" ", text)
    return "'" + text if text.lstrip(" ").startswith(_FORMULA) else text


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


@dataclass(frozen=True)
class Rows:
    key: Key
    status: str
    lines: Mapping[str, str]
    """By table."""
    problems: tuple[str, ...]


@dataclass(frozen=True)
class Outcome:
    """What one model made of one frame."""

    frame: Frame
    model: str
    size: tuple[int, int] | None
    stamped: bool
    status: str
    found: Detections | None = None
    latency_ms: float | None = None
    result_age_ms: float | None = None
    timed_out: tuple[str, ...] = ()
    measures: Mapping[tuple[str, str], float] = field(default_factory=dict)
    """By sensor and measure."""

    def rows(self) -> Rows:
        frame, known = self.frame, self.frame.conditions
        key = frame_key(frame.sequence, frame.name, self.model, frame.variant)
        truth = (
            None if frame.labels is None else "regions" if frame.labels_are_regions else "labels"
        )
        row = (
            *(*key, frame.stamp_ns, guarded(known.weather or ""), guarded(known.lighting or "")),
            *(str(known.synthetic).lower(), known.visibility_m, known.visibility_smoothed_m),
            *(known.rain_rate_mmh, known.snow_rate_mmh, known.distance_m, self.status),
            *(None if ms is None else round(ms, 2) for ms in (self.latency_ms, self.result_age_ms)),
            *(" ".join(self.timed_out), truth, str(self.stamped).lower(), *(self.size or ("", ""))),
        )
        measures = ((*key, *name, round(value, 4)) for name, value in self.measures.items())
        lines = {
            "detections": _boxes((*key, frame.stamp_ns), self.found),
            "labels": _boxes((*key, frame.stamp_ns), frame.labels, ranged=False),
            "sensors": csv_lines(measures),
            "frames": csv_lines([row]),
        }
        return Rows(key, self.status, lines, frame.problems)


def frame_key(sequence: str, frame: str, model: str, variant: str) -> Key:
    return guarded(sequence), guarded(frame), guarded(model), guarded(variant)


def _boxes(start: tuple[Any, ...], found: Detections | None, ranged: bool = True) -> str:
    if found is None or not len(found):
        return ""
    prefix, names = (
        csv_lines([start])[:-1],
        {n: csv_lines([[guarded(n), ""]])[:-1] for n in set(found.label)},
    )
    table = np.column_stack(
        [found.score, found.xyxy, found.range_m, found.nearest_xyz, found.lidar_points]
    )
    lines = []
    for label, (score, x1, y1, x2, y2, range_m, x, y, z, points) in zip(
        found.label, table.tolist(), strict=True
    ):
        place = f"{range_m:.3f},{x:.3f},{y:.3f},{z:.3f}" if range_m >= 0 else ",,,"
        sensor = "lidar" if points > 0 else "stereo" if points == 0 and range_m >= 0 else ""
        sensor = sensor if ranged else ""
        count = int(points) if points >= 0 else ""
        lines.append(
            f"{prefix},{names[label]}{score:.6f},{x1:.3f},{y1:.3f},{x2:.3f},{y2:.3f},{place},{count},{sensor}\n"
        )
    return "".join(lines)
