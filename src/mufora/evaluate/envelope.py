"""The operating envelope: how far a model can be trusted in each weather."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mufora.evaluate.conditions import is_clear, unmixed
from mufora.evaluate.metrics import rates
from mufora.evaluate.model_error import is_modelled, parts_behind, unchecked, visibility_error
from mufora.evaluate.trials import Trials
from mufora.options import ScoringOptions

REQUIRED_RATE = 0.95
BRAKING_MS2 = {"dry": 7.0, "snow": 2.5}
WET_BRAKING_MS2 = 5.0
SUBJECT = ["model", "remedy", "sensor", "label"]
_MAX_CLASSES = 5


@dataclass(frozen=True, eq=False)
class Envelope:
    cells: pd.DataFrame
    """Per subject, condition and distance."""
    reach: pd.DataFrame
    """Per subject and condition."""
    lost: pd.DataFrame
    """Per subject and distance, in fog."""


def envelope(trials: Trials) -> Envelope | None:
    """None if no target has a known distance."""
    # Of a set with many classes, the rare ones have no envelope worth the time.
    targets = trials.targets[trials.targets.label.isin(trials.classes[:_MAX_CLASSES])]
    targets, conditions = targets[targets.at_m.notna()], trials.run.conditions
    if targets.empty:
        return None
    cells, keys = _cells(targets, conditions), [*SUBJECT, "condition"]
    objects = targets.drop_duplicates([*keys, "sequence", "object"]).groupby(keys).size()
    reach = []
    for key, own in cells.groupby(keys):
        row = dict(zip(keys, key, strict=True)) | _reach(own) | {"objects": objects[key]}
        weather = conditions.weather[row["condition"]]
        speed_kmh = stopping_speed_kmh(row["reach_low_m"], weather, trials.run.scoring)
        band = _reach_band(trials, row, targets[targets.condition == row["condition"]])
        reach.append(row | {"stopping_speed_kmh": speed_kmh or np.nan} | band)
    foggy = targets[(targets.weather == "fog") & targets.visibility_smoothed_m.notna()]
    # What is missed without any fog is not lost to it.
    without = unmixed(targets[targets.weather.isin(["dry", ""])], conditions)
    clear_rates = without.groupby([*SUBJECT, "at_m"]).hit.mean().to_dict()
    lost = [
        (
            *key,
            *(limits := _lost(own)),
            clear_rates.get(key, np.nan),
            *_lost_band(trials, own, *limits[1:]),
        )
        for key, own in unmixed(foggy, conditions).groupby([*SUBJECT, "at_m"])
    ]
    lost_columns = ["distance_m", "targets", "lost_at_visibility_m", "held_from_visibility_m"]
    return Envelope(
        cells.rename(columns={"at_m": "distance_m"}).drop(columns=["median_m", "farthest_found_m"]),
        pd.DataFrame(reach),
        pd.DataFrame(
            lost,
            columns=[*SUBJECT, *lost_columns, "rate_without_fog", "model_low_m", "model_high_m"],
        ),
    )


def _cells(targets: pd.DataFrame, conditions: pd.DataFrame) -> pd.DataFrame:
    keys = [*SUBJECT, "condition", "at_m"]
    more = (
        targets.assign(
            found_m=targets.true_distance_m.where(targets.hit), gain=targets.score.fillna(0)
        )
        .groupby(keys)
        .agg(
            mean_score=("gain", "mean"),
            lidar_rate=("lidar_hit", "mean"),
            nearest_m=("true_distance_m", "min"),
            median_m=("true_distance_m", "median"),
            farthest_m=("true_distance_m", "max"),
            farthest_found_m=("found_m", "max"),
        )
    )
    cells = rates(targets, keys).join(more, on=keys)
    in_clear = cells[cells.condition.map(is_clear(conditions))]
    clear = in_clear.groupby([*SUBJECT, "at_m"]).mean_score.mean().rename("clear")
    reference = cells.join(clear, on=[*SUBJECT, "at_m"]).clear
    return cells.assign(score_relative_to_clear=cells.mean_score / reference.where(reference > 0))


def _reach(cells: pd.DataFrame) -> dict[str, float]:
    def farthest(shares: pd.Series, distances_m: pd.Series) -> float:
        """Of the cells up to which every one holds; 0 if the first fails."""
        if shares.isna().all():
            return np.nan
        held = (shares.fillna(1) >= REQUIRED_RATE).cummin() & shares.notna()
        return float(distances_m[held].max()) if held.any() else 0.0

    return {
        "reach_m": farthest(cells.detection_rate, cells.farthest_found_m),
        # A cell's bound speaks for its typical object, not for a lone far one.
        "reach_low_m": farthest(cells.rate_low, np.minimum(cells.median_m, cells.farthest_found_m)),
        "reach_high_m": farthest(cells.rate_high, cells.farthest_m),
        "lidar_reach_m": farthest(cells.lidar_rate, cells.farthest_m),
        "nearest_tested_m": cells.nearest_m.min(),
        "farthest_tested_m": cells.farthest_m.max(),
        "targets": cells.targets.sum(),
    }


def _error(trials: Trials, targets: pd.DataFrame, parts: list[str]) -> tuple[float, float]:
    if "sensor_model" not in trials.run.info or not is_modelled(targets).any():
        return np.nan, np.nan
    return visibility_error(trials.run, parts, targets)


def _reach_band(trials: Trials, row: dict[str, Any], targets: pd.DataFrame) -> dict[str, Any]:
    """In weather, a reach goes with the visibility. None is claimed beyond what was tested."""
    parts, band = parts_behind(trials.run, row["sensor"]), {}
    for name, own in (("", parts), ("lidar_", ["lidar"])):
        low, high = row[f"{name}reach_m"] * np.array(_error(trials, targets, own))
        band[f"{name}model_low_m"] = low
        band[f"{name}model_high_m"] = np.minimum(high, row["farthest_tested_m"])
    has_lidar = ["lidar"] if np.isfinite(row["lidar_reach_m"]) else []
    return band | {"unchecked": ", ".join(unchecked(trials.run, targets, parts + has_lidar))}


def _lost_band(
    trials: Trials, targets: pd.DataFrame, lost_m: float, held_m: float
) -> tuple[float, float]:
    """Return the visibilities between which a real sensor's limit may lie."""
    low, high = _error(trials, targets, parts_behind(trials.run, targets.sensor.iloc[0]))
    return lost_m / high, held_m / low


def stopping_speed_kmh(distance_m: float, weather: str, options: ScoringOptions) -> float:
    braking = options.braking or BRAKING_MS2.get(weather, WET_BRAKING_MS2)
    delay = braking * options.reaction
    return (
        float(3.6 * (np.sqrt(delay**2 + 2 * braking * distance_m) - delay)) if distance_m else 0.0
    )


def _lost(targets: pd.DataFrame) -> tuple[int, float, float]:
    """Return the count, and the visibilities around where a monotone fit crosses the rate."""
    surplus = (targets.hit - REQUIRED_RATE).groupby(targets.visibility_smoothed_m).sum()
    levels = np.array([np.nan, *surplus.index, np.nan])
    cut = int(np.argmin(np.round([0, *surplus.cumsum()], 9)))
    return len(targets), levels[cut], levels[cut + 1]
