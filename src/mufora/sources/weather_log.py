"""CSV logs of visibility or rain rate: the VISIC620's, or a user's own."""

import re
from dataclasses import dataclass
from datetime import timezone, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from mufora.errors import InputError
from mufora.sources import cells
from mufora.sources.readings import Readings
from mufora.sources.table import read_table

MAX_BYTES = 2**26
_MISSING = {"", "-", "--", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "nan", "null", "none"}
_CLOCKS = {
    "datetime",
    "timestamp",
    "time",
    "stamp",
    "t",
    "epoch",
    "unix",
    "unixtime",
    "zeit",
    "utc",
}
_DATES = {"date", "day", "datum"}
_ELAPSED = {"delta", "elapsed", "offset", "zone"}


@dataclass(frozen=True)
class _Quantity:
    names: frozenset[str]
    units: dict[str, float]
    """By the header's remaining words, run together."""
    lowest: float


_QUANTITIES = {
    "visibility": _Quantity(
        frozenset({"visibility", "vis", "mor", "sichtweite"}),
        dict.fromkeys(("", "m", "metres", "meters"), 1.0)
        | {"km": 1000.0, "ft": 0.3048, "mi": 1609.344, "miles": 1609.344},
        1e-9,
    ),
    "rain": _Quantity(
        frozenset({"rain", "rainrate", "rainfall", "precipitation", "precip", "niederschlag"}),
        dict.fromkeys(("", "mmh", "mmhr", "mmhour", "mmph"), 1.0)
        | {"mmmin": 60.0, "inh": 25.4, "inhr": 25.4},
        0.0,
    ),
}


@dataclass(frozen=True)
class WeatherLog:
    visibility: Readings | None
    rain: Readings | None
    problems: list[str]


def read_weather_log(path: Path, zone_name: str = "", date_order: str = "") -> WeatherLog:
    table = read_table(path, MAX_BYTES, _is_header)
    if table is None:
        raise InputError(
            f"{path}: no header row with a time column and a visibility or rain column; "
            "name them time, visibility_m and rain_rate_mmh"
        )
    separator, header, rows = table.separator, table.header, table.rows
    columns = {kind: _column(path, header, kind) for kind in _QUANTITIES}
    time_columns = _time_columns(header)
    in_utc = any("utc" in _words(header[column]) for column in time_columns)
    zone = timezone.utc if in_utc else _zone(zone_name)
    readings, problems = {}, []
    for kind, found in columns.items():
        if found is None:
            continue
        column, scale = found
        filled = [(line, row) for line, row in rows if row[column].lower() not in _MISSING]
        times = [" ".join(row[column] for column in time_columns) for _, row in filled]
        texts = [row[column] for _, row in filled]
        reading = times
        try:
            stamps_ns = np.array(cells.stamps_ns(times, separator, zone, date_order), np.int64)
            _require_distinct(stamps_ns, texts)
            reading = texts
            values = np.array(cells.numbers(texts, separator), float) * scale
        except cells.CellError as error:
            line, cell = filled[error.row][0], reading[error.row]
            raise InputError(f"{path}, line {line}: {cell[:60]!r} {error}") from error
        valid = values >= _QUANTITIES[kind].lowest  # Instruments write -1 or -9999 for a fault.
        if missing := len(rows) - int(valid.sum()):
            problems.append(f"{path}: rows without a {kind} reading left out: {missing}")
        if valid.any():
            stamps_ns, first = np.unique(stamps_ns[valid], return_index=True)
            readings[kind] = Readings(stamps_ns, values[valid][first])
    if not readings:
        raise InputError(f"{path}: holds no readings; export the log again")
    return WeatherLog(readings.get("visibility"), readings.get("rain"), problems)


def _require_distinct(stamps_ns: np.ndarray, texts: list[str]) -> None:
    seen: dict[int, str] = {}
    for row, (stamp, cell) in enumerate(zip(stamps_ns.tolist(), texts, strict=True)):
        if seen.setdefault(stamp, cell) != cell:
            raise cells.CellError(row, "has two readings; save the times with their seconds")


def _zone(name: str) -> tzinfo | None:
    try:
        return ZoneInfo("UTC" if name.lower() == "utc" else name) if name else None
    except (KeyError, ValueError, OSError) as error:
        raise InputError(f"--log-timezone {name}: unknown; use UTC or Europe/Berlin") from error


def _words(title: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", title).lower())


def _is_header(titles: list[str]) -> bool:
    return bool(_time_columns(titles)) and any(map(_kind, titles))


def _kind(title: str) -> str | None:
    words = _words(title)
    return next((kind for kind, q in _QUANTITIES.items() if q.names.intersection(words)), None)


def _time_columns(header: list[str]) -> list[int]:
    titles = [set() if _kind(title) else set(_words(title)) for title in header]
    usable = [(i, words) for i, words in enumerate(titles) if not words & _ELAPSED]
    dates = [i for i, words in usable if words & _DATES and not words & _CLOCKS]
    clocks = [i for i, words in usable if words & _CLOCKS]
    whole = [i for i in clocks if titles[i] & (_DATES | {"datetime", "timestamp", "epoch", "unix"})]
    return whole[:1] or dates[:1] + clocks[:1]


def _column(path: Path, header: list[str], kind: str) -> tuple[int, float] | None:
    """Return the column of a quantity and the factor to our unit."""
    quantity = _QUANTITIES[kind]
    named = [i for i, title in enumerate(header) if _kind(title) == kind]
    scales: dict[int, float] = {}
    for i in named:
        rest = [
            w for w in _words(header[i]) if w not in {*quantity.names, "rate", "intensity", "per"}
        ]
        for unit in ("".join(rest), "".join(rest).removeprefix("in")):
            if unit in quantity.units and (unit or not rest):
                scales.setdefault(i, quantity.units[unit])
    if named and len(scales) != 1:
        titles = " and ".join(repr(header[i]) for i in named)
        cause = "could each be the one" if scales else "has no unit that we know"
        name = "visibility_m" if kind == "visibility" else "rain_rate_mmh"
        raise InputError(f"{path}: column {titles} {cause}; keep one and name it {name}")
    return next(iter(scales.items()), None)
