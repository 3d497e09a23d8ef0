"""Sorts frames into conditions, by their typed fields. The report makes words of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

VISIBILITY_EDGES_M = np.array([0, 10, 15, 20, 30, 50, 75, 100, 150, 300, 1000, np.inf])
RATE_EDGES_MMH = np.array([0, 1, 2.5, 5, 10, 20, 40, 60, 80, 100, np.inf])
_MILDEST_FIRST = ["dry", "", "rain", "snow", "fog"]
_BRIGHTEST_FIRST = ["light", "", "dim", "dark"]
_WEATHER_STEPS = ("fog=", "rain=", "snow=", "leaves=")


@dataclass(frozen=True)
class Measure:
    total: str
    added: str
    edges: np.ndarray
    unit: str


MEASURES = {
    "fog": Measure("visibility_smoothed_m", "added_fog_m", VISIBILITY_EDGES_M, "m"),
    "rain": Measure("rain_rate_mmh", "added_rain_mmh", RATE_EDGES_MMH, "mm/h"),
    "snow": Measure("snow_rate_mmh", "added_snow_mmh", RATE_EDGES_MMH, "mm/h"),
    "leaves": Measure("added_leaves_per_m3", "added_leaves_per_m3", RATE_EDGES_MMH, "per m³"),
}
NONE, RECORDED, ADDED, BOTH, ADDED_TO_UNKNOWN = range(5)
"""Where a weather comes from."""


def group_conditions(frames: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the frames with `condition` and `remedy`, and the conditions, mildest first.

    A condition has `weather`, `lighting`, and for each weather its `_origin` and its level or band
    in `_from` and `_to`. Those are NaN if the amount is unknown.
    """
    # In bad weather, only darkness makes another condition.
    plain = (frames.weather != "dry") & ~frames.lighting.isin(["dim", "dark"])
    fields = pd.DataFrame({"weather": frames.weather, "lighting": frames.lighting.mask(plain, "")})
    for kind, measure in MEASURES.items():
        fields = fields.assign(**_amounts(frames, kind, measure))
    group = fields.groupby(list(fields), dropna=False, sort=False).ngroup()
    conditions = fields[~group.duplicated()].set_index(group[~group.duplicated()])
    severity = _severity(conditions)
    order = severity.sort_values(list(severity)).index
    rank = pd.Series(range(len(order)), order)
    remedies = {variant: split_variant(variant)[1] for variant in frames.variant.unique()}
    frames = frames.assign(
        condition=group.map(rank).astype(int), remedy=frames.variant.map(remedies).astype(str)
    )
    return frames, conditions.loc[order].reset_index(drop=True)


def _amounts(frames: pd.DataFrame, kind: str, measure: Measure) -> dict[str, pd.Series]:
    total, added = frames[measure.total], frames[measure.added]
    there = (frames.weather == kind) | (frames.recorded_weather == kind) | added.notna()
    if kind != "fog":
        there |= total > 0
    recorded_too = frames.recorded_weather == kind
    if kind != "fog":
        recorded_too |= total > added + 1e-9
    origin = np.select(
        [~there, added.isna(), recorded_too & total.isna(), recorded_too],
        [NONE, RECORDED, ADDED_TO_UNKNOWN, BOTH],
        ADDED,
    )
    level = total.mask(origin == ADDED_TO_UNKNOWN, added).where(there).replace(np.inf, np.nan)
    # A level that was set, not measured, needs no band.
    steady = level.groupby([frames.sequence, frames.variant]).transform("nunique") == 1
    if kind == "fog":
        steady &= frames.synthetic
    band = (np.searchsorted(measure.edges, level.fillna(0), "right") - 1).clip(0)
    banded = level.notna() & ~steady
    level = level.map(lambda value: float(f"{value:.4g}"))
    return {
        f"{kind}_origin": pd.Series(origin, frames.index),
        f"{kind}_from": level.mask(banded, measure.edges[band]),
        f"{kind}_to": level.mask(banded, measure.edges[band + 1]),
    }


def _severity(conditions: pd.DataFrame) -> pd.DataFrame:
    def place(column: pd.Series, order: list[str]) -> pd.Series:
        return column.map({name: i for i, name in enumerate(order)}).fillna(len(order))

    middle = {
        kind: (conditions[f"{kind}_from"] + conditions[f"{kind}_to"]) / 2 for kind in MEASURES
    }
    keys = [
        place(conditions.weather, _MILDEST_FIRST),
        -middle["fog"].fillna(0),
        middle["snow"].fillna(0),
        middle["rain"].fillna(0),
        middle["leaves"].fillna(0),
        place(conditions.lighting, _BRIGHTEST_FIRST),
        *(conditions[f"{kind}_origin"] for kind in MEASURES),
        conditions.lighting,
        conditions.weather,
    ]
    return pd.concat(keys, axis=1, ignore_index=True)


def is_clear(conditions: pd.DataFrame) -> pd.Series:
    is_dry = (conditions.weather == "dry") & (conditions.leaves_origin == NONE)
    return is_dry & conditions.lighting.isin(["light", ""])


def unmixed(rows: pd.DataFrame, conditions: pd.DataFrame) -> pd.DataFrame:
    """Leave out darkness and second weathers, unless that is all there is."""
    weathers = sum(conditions[f"{kind}_origin"] != NONE for kind in MEASURES)
    mixed = (weathers > 1) | conditions.lighting.isin(["dim", "dark"])
    mixed |= conditions.leaves_origin != NONE
    plain = rows[~rows.condition.map(mixed).astype(bool)]
    return plain if len(plain) else rows


def split_variant(variant: str) -> tuple[str, str]:
    """Return the weather and the remedies of a variant's name. Either may be empty."""
    steps = [step for step in variant.split("+") if step != "recorded"]
    weather = [step for step in steps if step.startswith(_WEATHER_STEPS)]
    return "+".join(weather), "+".join(step for step in steps if step not in weather)
