"""Parsers for the values of options. Each takes text or an already typed value."""

import math
import os
from collections.abc import Callable
from typing import Any

Parse = Callable[[Any], Any]


def text(value: Any) -> str:
    if isinstance(value, list | tuple | dict):
        raise ValueError("give one value")
    return str(value)


def path(value: Any) -> str:
    return os.path.expanduser(text(value))


def flag(value: Any) -> bool:
    word = text(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("give true or false")
    return word in ("true", "yes", "on", "1")


def yes_or_no(value: Any) -> str:
    return "yes" if flag(value) else "no"


def share(value: Any) -> float:
    written = text(value).strip()
    try:
        parsed = float(written.removesuffix("%")) / (100 if written.endswith("%") else 1)
    except ValueError:
        parsed = math.nan
    if not 0 <= parsed <= 1:
        raise ValueError("give a share such as 0.95 or 95%")
    return parsed


def open_share(value: Any) -> float:
    if (parsed := share(value)) in (0, 1):
        raise ValueError("give a share above 0 and below 1, such as 95%")
    return parsed


def number(low: float = 0, high: float = math.inf, kind: type = float) -> Parse:
    def parse(value: Any) -> Any:
        try:
            parsed = kind(text(value))
        except ValueError:
            parsed = math.nan
        if not (low <= parsed <= high and math.isfinite(parsed)):
            span = f"from {low:g} to {high:g}" if high < math.inf else f"of at least {low:g}"
            raise ValueError(f"give a {'whole ' if kind is int else ''}number {span}")
        return parsed

    return parse


def one_of(*choices: int) -> Parse:
    def parse(value: Any) -> int:
        return int(word(*map(str, choices))(value))

    return parse


def word(*choices: str, otherwise: Parse | None = None) -> Parse:
    def parse(value: Any) -> Any:
        if (lower := text(value).strip().lower()) in choices:
            return lower
        named = " or ".join(filter(None, choices))
        if otherwise is None:
            raise ValueError(f"give {named}")
        try:
            return otherwise(value)
        except ValueError as error:
            raise ValueError(f"{error}, or {named}") from error

    return parse


def several(parse_one: Parse) -> Parse:
    """A list, whose entries may each hold several values between commas."""

    def parse(value: Any) -> tuple[Any, ...]:
        entries = [text(entry) for entry in (value if isinstance(value, list | tuple) else [value])]
        parts = (p for e in entries for p in ([e] if os.path.exists(e) else e.split(",")))
        return tuple(dict.fromkeys(parse_one(part.strip()) for part in parts if part.strip()))

    return parse


def exactly(count: int, parse_one: Parse) -> Parse:
    """So many values between commas, or none."""

    def parse(value: Any) -> tuple[Any, ...]:
        entries = value if isinstance(value, list | tuple) else text(value).split(",")
        parts = [text(entry).strip() for entry in entries]
        if not any(parts):
            return ()
        if len(parts) != count:
            raise ValueError(f"give {count} values, separated by commas")
        return tuple(map(parse_one, parts))

    return parse


def file_or(parse_other: Parse) -> Parse:
    def parse(value: Any) -> Any:
        try:
            return parse_other(value)
        except ValueError as error:
            if os.path.exists(path(value)):
                return path(value)
            raise ValueError(f"{error}, or an existing file") from error

    return parse


def device(value: Any) -> str:
    kind, colon, index = text(value).lower().partition(":")
    if kind not in ("auto", "cpu", "cuda") or (
        colon and not (kind == "cuda" and index.isdecimal())
    ):
        raise ValueError("give auto, cpu, cuda or cuda:N")
    return kind + colon + index


def topic(value: Any) -> str:
    name = "/" + text(value).strip().lstrip("/")
    if name != "/" and not all(p.isidentifier() and p.isascii() for p in name[1:].split("/")):
        raise ValueError("give a ROS topic name, such as /detections")
    return name if name != "/" else ""


def remapping(value: Any) -> str:
    old, _, new = text(value).partition(":=")
    if not (old and new):
        raise ValueError("give OLD:=NEW")
    return f"{topic(old)}:={topic(new)}"
