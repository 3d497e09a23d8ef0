"""CSV files as people and spreadsheets save them."""

import csv
import io
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from mufora.errors import InputError
from mufora.files import read_text

_HEADER_WITHIN_LINES = 50

Row = tuple[int, list[str]]
"""A line's number and its cells."""


@dataclass(frozen=True)
class Table:
    separator: str
    header: list[str]
    rows: list[Row]
    above: list[list[str]] = field(default_factory=list)
    """The lines before the header."""


def read_table(path: Path, max_bytes: int, is_header: Callable[[list[str]], bool]) -> Table | None:
    """Find the separator and the header by the columns that they reveal."""
    # No-break spaces and full-width digits become plain ones.
    text = unicodedata.normalize("NFKC", read_text(path, max_bytes))
    try:
        for separator in ",;\t|":
            lines, above = _split(text, separator), list[list[str]]()
            for _, header in islice(lines, _HEADER_WITHIN_LINES):
                if is_header(header):
                    return Table(separator, header, list(_body(path, header, lines)), above)
                above.append(header)
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV file ({error}); export it as CSV") from error
    return None


def _split(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, [cell.strip() for cell in row]) for row in reader)


def _body(path: Path, header: list[str], lines: Iterator[Row]) -> Iterator[Row]:
    for line, row in lines:
        if not any(row) or row[0].startswith("#") or row == header:
            continue
        if row[0] == header[0] and row[0]:  # Another table begins.
            return
        if any(row[len(header) :]):
            raise InputError(
                f"{path}, line {line}: more cells than the header has; "
                "quote numbers with a comma, or separate with semicolons"
            )
        yield line, row + [""] * (len(header) - len(row))
