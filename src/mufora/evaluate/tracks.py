"""Links what one sensor shows from frame to frame, so that an object counts once."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mufora.evaluate.tables import BOX
from mufora.frames import Array

WORLD = ["world_x", "world_y", "world_z"]
"""Where the vehicle's pose is unknown, these move with it."""
_KEPT_S, _BOX_KEPT_S = 5.0, 1.0
_UNMOVED = 0.25
"""Between frames that are further apart, only a box that has stayed is the same object."""
_STEADY_FRAMES = {0.25: 3, 0.6: 2, np.inf: 1}
"""By the longest period. Between slow frames, a real object may well be in only one."""
_FIRST_SPEED_MS, _WALKING_MS, _CHANGE_MS = 30.0, 3.0, 2.0


@dataclass
class _Track:
    rows: list[int]
    box_speed: Array
    speed: Array
    """Unknown until it has been ranged twice in a row."""


def linked(sightings: pd.DataFrame) -> pd.DataFrame:
    """Add a `track` that names each one's object, and whether it is `steady` there.

    They have `place`, the frame's number among the `places` of its sensor, and `WORLD`.
    """
    track, steady = np.zeros(len(sightings), int), np.ones(len(sightings), bool)
    table = sightings.reset_index(drop=True)
    for _, own in table.groupby(["sequence", "sensor", "label"]):
        if not own.stamped.all():
            track[own.index] = np.arange(len(own))
            continue
        linker = _Linker(own)
        for number, one in enumerate(linker.tracks()):
            track[own.index[one.rows]] = number
            steady[own.index[one.rows]] = linker.is_steady(one)
    names = [f"{label} {number + 1}" for label, number in zip(table.label, track, strict=True)]
    return sightings.assign(track=pd.array(names, str), steady=steady)


class _Linker:
    def __init__(self, own: pd.DataFrame) -> None:
        self._time_s = (own.stamp_ns - own.stamp_ns.min()).to_numpy() / 1e9
        self._place, self._xyz = own.place.to_numpy(), own[WORLD].to_numpy(float)
        self._range_m, boxes = own.range_m.to_numpy(float), own[BOX].to_numpy(float)
        self._size = (boxes[:, 2:] - boxes[:, :2]).clip(1)
        self._middle = (boxes[:, 2:] + boxes[:, :2]) / 2
        self._period_s = float(own.period_s.iloc[0])
        streak = next(n for period_s, n in _STEADY_FRAMES.items() if self._period_s <= period_s)
        self._streak = min(streak, own.places.iloc[0])
        is_slow = own.label.iloc[0] == "person" and own.posed.all()
        self._first_speed_ms = _WALKING_MS if is_slow else _FIRST_SPEED_MS

    def tracks(self) -> list[_Track]:
        from scipy.optimize import linear_sum_assignment  # Slow to import.

        tracks, live = list[_Track](), list[_Track]()
        order = np.argsort(self._place, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(self._place[order])) + 1):
            kept_s = max(_KEPT_S, 1.5 * self._period_s)
            live = [t for t in live if self._time_s[rows[0]] - self._time_s[t.rows[-1]] <= kept_s]
            taken = set()
            if live:
                cost = self._cost(live, rows)
                for i, j in zip(*linear_sum_assignment(cost.clip(0, 1)), strict=True):
                    if cost[i, j] < 1:
                        self._extend(live[i], rows[j])
                        taken.add(rows[j])
            new = [_Track([r], np.zeros(2), np.full(3, np.nan)) for r in rows if r not in taken]
            tracks += new
            live += new
        return tracks

    def _cost(self, live: list[_Track], rows: Array) -> Array:
        """Return for each track and sighting how unlike they are. From 1 up, they are not one."""
        last = np.array([track.rows[-1] for track in live])
        gap_s = (self._time_s[rows[0]] - self._time_s[last])[:, None]
        expected = self._middle[last] + gap_s * [track.box_speed for track in live]
        sizes = self._size[last][:, None], self._size[rows]
        shift = (self._middle[rows] - expected[:, None]) / np.sqrt(sizes[0] * sizes[1])
        growth = np.log(sizes[1] / sizes[0])
        in_image = np.sqrt((shift**2 + growth**2).sum(axis=2))
        in_image[gap_s[:, 0] > max(_BOX_KEPT_S, 1.5 * self._period_s)] = np.nan
        speed = np.array([track.speed for track in live])
        expected = self._xyz[last] + gap_s * np.nan_to_num(speed)
        apart_m = np.linalg.norm(self._xyz[rows] - expected[:, None], axis=2)
        doubt_ms = np.where(np.isnan(speed[:, :1]), self._first_speed_ms, _CHANGE_MS)
        gate_m = 1.5 + 0.05 * self._range_m[rows] + doubt_ms * gap_s.clip(0, _BOX_KEPT_S)
        in_space = apart_m / gate_m
        # Either may be wrong for a frame. Of two that fit, the one seen last has the better claim.
        both = np.nan_to_num(in_image, nan=1).clip(0, 1) + np.nan_to_num(in_space, nan=1).clip(0, 1)
        missed = (self._place[rows[0]] - self._place[last] > 1)[:, None]
        fits = np.where(gap_s > _KEPT_S, in_image < _UNMOVED, np.fmin(in_image, in_space) < 1)
        return np.where(fits, 0.35 * both + 0.25 * missed, 1)

    def _extend(self, track: _Track, row: int) -> None:
        last = track.rows[-1]
        gap_s = max(self._time_s[row] - self._time_s[last], 1e-3)
        track.box_speed = (self._middle[row] - self._middle[last]) / gap_s
        speed = (self._xyz[row] - self._xyz[last]) / gap_s
        if np.linalg.norm(speed) < 2 * _FIRST_SPEED_MS:
            track.speed = np.where(np.isnan(track.speed), speed, (speed + track.speed) / 2)
        track.rows.append(row)

    def is_steady(self, track: _Track) -> Array:
        """Return which of its sightings are part of a run of frames."""
        run = np.append(0, np.cumsum(np.diff(self._place[track.rows]) > 1))
        return np.asarray(np.bincount(run)[run] >= self._streak)
