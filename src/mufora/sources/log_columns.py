"""Which columns of a weather log hold the time, the visibility and the rain, and in what units."""

import re
from dataclasses import dataclass

AMOUNTS = {"mm": 1.0, "in": 25.4, "inch": 25.4, "inches": 25.4}
"""Of rain, which only the time between the rows makes a rate."""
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
_NO_TIME = {"delta", "elapsed", "offset", "zone", "sunrise", "sunset"}
_NEUTRAL = {"rate", "intensity", "per", "avg", "mean", "smp", "tot", "value", "range", "distance"}
_UNIT = {"unit", "units", "einheit", "uom"}


@dataclass(frozen=True)
class Quantity:
    name: str
    words: tuple[str, ...]
    """The surest first."""
    units: dict[str, float]
    """By their words, run together."""
    lowest: float
    usual_title: str
    fault_codes: tuple[float, ...]
    """What loggers write for no reading, besides negative numbers."""


VISIBILITY = Quantity(
    "visibility",
    ("visibility", "vis", "mor", "sichtweite"),
    dict.fromkeys(("m", "metre", "meter", "metres", "meters"), 1.0)
    | dict.fromkeys(("km", "kilometres", "kilometers"), 1000.0)
    | dict.fromkeys(("ft", "feet"), 0.3048)
    | dict.fromkeys(("mi", "mile", "miles", "sm"), 1609.344),
    1e-9,
    "visibility_m",
    (99999, 999999),  # In aviation, 9999 means 10 km or more.
)
RAIN = Quantity(
    "rain",
    ("rainrate", "rain", "rainfall", "precipitation", "precip", "niederschlag"),
    dict.fromkeys(("mmh", "mmhr", "mmhour", "mmph", "mmh1"), 1.0)
    | dict.fromkeys(("inh", "inhr", "inhour", "inchh", "incheshour"), 25.4)
    | {"mmmin": 60.0, **AMOUNTS},
    0.0,
    "rain_rate_mmh",
    (999, 999.9, 999.99, 6999, 7999, 9999, 9999.9, 99999),
)
QUANTITIES = (VISIBILITY, RAIN)


def words(title: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", title).lower())


def unit_key(text: str) -> str:
    return "".join(word for word in words(text) if word != "per")


def quantity_of(title: str) -> Quantity | None:
    return next((q for q in QUANTITIES if set(q.words).intersection(words(title))), None)


def is_header(titles: list[str]) -> bool:
    return bool(time_columns(titles)) and any(map(quantity_of, titles))


def time_columns(header: list[str]) -> list[int]:
    titles = [set() if quantity_of(title) else set(words(title)) for title in header]
    usable = [(i, own) for i, own in enumerate(titles) if not own & _NO_TIME]
    dates = [i for i, own in usable if own & _DATES and not own & (_CLOCKS - {"utc"})]
    clocks = [i for i, own in usable if own & _CLOCKS and i not in dates]
    clocks.sort(key=lambda i: "t" in titles[i])  # That may well be a temperature.
    whole = [i for i in clocks if titles[i] & (_DATES | {"datetime", "timestamp", "epoch", "unix"})]
    return whole[:1] or dates[:1] + clocks[:1]


def zone_column(header: list[str]) -> int | None:
    names = ("timezone", "tz", "zone", "zeitzone", "utcoffset")
    return next((i for i, title in enumerate(header) if "".join(words(title)) in names), None)


def unit_in_title(title: str, quantity: Quantity) -> str | None:
    """Return its unit, nothing if it is bare, or None if it says something else."""
    rest = "".join(word for word in words(title) if word not in {*quantity.words, *_NEUTRAL})
    units = (unit for unit in (rest, rest.removeprefix("in")) if unit in quantity.units)
    return next(units, None) if rest else ""


def unit_column(header: list[str], column: int) -> int | None:
    """One that names the quantity, or a plain one right beside it, or the only one."""
    named = [i for i, title in enumerate(header) if _UNIT.intersection(words(title))]
    own = [i for i in named if quantity_of(header[i]) is quantity_of(header[column])]
    plain = [i for i in named if len(words(header[i])) == 1]
    is_alone = sum(quantity_of(title) is not None for title in header) == 1
    return next(iter(own + [i for i in plain if i == column + 1 or is_alone]), None)
