"""CSV logs of visibility or rain rate: the VISIC620's, a logger's, or a weather service's."""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from mufora.errors import InputError
from mufora.frames import Array
from mufora.sources import cells, zones
from mufora.sources import log_columns as columns
from mufora.sources.log_columns import AMOUNTS, RAIN, VISIBILITY, Quantity
from mufora.sources.readings import Readings
from mufora.sources.table import Row, Table, read_table

MAX_BYTES = 2**26
_MISSING = {"", "-", "--", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "nan", "null", "none"}
_WITH_UNIT = re.compile(r"(.*\d)\s*([A-Za-z/]+)")
_MOST_KM = 160
"""No service reports more kilometres, so a bare column with more is in metres."""


@dataclass(frozen=True)
class WeatherLog:
    visibility: Readings | None
    rain: Readings | None
    problems: list[str]


class _UnclearError(InputError):
    """A column whose meaning is in doubt."""


def read_weather_log(
    path: Path, zone_name: str = "", date_order: str = "", units: tuple[str, ...] = ()
) -> WeatherLog:
    """`units` are those of columns that do not state theirs."""
    table = read_table(path, MAX_BYTES, columns.is_header)
    if table and len(table.rows) == 1:  # Open-Meteo puts the current weather before the hourly.
        first = table
        table = (
            read_table(path, MAX_BYTES, lambda row: row != first.header and columns.is_header(row))
            or first
        )
    if table is None:
        raise InputError(
            f"{path}: no header row with a time column and a visibility or rain column; "
            "name them time, visibility_m and rain_rate_mmh"
        )
    log = _Log(path, table, zone_name, date_order, units)
    visibility, rain = log.readings(VISIBILITY), None
    try:
        rain = log.readings(RAIN)
    except _UnclearError as error:
        if visibility is None:
            raise
        log.problems.append(f"{error}; until then, its rain is not used")
    if not (visibility or rain):
        raise InputError(f"{path}: holds no readings; export the log again")
    return WeatherLog(visibility, rain, log.problems)


