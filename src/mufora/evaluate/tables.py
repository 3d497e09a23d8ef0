"""The columns of a run folder's tables. An unknown value is an empty cell."""

import csv
import io
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from mufora.frames import Conditions

FORMAT_VERSION = 2
KEY = ["sequence", "frame", "model", "variant", "sensor"]
BOX = ["x1", "y1", "x2", "y2"]
XYZ = ["x_m", "y_m", "z_m"]
CONDITIONS = [entry.name for entry in fields(Conditions)]
_PLACE = [*BOX, "range_m", *XYZ, "lidar_points", "range_from"]
TABLES = {
    "detections": [*KEY, "stamp_ns", "label", "score", *_PLACE, "object", "matched", "counts"],
    "labels": [*KEY, "stamp_ns", "label", "counts", *_PLACE, "object", "matched", "occlusion"],
    "sensors": [*KEY, "measure", "value"],
    # Last, because a frame's row vouches for its rows in the other tables.
    "frames": [
        *(*KEY, "stamp_ns", *CONDITIONS, "status", "latency_ms", "result_age_ms"),
        *("timed_out", "truth", "stamped", "width", "height"),
    ],
}
CONTROL = "control"
CONTROL_COLUMNS = [
    "sequence",
    "variant",
    "sensor",
    "after_s",
    "status",
    "label",
    "score",
    *BOX,
    *XYZ,
]
LIMITS, EVIDENCE = "limits", "objects"
LIMIT_COLUMNS = [*KEY, "object", "label", *BOX, "range_m", "weather", "limit", "bound"]
LIMIT_COLUMNS += ["lost_at", *XYZ]
TEXTS = {
    *(*KEY, "label", "weather", "lighting", "recorded_weather", "status", "timed_out", "truth"),
    *("range_from", "measure", "object", "bound"),
}
FLAGS = {"synthetic", "stamped", "matched"}
_FORMULA = ("=", "+", "-", "@", "\t", "'")
_LINE_BREAKS = str.maketrans("\r\n\0", "␍␊␀")
"""Spaces would give two names one key."""

Key = tuple[str, ...]


def guarded(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula, and keep a row on one line."""
    text = text.translate(_LINE_BREAKS)
    return "'" + text if text.lstrip(" ").startswith(_FORMULA) else text


def row_key(*names: str) -> Key:
    return tuple(map(guarded, names))


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
