"""Frames of a drive are near-duplicates. Chooses those that add objects or distances."""

import heapq

import numpy as np
import pandas as pd

from mufora.evaluate.sightings import VIEW

DISTANCE_RATIO = 2**0.5
"""An object is searched once at each such step of its distance."""


def chosen(sightings: pd.DataFrame) -> pd.DataFrame:
    """Return one sighting of each track at each distance, in as few frames as greed finds."""
    # Without a range, the size in the image tells the distances apart.
    measure = sightings.range_m.fillna(1e6 / (sightings.y2 - sightings.y1).clip(lower=1))
    step = np.floor(np.log(measure.astype(float).clip(lower=0.1)) / np.log(DISTANCE_RATIO))
    keys = ["sequence", "sensor", "label", "track", "step"]
    need = sightings.assign(step=step).groupby(keys, dropna=False).ngroup().to_numpy()
    views = list(sightings.groupby(VIEW, sort=False).indices.values())
    is_open, picked = np.ones(len(sightings), bool), np.zeros(len(sightings), bool)
    waiting = [(-len(rows), number) for number, rows in enumerate(views)]
    heapq.heapify(waiting)
    while waiting:
        gain, number = heapq.heappop(waiting)
        rows = views[number][is_open[need[views[number]]]]
        if len(rows) == -gain:
            is_open[need[rows]], picked[rows] = False, True
        elif len(rows):
            heapq.heappush(waiting, (-len(rows), number))
    return sightings[picked]