class _Log:
    def __init__(
        self, path: Path, table: Table, zone_name: str, date_order: str, units: tuple[str, ...]
    ) -> None:
        self._path, self._table, self._date_order = path, table, date_order
        self._zone, self._given = zones.named(zone_name), list(map(columns.unit_key, units))
        for text, unit in zip(units, self._given, strict=True):
            if unit not in VISIBILITY.units | RAIN.units:
                raise InputError(f"--log-units {text}: unknown; use m, km, ft, mi, mm/h, mm or in")
        self._times = columns.time_columns(table.header)
        self._unit_rows, self._rows = self._split(table.rows)
        self._facts = next(
            (
                dict(zip(map(columns.unit_key, titles), values, strict=False))
                for titles, values in zip(table.above, table.above[1:], strict=False)
                if "utcoffsetseconds" in map(columns.unit_key, titles)
            ),
            {},
        )
        """What Open-Meteo writes above its table."""
        self.problems: list[str] = []

    def _split(self, rows: list[Row]) -> tuple[list[list[str]], list[Row]]:
        """Return the rows between the header and the readings, and the readings."""
        time, start = self._times[0], 0
        while start < min(len(rows), 3) and not re.search(r"\d\d", rows[start][1][time]):
            if any(cell.replace(".", "").isdecimal() for cell in rows[start][1]):
                break
            start += 1
        return [row for _, row in rows[:start]], rows[start:]

    def readings(self, quantity: Quantity) -> Readings | None:
        if (column := self._column(quantity)) is None:
            return None
        rows = [(line, row) for line, row in self._rows if row[column].lower() not in _MISSING]
        matches = [_WITH_UNIT.fullmatch(row[column]) for _, row in rows]
        texts = [m[1] if m else row[column] for m, (_, row) in zip(matches, rows, strict=True)]
        times = [" ".join(row[place] for place in self._times) for _, row in rows]
        reading = times
        try:
            stamps_ns = self._stamps_ns(times, rows)
            _require_distinct(stamps_ns, texts)
            reading = texts
            values = np.array(cells.numbers(texts, self._table.separator), float)
        except cells.CellError as error:
            line, cell = rows[error.row][0], reading[error.row]
            raise InputError(f"{self._path}, line {line}: {cell[:60]!r} {error}") from error
        valid = (values >= quantity.lowest) & ~np.isin(values, quantity.fault_codes)
        if quantity is RAIN:
            values, valid = self._liquid(column, rows, values, valid)
        if missing := len(self._rows) - int(valid.sum()):
            self.problems.append(
                f"{self._path}: rows without a {quantity.name} reading left out: {missing}"
            )
        if not valid.any():
            return None
        beside = columns.unit_column(self._table.header, column)
        own = [
            columns.unit_key(match[2] if match else "" if beside is None else row[beside])
            for match, (_, row), is_valid in zip(matches, rows, valid, strict=True)
            if is_valid
        ]
        units = self._units(quantity, column, own, values[valid])
        values = values[valid] * [quantity.units[unit] for unit in units]
        steps_ns = np.diff(np.unique(stamps_ns))
        stamps_ns, first = np.unique(stamps_ns[valid], return_index=True)
        if quantity is RAIN and AMOUNTS.keys() & units:
            step_ns = self._step_ns(column, steps_ns, values, set(units))
            return Readings(stamps_ns - step_ns // 2, values[first] * 3600e9 / step_ns)
        return Readings(stamps_ns, values[first])

    def _liquid(
        self, column: int, rows: list[Row], values: Array, valid: Array
    ) -> tuple[Array, Array]:
        """Weather services count showers apart from rain, and snow into precipitation."""
        titles = [set(columns.words(title)) for title in self._table.header]

        def beside(*words: str) -> Array:
            places = (i for i, own in enumerate(titles) if own & {*words} and "depth" not in own)
            texts = [row[place] for place in islice(places, 1) for _, row in rows]
            with suppress(cells.CellError):
                texts = ["0" if text.lower() in _MISSING else text for text in texts]
                return np.array(cells.numbers(texts, self._table.separator) if texts else 0, float)
            return np.zeros(1)

        if titles[column] & {"rain"}:
            return values + beside("showers"), valid
        is_snow = valid & (values > 0) & (beside("snowfall", "snow") > 0)
        if is_snow.any():
            self.problems.append(
                f"{self._path}: in {is_snow.sum()} rows it snows, so their precipitation is not "
                "taken for rain; --recorded-weather snow states that"
            )
        return values, valid & ~is_snow

    def _column(self, quantity: Quantity) -> int | None:
        header = self._table.header
        named = [i for i, title in enumerate(header) if columns.quantity_of(title) is quantity]
        plain = [i for i in named if columns.unit_in_title(header[i], quantity) is not None]

        def doubt(column: int) -> tuple[bool, bool]:
            """Of rain, a rate is surer than an amount, and rain than all that falls."""
            own = columns.words(header[column])
            unit = self._stated_unit(quantity, column)
            is_rate = unit not in AMOUNTS and bool(unit or {"rate", "rainrate"} & {*own})
            return not is_rate, not any(word.startswith("rain") for word in own)

        if quantity is RAIN:
            plain = [i for i in plain if doubt(i) == min(map(doubt, plain))]
        if len(plain) == 1 or not named:
            return next(iter(plain), None)
        titles = " and ".join(repr(header[i]) for i in plain or named)
        cause = "could each be the one" if plain else "is no plain reading in a unit that we know"
        raise _UnclearError(
            f"{self._path}: column {titles} {cause}; name the right one {quantity.usual_title}"
        )

    def _stated_unit(self, quantity: Quantity, column: int) -> str:
        below = (columns.unit_key(row[column]) for row in self._unit_rows[:1])
        return columns.unit_in_title(self._table.header[column], quantity) or next(below, "")

    def _units(self, quantity: Quantity, column: int, own: list[str], values: Array) -> list[str]:
        """Return each row's, from itself, the header, the option, or what is beyond doubt."""
        title, stated = self._table.header[column], self._stated_unit(quantity, column)
        given = next((unit for unit in self._given if unit in quantity.units), "")
        if given and stated in quantity.units and quantity.units[given] != quantity.units[stated]:
            raise InputError(f"--log-units: {self._path} states {stated} for {title!r}; drop it")
        usual = stated if stated in quantity.units else given or stated
        units = [unit or usual or self._bare_unit(quantity, title, values) for unit in own[:1]]
        units += [unit or usual or units[0] for unit in own[1:]]
        if unknown := set(units) - quantity.units.keys():
            cause = f"has the unknown unit {min(unknown)!r}" if min(unknown) else "states no unit"
            choices = "m, km, ft or mi" if quantity is VISIBILITY else "mm/h or in/h"
            raise _UnclearError(
                f"{self._path}: column {title!r} {cause}; give --log-units {choices}, or name it "
                f"{quantity.usual_title}"
            )
        return units

    def _bare_unit(self, quantity: Quantity, title: str, values: Array) -> str:
        if quantity is VISIBILITY:
            is_visic = "t_delta" in self._table.header
            return "m" if is_visic or values.max() > _MOST_KM else ""
        is_imperial = bool({"mi", "mile", "miles", "sm", "ft", "feet"} & set(self._given))
        is_rate = {"rain", "rainrate", "rate", "intensity"} >= set(columns.words(title))
        return "mmh" if (is_rate and not is_imperial) or not values.any() else ""

    def _step_ns(self, column: int, steps_ns: Array, amounts_mm: Array, units: set[str]) -> int:
        """Return the time in which each amount fell. Unless known, it might be a running sum."""
        is_total = any(row[column].lower() == "tot" for row in self._unit_rows)
        is_known = self._facts or is_total or AMOUNTS.keys() & self._given or not amounts_mm.any()
        if not is_known or not len(steps_ns) or units - AMOUNTS.keys():
            raise _UnclearError(
                f"{self._path}: column {self._table.header[column]!r} is an amount and no rate; if "
                f"it fell since the row before, give --log-units {min(units)}, or name a rate "
                f"{RAIN.usual_title}"
            )
        return int(np.median(steps_ns))

    def _stamps_ns(self, times: list[str], rows: list[Row]) -> Array:
        header = self._table.header
        titles = [row[i] for row in (header, *self._unit_rows[:1]) for i in self._times]
        stated = zones.in_title(" ".join(titles))
        if offset_s := self._facts.get("utcoffsetseconds"):
            stated = zones.of_seconds(offset_s)
        beside = columns.zone_column(header)
        own = [stated if beside is None else row[beside] or stated for _, row in rows]
        separator, order = self._table.separator, self._date_order
        return np.array(cells.stamps_ns(times, separator, self._zone, order, own), np.int64)


def _require_distinct(stamps_ns: Array, texts: list[str]) -> None:
    seen: dict[int, str] = {}
    for row, (stamp, cell) in enumerate(zip(stamps_ns.tolist(), texts, strict=True)):
        if seen.setdefault(stamp, cell) != cell:
            raise cells.CellError(
                row, "has two readings; keep one station, and save the times with their seconds"
            )
