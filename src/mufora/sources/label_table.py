"""A user's table of labels, as CSV or as a JSON list of rows."""

import re
from dataclasses import dataclass
from datetime import timezone
from pathlib import Path
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.files import MAX_TEXT_BYTES
from mufora.frames import Array
from mufora.sources import cells
from mufora.sources.table import Table, read_table

BOX = ("x1", "y1", "x2", "y2")
SOLID = ("x", "y", "z", "length", "width", "height", "yaw")
_SYNONYMS = {
    **dict.fromkeys(("stamp_ns", "stamp", "timestamp", "time"), "stamp"),
    **dict.fromkeys(("class", "category", "class_name"), "label"),
    **dict.fromkeys(("object", "track_id"), "id"),
    **dict(zip(("xmin", "ymin", "xmax", "ymax"), BOX, strict=True)),
    **{f"{name}_m": name for name in SOLID[:-1]},
    "yaw_rad": "yaw",
    "sensor": "camera",
}
_FLAGS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_COLUMNS = "label, stamp_ns or frame, and x1, y1, x2, y2 or x, y, z, length, width, height, yaw"


@dataclass(frozen=True)
class LabelTable:
    path: Path
    table: Table

    def __contains__(self, column: str) -> bool:
        return column in self.table.header

    @property
    def in_3d(self) -> bool:
        return all(name in self for name in SOLID)

    def texts(self, column: str, default: str = "") -> list[str]:
        if column not in self:
            return [default] * len(self.table.rows)
        place = self.table.header.index(column)
        return [row[place] or default for _, row in self.table.rows]

    def numbers(self, *columns: str) -> Array:
        """Return rows x columns, with NaN for an empty cell."""
        texts = [cell for row in zip(*map(self.texts, columns), strict=True) for cell in row]
        texts = [_FLAGS.get(cell.lower(), cell) for cell in texts] if "counts" in columns else texts
        filled = [i for i, cell in enumerate(texts) if cell]
        values = np.full(len(texts), np.nan)
        try:
            values[filled] = cells.numbers([texts[i] for i in filled], self.table.separator)
        except cells.CellError as error:
            place = filled[error.row]
            raise self.fault(place // len(columns), f"{texts[place][:60]!r} {error}") from error
        return values.reshape(-1, len(columns))

    def stamps_ns(self) -> Array:
        texts = self.texts("stamp")
        try:
            if all(text.isdecimal() and int(text) < 5e17 for text in texts) and self._is_sim_time():
                return np.array(texts, np.int64)
            return np.array(cells.stamps_ns(texts, self.table.separator, None, ""), np.int64)
        except cells.CellError as error:
            raise self.fault(error.row, f"{texts[error.row][:60]!r} {error}") from error

    def _is_sim_time(self) -> bool:
        """Whole numbers that are no Unix time in any unit are a simulation's nanoseconds."""
        try:
            cells.stamps_ns(self.texts("stamp"), self.table.separator, timezone.utc, "")
        except cells.CellError:
            return True
        return False

    def fault(self, row: int, cause: str) -> InputError:
        unit = "row" if self.path.suffix.lower() == ".json" else "line"
        return InputError(f"{self.path}, {unit} {self.table.rows[row][0]}: {cause}")


def read_label_table(path: Path, records: list[Any] | None = None) -> LabelTable:
    """`records` is the content of a JSON file."""
    table = read_table(path, MAX_TEXT_BYTES, _is_header) if records is None else _of_json(records)
    if table is None or not _is_header(table.header):
        raise InputError(f"{path}: not a table of labels; give it the columns {_COLUMNS}")
    header = [_column(title) for title in table.header]
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path}: two columns give the {repeated[0]}; keep one")
    if not table.rows:
        raise InputError(f"{path}: has no rows; export it again")
    return LabelTable(path, Table(table.separator, header, table.rows))


def _column(title: str) -> str:
    name = "_".join(re.findall(r"[a-z0-9]+", title.lower()))
    return _SYNONYMS.get(name, name)


def _is_header(titles: list[str]) -> bool:
    names = set(map(_column, titles))
    placed = names.issuperset(BOX) or names.issuperset(SOLID)
    return "label" in names and placed and bool(names & {"stamp", "frame"})


def _of_json(records: list[Any]) -> Table | None:
    if not all(isinstance(record, dict) for record in records):
        return None
    for record in records:
        if isinstance(box := record.pop("xyxy", None), list):
            record.update(zip(BOX, box, strict=False))
    header = list(dict.fromkeys(key for record in records for key in record))
    rows = [["" if r.get(key) is None else str(r[key]).strip() for key in header] for r in records]
    return Table(",", header, list(enumerate(rows, 1)))
