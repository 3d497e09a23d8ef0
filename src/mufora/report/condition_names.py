"""Conditions in words."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from mufora.evaluate.conditions import ADDED, ADDED_TO_UNKNOWN, BOTH, MEASURES, NONE

_ORIGINS = {ADDED: "added", BOTH: "partly added"}
LIGHTS = {"light": "daylight", "dim": "dim light", "dark": "darkness", "": "light as recorded"}
_PLAIN = {
    "light": "clear daylight",
    "dim": "dim, clear air",
    "dark": "clear darkness",
    "dry": "clear air",
    "unknown": "the recorded weather",
}


def in_plain_words(condition: str) -> str:
    """For a reader. The tables keep the short names."""
    return _PLAIN.get(condition, condition)


def condition_names(conditions: pd.DataFrame) -> list[str]:
    """Added weather is called so where the run also has the same weather as recorded."""
    rows = conditions.to_dict("records")
    short = [_name(row, with_origin=False) for row in rows]
    repeats = Counter(short)
    return [_name(row, repeats[name] > 1) for row, name in zip(rows, short, strict=True)]


def _name(condition: dict[Any, Any], with_origin: bool) -> str:
    weather, lighting = condition["weather"], condition["lighting"]
    kinds = [kind for kind in MEASURES if condition[f"{kind}_origin"] != NONE]
    if not kinds:
        if weather == "dry":
            return str(lighting or weather)
        return ", ".join(filter(None, [weather or "unknown", lighting]))
    kinds.sort(key=lambda kind: kind != weather)
    main, *others = (_weather(condition, kind, with_origin) for kind in kinds)
    return ", ".join(filter(None, [main, lighting, *(f"with {other}" for other in others)]))


def _weather(condition: dict[Any, Any], kind: str, with_origin: bool) -> str:
    low, high, origin = (condition[f"{kind}_{part}"] for part in ("from", "to", "origin"))
    if np.isnan(low):
        return {ADDED: f"learned {kind}", ADDED_TO_UNKNOWN: f"{kind} plus learned {kind}"}.get(
            origin, kind
        )
    level = f"{low:g}" if low == high else f"{low:g}-{high:g}" if high < np.inf else f"{low:g}+"
    amount = f"{level} {MEASURES[kind].unit}"
    if origin == ADDED_TO_UNKNOWN:
        return f"unmeasured {kind} plus {amount}"
    return f"{kind} {amount}" + (
        f" ({_ORIGINS[origin]})" if with_origin and origin in _ORIGINS else ""
    )
