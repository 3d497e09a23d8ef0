"""Brings the tables of a run in format 1 to the current format, in memory."""

import re
from typing import Any

import numpy as np
import pandas as pd

from mufora.evaluate.matching import UNMATCHED, match
from mufora.evaluate.tables import BOX, KEY, TABLES, XYZ
from mufora.frames import Detections
from mufora.frames.conditions import main_weather
from mufora.frames.rig import LEFT

_ADDED = {"fog": "added_fog_m", "rain": "added_rain_mmh", "snow": "added_snow_mmh"}
_NEW = {
    "detections": {"sensor", "object", "matched", "counts"},
    "labels": {"sensor", "object", "matched", "occlusion"},
    "sensors": set(),
    "frames": {"sensor", "recorded_weather", "added_leaves_per_m3", *_ADDED.values()},
}
COLUMNS = {name: [c for c in columns if c not in _NEW[name]] for name, columns in TABLES.items()}


def migrated_info(info: dict[str, Any]) -> dict[str, Any]:
    settings = dict(info["settings"])
    if info["models"]:  # It stated a threshold below the scores that it kept.
        settings["threshold"] = max(settings["threshold"], settings["min_score"])
    return info | {"settings": settings}


def migrated(tables: dict[str, pd.DataFrame], info: dict[str, Any]) -> dict[str, pd.DataFrame]:
    """It scored one camera, which it called the left one, and matched only when it reported."""
    frames, found, labels = (
        tables[n].assign(sensor=LEFT) for n in ("frames", "detections", "labels")
    )
    place = labels.groupby(KEY).cumcount() + 1
    labels = labels.assign(object=labels.frame + "#" + place.astype(str), occlusion=np.nan)
    if info["settings"]["source"] == "hall":  # Its targets stay the same through a sequence.
        labels["object"] = labels.label
    label_of, judged = np.full(len(found), UNMATCHED), np.zeros(len(found))
    truth, label_rows = frames.set_index(KEY).truth.to_dict(), labels.groupby(KEY).indices
    for key, rows in found.groupby(KEY).indices.items():
        if truth.get(key):
            own = label_rows.get(key, np.empty(0, int))
            matching = match(
                _objects(found.iloc[rows], "score"),
                _objects(labels.iloc[own], "counts"),
                truth[key] == "regions",
                bool(info.get("results_in_3d")),
            )
            label_of[rows], judged[rows] = (
                np.append(own, UNMATCHED)[matching.label_of],
                matching.judged,
            )
    hits = (label_of != UNMATCHED) & (found.score >= info["settings"]["threshold"])
    ids = np.append(labels.object.to_numpy(object), "")[label_of]
    changed = {
        "frames": _with_conditions(frames).assign(added_leaves_per_m3=np.nan),
        "detections": found.assign(object=pd.array(ids, str), matched=hits, counts=judged),
        "labels": labels.assign(matched=labels.index.isin(label_of[hits])),
    }
    return {name: table[TABLES[name]] for name, table in (tables | changed).items()}


def _objects(rows: pd.DataFrame, score: str) -> Detections:
    return Detections.of(rows[BOX], rows[score], rows.label, rows[XYZ])


def _with_conditions(frames: pd.DataFrame) -> pd.DataFrame:
    """What was added stood only in the variant's name."""
    for kind, column in _ADDED.items():
        amounts = {name: _amount(name, kind) for name in frames.variant.unique()}
        frames[column] = frames.variant.map(amounts).astype(float)
    from_log = frames.variant.str.contains("fog=") & frames.added_fog_m.isna()
    frames["added_fog_m"] = frames.added_fog_m.mask(from_log, frames.visibility_m.fillna(np.inf))
    clear = frames[frames.variant == "recorded"].drop_duplicates(["sequence", "frame"])
    before = frames[["sequence", "frame"]].merge(clear, how="left")
    added = frames[list(_ADDED.values())].notna().any(axis=1)
    frames["recorded_weather"] = before.weather.where(added).fillna("").astype(str)
    unread_fog = added & (before.weather == "fog") & before.visibility_m.isna()
    frames.loc[unread_fog, ["visibility_m", "visibility_smoothed_m"]] = np.nan
    read = frames[frames.visibility_smoothed_m.notna()]
    readings = zip(
        read.weather, read.visibility_smoothed_m, read.rain_rate_mmh.fillna(0), strict=True
    )
    frames.loc[read.index, "weather"] = [main_weather(w or None, m, mmh) for w, m, mmh in readings]
    return frames


def _amount(variant: str, kind: str) -> float:
    stated = re.search(rf"(?:^|\+){kind}=(\d+(\.\d+)?)(\+|$)", variant)
    return float(stated[1]) if stated else np.nan
