"""The operating envelope: how far a model can be trusted in each weather."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mufora.evaluate.conditions import unmixed
from mufora.evaluate.matching import Matches
from mufora.evaluate.uncertainty import clusters, rate_interval

REQUIRED_RATE = 0.95
REACTION_S = 0.5
BRAKING_MS2 = {"dry": 7.0, "snow": 2.5}
WET_BRAKING_MS2 = 5.0
SUBJECT = ["model", "remedy", "label"]
_CLEAR = ("light", "dry")


@dataclass(frozen=True, eq=False)
class Envelope:
    cells: pd.DataFrame
    """Per subject, condition and distance."""
    reach: pd.DataFrame
    """Per subject and condition."""
    lost: pd.DataFrame
    """Per subject and distance, in fog."""


def envelope(matches: Matches) -> Envelope | None:
    """None if no target has a known distance."""
    trials = matches.trials[matches.trials.at_m.notna()]
    # Of a set with many classes, the rare ones have no envelope worth the time.
    trials = trials[trials.label.isin(matches.classes[:5])]
    if trials.empty:
        return None
    keys = [*SUBJECT, "severity", "condition", "at_m"]
    cells = pd.DataFrame(
        [dict(zip(keys, key, strict=True)) | _cell(group) for key, group in trials.groupby(keys)]
    )
    clear = cells[cells.condition.isin(_CLEAR)].groupby([*SUBJECT, "at_m"]).mean_score.mean()
    reference = cells.join(clear.rename("clear"), on=[*SUBJECT, "at_m"]).clear
    cells["score_relative_to_clear"] = cells.mean_score / reference.where(reference > 0)
    reach = pd.DataFrame(
        [
            dict(zip(keys[:-1], key, strict=True)) | _reach(group)
            for key, group in cells.groupby(keys[:-1])
        ]
    )
    foggy = unmixed(trials[(trials.weather == "fog") & trials.visibility_smoothed_m.notna()])
    lost = [(*key, *_lost(group)) for key, group in foggy.groupby([*SUBJECT, "at_m"])]
    return Envelope(
        cells.rename(columns={"at_m": "distance_m"}).drop(columns=["severity", "weather"]),
        reach.drop(columns="severity"),
        pd.DataFrame(
            lost, columns=[*SUBJECT, "distance_m", "lost_at_visibility_m", "held_from_visibility_m"]
        ),
    )


def _cell(trials: pd.DataFrame) -> dict[str, Any]:
    low, high = rate_interval(trials.hit.to_numpy(float), clusters(trials))
    return {
        "weather": trials.weather.iloc[0],
        "targets": len(trials),
        "detection_rate": trials.hit.mean(),
        "rate_low": low,
        "rate_high": high,
        "confidence": trials.score.mean(),
        "mean_score": trials.score.sum() / len(trials),
        "lidar_rate": trials.lidar_hit.mean(),
    }


def _reach(cells: pd.DataFrame) -> dict[str, float]:
    def farthest(rates: pd.Series) -> float:
        """The last distance up to which every tested one holds; 0 if the first fails."""
        if rates.isna().all():
            return np.nan
        return float((cells.at_m * (rates.fillna(1) >= REQUIRED_RATE).cummin()).max())

    reach_m = farthest(cells.detection_rate)
    return {
        "reach_m": reach_m,
        "reach_low_m": farthest(cells.rate_low),
        "reach_high_m": farthest(cells.rate_high),
        "lidar_reach_m": farthest(cells.lidar_rate),
        "nearest_tested_m": cells.at_m.min(),
        "farthest_tested_m": cells.at_m.max(),
        "stopping_speed_kmh": stopping_speed_kmh(reach_m, cells.weather.iloc[0]),
    }


def stopping_speed_kmh(distance_m: float, weather: str) -> float:
    braking = BRAKING_MS2.get(weather, WET_BRAKING_MS2)
    delay = braking * REACTION_S
    return float(3.6 * (np.sqrt(delay**2 + 2 * braking * distance_m) - delay))


def _lost(trials: pd.DataFrame) -> tuple[float, float]:
    """Return the visibilities on both sides of where a monotone fit crosses the required rate."""
    surplus = (trials.hit - REQUIRED_RATE).groupby(trials.visibility_smoothed_m).sum()
    levels = np.array([np.nan, *surplus.index, np.nan])
    cut = int(np.argmin(np.round([0, *surplus.cumsum()], 9)))
    return levels[cut], levels[cut + 1]
