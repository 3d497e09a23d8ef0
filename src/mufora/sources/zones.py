"""Time zones as logs state them."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from mufora.errors import InputError

_OFFSET = re.compile(r"[A-Za-z]* ?\(?([-+\u2212]) ?(\d\d?)(?::?(\d\d)|[.,](0|5|50|75|30|45))?\)?")
_MINUTES = {None: 0, "0": 0, "5": 30, "50": 30, "30": 30, "75": 45, "45": 45}
"""People write half past five as 5.5 and as 5.30."""
_HOURS = {
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "CET": 1,
    "MEZ": 1,
    "CEST": 2,
    "MESZ": 2,
    "JST": 9,
    "KST": 9,
    "EST": -5,
    "EDT": -4,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
}
"""Those that mean one thing. CST, IST and BST do not."""
_IN_TITLE = (
    re.compile(r"(?i:utc|gmt) ?[-+\u2212] ?\d\d?([.,]\d+|:?\d\d)?|[-+]\d\d:?\d\d"),
    re.compile(r"(Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|US)/[\w/-]+"),
    re.compile(rf"(?<![a-z])({'|'.join(sorted(_HOURS.keys() - {'Z'}))})(?![a-z])", re.IGNORECASE),
    re.compile(r"(?<![A-Za-z])[A-Z]{2,3}T(?![A-Za-z])"),
)


def named(name: str) -> tzinfo | None:
    """For `--log-timezone`."""
    try:
        return zone_of(name, None, datetime(2000, 1, 1)) if name else None
    except ValueError as error:
        raise InputError(f"--log-timezone {name}: unknown; use UTC or Europe/Berlin") from error


def in_title(title: str) -> str:
    return next((found[0] for pattern in _IN_TITLE if (found := pattern.search(title))), "")


def of_seconds(text: str) -> str:
    with suppress(ValueError, OverflowError):
        return str(timezone(timedelta(seconds=float(text))))
    return text


def zone_of(text: str, given: tzinfo | None, local: datetime) -> tzinfo:
    """A name that may mean several zones holds only if the `given` one has it at that time."""
    if offset := _OFFSET.fullmatch(text):
        shift = timedelta(hours=int(offset[2]), minutes=int(offset[3] or _MINUTES[offset[4]]))
        return timezone(shift if offset[1] == "+" else -shift)
    if text.upper() in _HOURS:
        return timezone(timedelta(hours=_HOURS[text.upper()]))
    if given and text.upper() in ("", "LOCAL", "LT", given.tzname(local)):
        return given
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(text)
    cause = f"has the unclear time zone {text[:20]}" if text else "has no time zone"
    raise ValueError(f"{cause}; give --log-timezone, such as UTC or Europe/Berlin")
