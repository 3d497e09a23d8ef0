"""Columns of numbers and times as people and spreadsheets spell them.

A column is read as a whole: one `25/02/2024` settles the order of day and month for all rows.
"""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone, tzinfo
from decimal import Decimal

import dateutil.parser

from mufora.sources import zones

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+([.,]\d*)?") for mark in ".,"}
_TIME = re.compile(
    r"(?P<date>.*?\d)[T ,_]+(?:at )?(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?\s*(?P<half>[AP]\.?M\.?)?\s*(?P<zone>.*)",
    re.IGNORECASE,
)
_DATE = re.compile(r"(\d{1,4})([-./_]) ?(\d\d?)\2 ?(\d{1,4})")


class CellError(ValueError):
    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


def numbers(cells: list[str], separator: str) -> list[Decimal]:
    cells = [re.sub(r"(?<=\d)[\s'\u2019](?=\d{3})", "", c).replace("\u2212", "-") for c in cells]
    decimal = _decimal_mark(cells, separator)
    grouping = "," if decimal == "." else "."
    values = []
    for row, cell in enumerate(cells):
        plain = cell.replace(grouping, "").replace(decimal, ".")
        if not _NUMBER.fullmatch(plain):
            raise CellError(row, "is not a number; correct it or leave the cell empty")
        if grouping in cell and not _GROUPED[grouping].fullmatch(cell):
            raise CellError(row, "has another decimal mark than the other rows; use one throughout")
        values.append(Decimal(plain))
    return values


def _decimal_mark(cells: list[str], separator: str) -> str:
    doubtful = None
    for row, cell in enumerate(cells):
        marks = re.findall("[.,]", cell)
        if len(marks) > 1:
            return marks[-1] if marks[0] != marks[-1] else "." if marks[0] == "," else ","
        if marks and not _GROUPED[marks[0]].fullmatch(cell):
            return str(marks[0])
        # Where semicolons separate the cells, a point may well group thousands.
        if marks and doubtful is None and (marks[0] == "," or separator == ";"):
            doubtful = row
    if doubtful is not None:
        raise CellError(doubtful, "could be thousands or a fraction; save it with two decimals")
    return "."


def stamps_ns(
    cells: list[str], separator: str, zone: tzinfo | None, order: str, stated: Sequence[str] = ()
) -> list[int]:
    """Read epoch numbers of any unit, or dates with times. `order` is dmy, mdy or empty.

    A cell's own zone wins over the one that the file has `stated` for it, and that over `zone`.
    """
    if cells and re.fullmatch(r"[-+\d.,eE' ]+", cells[0]) and not _DATE.fullmatch(cells[0]):
        return _epochs(cells, separator)
    matches = []
    for row, cell in enumerate(cells):
        if not (match := _TIME.fullmatch(cell)):
            raise CellError(row, "is not a date with a time; write 2024-02-28 14:35:00+01:00")
        matches.append(match)
    days = _days([match["date"] for match in matches], order)
    stamps = []
    for row, match in enumerate(matches):
        try:
            stamps.append(
                _stamp_ns(days[match["date"]], match, zone, stated[row] if stated else "")
            )
        except (ValueError, OverflowError) as error:
            raise CellError(row, str(error)) from error
    return stamps


def _epochs(cells: list[str], separator: str) -> list[int]:
    stamps = []
    for row, value in enumerate(numbers(cells, separator)):
        fitting = [ns for unit in (9, 6, 3, 0) if 5e17 < (ns := int(value * 10**unit)) < 5e18]
        if not fitting:
            raise CellError(row, "is neither a date nor a Unix time; write 2024-02-28 14:35:00Z")
        if "e" in cells[row].lower() and len(value.as_tuple().digits) < 10:
            raise CellError(row, "was rounded by a spreadsheet; save the column as whole numbers")
        stamps.append(fitting[0])
    return stamps


def _days(texts: list[str], order: str) -> dict[str, datetime]:
    first_rows = {text: row for row, text in reversed(list(enumerate(texts)))}
    numeric = {text: match for text in first_rows if (match := _DATE.fullmatch(text))}
    year_last = [match for match in numeric.values() if len(match[1]) < 4]
    if not order and any(int(match[3]) > 12 for match in year_last):
        order = "mdy"
    if not order and any(int(match[1]) > 12 or match[2] == "." for match in year_last):
        order = "dmy"
    days = {}
    for text, row in first_rows.items():
        try:
            days[text] = _day(text, numeric.get(text), order)
        except (ValueError, OverflowError) as error:
            doubtful = isinstance(error, CellError)
            raise CellError(row, str(error) if doubtful else "is no valid date; fix it") from error
    return days


def _day(text: str, numeric: re.Match[str] | None, order: str) -> datetime:
    if numeric is None:
        # Two defaults agree only if the text gives day, month and year.
        defaults = datetime(2000, 1, 1), datetime(2004, 3, 3)
        day, other = (dateutil.parser.parse(text, default=default) for default in defaults)
        if day != other:
            raise ValueError(text)
        return day
    a, b, c = int(numeric[1]), int(numeric[3]), int(numeric[4])
    if len(numeric[1]) == 4:
        return datetime(a, b, c)
    if not order and a != b:
        raise CellError(0, "could be day or month first; give --log-dates dmy or mdy")
    return datetime(c + 2000 if c < 100 else c, *((a, b) if order == "mdy" else (b, a)))


def _stamp_ns(day: datetime, match: re.Match[str], given: tzinfo | None, stated: str) -> int:
    hour, minute, second = int(match["hour"]), int(match["minute"]), int(match["second"] or 0)
    if hour > 23 or minute > 59 or second > 59 or not 1970 <= day.year <= 2200:
        raise ValueError("is no valid time; fix it")
    if match["half"]:
        hour = hour % 12 + (12 if match["half"][0] in "Pp" else 0)
    local = datetime(day.year, day.month, day.day, hour, minute, second)
    zone = zones.zone_of(match["zone"] or stated, given, local)
    moment = local.replace(tzinfo=zone)
    if not isinstance(zone, timezone) and moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise ValueError("falls in a change of daylight saving time; write the offset, as +01:00")
    fraction_ns = int((match["fraction"] or "").ljust(9, "0"))
    return (moment - _EPOCH) // timedelta(seconds=1) * 10**9 + fraction_ns
