"""Frames of a drive are near-duplicates. Chooses those that add objects or distances."""

import heapq

import numpy as np
import pandas as pd

from mufora.evaluate.curve import distance_step
from mufora.evaluate.sightings import VIEW

_SLOT_NS = 5 * 10**9
_SECTOR_DEG, _SECTOR_PIXELS = 20, 400


def chosen(sightings: pd.DataFrame) -> pd.DataFrame:
    """Return a sighting of each track at each distance, direction and time, in few frames."""
    first_ns = sightings.groupby(["sequence", "sensor", "track"]).stamp_ns.transform("min")
    sector = np.degrees(np.arctan2(sightings.x_m, sightings.z_m)) / _SECTOR_DEG
    parts = sightings.assign(
        # Without a range, the size in the image tells the distances apart.
        step=distance_step(sightings.range_m.fillna(1e6 / (sightings.y2 - sightings.y1))),
        sector=sector.fillna((sightings.x1 + sightings.x2) / 2 / _SECTOR_PIXELS).round(),
        slot=(sightings.stamp_ns - first_ns) // _SLOT_NS,
    ).groupby(["sequence", "sensor", "label", "track", "step", "sector", "slot"], dropna=False)
    need = parts.ngroup().to_numpy()
    # An object's first and last frames are the least typical of it.
    off_middle = (parts.stamp_ns.rank() / (parts.stamp_ns.transform("size") + 1) - 0.5).abs()
    views = list(sightings.groupby(VIEW, sort=False).indices.values())
    off = [float(off_middle.to_numpy()[rows].mean()) for rows in views]
    is_open, picked = np.ones(len(sightings), bool), np.zeros(len(sightings), bool)
    waiting = [(-len(rows), off[number], number) for number, rows in enumerate(views)]
    heapq.heapify(waiting)
    while waiting:
        gain, _, number = heapq.heappop(waiting)
        rows = views[number][is_open[need[views[number]]]]
        if len(rows) == -gain:
            is_open[need[rows]], picked[rows] = False, True
        elif len(rows):
            heapq.heappush(waiting, (-len(rows), off[number], number))
    return sightings[picked]
