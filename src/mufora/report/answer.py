"""Everything that is computed from a search, each part when first asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mufora.evaluate.csv_files import write_table
from mufora.evaluate.curve import Curve
from mufora.evaluate.doubts import doubts
from mufora.evaluate.levels import Scale
from mufora.evaluate.limits import NOT_SEEN_CLEAR, in_clear_air, read_limits, scale_of
from mufora.evaluate.model_error import parts_behind, visibility_error
from mufora.evaluate.new_alarms import new_alarms
from mufora.evaluate.run import Run

HALF = 0.5
GROUP = ["label", "sensor", "lighting"]
CURVE_COLUMNS = [
    *(*GROUP, "keep", "distance_m", "limit", "low", "high", "model_low", "model_high"),
    *("objects", "more_objects"),
]
_ROUND_M = np.array([1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 35, 40, 50, 60, 70, 80, 100])
_ROUND_M = np.append(_ROUND_M, [120, 150, 200, 250, 300])


@dataclass(frozen=True, eq=False)
class Group:
    """One class, as one sensor shows it in one light."""

    label: str
    sensor: str
    lighting: str
    rows: pd.DataFrame
    """Of `limits.csv`."""
    in_clear: pd.DataFrame
    """All of its sightings, searched or not."""

    @property
    def searched(self) -> pd.DataFrame:
        return self.rows[self.rows.bound != NOT_SEEN_CLEAR]

    @property
    def on_curve(self) -> pd.DataFrame:
        """Those with a distance, or all if none has one."""
        ranged = self.searched.dropna(subset="range_m")
        return ranged if len(ranged) else self.searched


def objects_in(rows: pd.DataFrame) -> int:
    return len(rows.drop_duplicates(["sequence", "sensor", "label", "object"]))


@dataclass(frozen=True, eq=False)
class Answer:
    run: Run

    @property
    def scale(self) -> Scale:
        return scale_of(self.run)

    @property
    def keep(self) -> float:
        return float(self.run.info["settings"]["keep"])

    @property
    def holds(self) -> bool:
        """Whether it says something of each class asked for, and is no worse than a baseline."""
        has_answer = any(len(group.searched) for group in self.groups)
        return self.run.holds_baseline and has_answer and not (self.doubts or self.absent)

    @cached_property
    def doubts(self) -> list[str]:
        return doubts(self.run)

    @property
    def absent(self) -> list[str]:
        wanted = self.run.classes if self.run.scoring.classes else []
        return [name for name in wanted if name not in set(self.limits.label)]

    @cached_property
    def limits(self) -> pd.DataFrame:
        return read_limits(self.run)

    @cached_property
    def groups(self) -> list[Group]:
        """The class with the most objects first."""
        clear = dict(iter(in_clear_air(self.run).groupby(GROUP)))
        groups = [
            Group(label, sensor, lighting, rows, clear[label, sensor, lighting])
            for (label, sensor, lighting), rows in self.limits.groupby(GROUP)
        ]
        counts = {label: objects_in(rows) for label, rows in self.limits.groupby("label")}
        return sorted(groups, key=lambda g: (-counts[g.label], g.label, -objects_in(g.searched)))

    @cached_property
    def curves(self) -> pd.DataFrame:
        rows = [row for group in self.groups if len(group.searched) for row in self._curve(group)]
        return pd.DataFrame(rows, columns=CURVE_COLUMNS)

    def curve(self, group: Group, keep: float) -> pd.DataFrame:
        key = [group.label, group.sensor, group.lighting, keep]
        return self.curves[(self.curves[[*GROUP, "keep"]] == key).all(axis=1)]

    def _curve(self, group: Group) -> Iterator[list[Any]]:
        scale, curve, frames = self.scale, Curve(group.on_curve), self.run.frames
        frames = frames[(frames.sensor == group.sensor) & (frames.lighting == group.lighting)]
        factors = visibility_error(self.run, parts_behind(self.run, group.sensor), frames)
        for keep in dict.fromkeys([HALF, self.keep]):
            for distance_m in _distances_m(group.on_curve.range_m):
                point = curve.at(distance_m, keep)
                limit, *ends = map(scale.level_at, (point.step, point.safe, point.harsh))
                band = [scale.for_other_sensor(limit, factor) for factor in factors]
                if scale.weather == "fog":  # Less is harsher.
                    ends, band = ends[::-1], band[::-1]
                start = [group.label, group.sensor, group.lighting, keep, distance_m]
                yield [*start, limit, *ends, *band, point.objects, point.more_objects]

    @cached_property
    def alarms(self) -> pd.DataFrame:
        return new_alarms(self.run)

    def save_tables(self) -> None:
        for name, table in {"curves": self.curves, "new_alarms": self.alarms}.items():
            write_table(self.run.folder / "tables" / f"{name}.csv", table)


def _distances_m(ranges_m: pd.Series) -> list[float]:
    if ranges_m.isna().all():
        return [np.nan]
    inside = _ROUND_M[(0.95 * ranges_m.min() <= _ROUND_M) & (1.05 * ranges_m.max() >= _ROUND_M)]
    return inside.astype(float).tolist() or [float(f"{ranges_m.median():.2g}")]
