"""`limits.csv`: the weather in which each object is last found."""

import numpy as np
import pandas as pd

from mufora.evaluate.csv_files import read_table
from mufora.evaluate.levels import CLEAR, COUNT, SCALES, Scale, bracket
from mufora.evaluate.rows import UNREADABLE
from mufora.evaluate.run import Run
from mufora.evaluate.tables import KEY, LIMIT_COLUMNS, LIMITS

EXACT, ALWAYS_FOUND, LOST_AT_ONCE, NOT_SEEN_CLEAR = (
    "exact",
    "always_found",
    "lost_at_once",
    "not_seen_clear",
)
BEYOND_SIGHT = 3
"""Visibilities."""
SIGHTING = ["sequence", "frame", "sensor", "object"]
"""One object in one frame, as one sensor shows it."""


def scale_of(run: Run) -> Scale:
    return SCALES[run.info["settings"]["vary"]]


def frames_by_step(run: Run) -> pd.DataFrame:
    frames = run.frames[run.frames.status != UNREADABLE]
    return frames.assign(step=scale_of(run).steps(frames[scale_of(run).column]))


def in_clear_air(run: Run) -> pd.DataFrame:
    """Return every sighting, whether or not it was searched, with whether it is `matched`."""
    frames = frames_by_step(run).query("step == @CLEAR")[["lighting", "distance_m"]]
    rows = run.keyed(run.labels[run.labels.counts > 0]).join(frames, on="row", how="inner")
    return rows.assign(range_m=rows.distance_m.fillna(rows.range_m))


def beyond_sight(limits: pd.DataFrame) -> pd.Series:
    """Whether each is still found where fog leaves under 0.01% of its contrast."""
    return (limits.weather == "fog") & (limits.range_m > BEYOND_SIGHT * limits.limit)


def brackets(run: Run, sightings: pd.DataFrame) -> pd.DataFrame:
    """Add the steps `found` and `lost` to those of the sightings that were tried in clear air."""
    tried = run.keyed(run.labels[run.labels.counts > 0]).merge(sightings[SIGHTING])
    tried = tried.join(frames_by_step(run).step, on="row", how="inner")
    outcomes: dict[tuple[str, ...], dict[int, bool]] = {}
    for *key, step, hit in tried[[*SIGHTING, "step", "matched"]].itertuples(index=False):
        outcomes.setdefault(tuple(key), {})[step] = hit
    rows = [(*key, *bracket(found)) for key, found in outcomes.items() if CLEAR in found]
    ends = pd.DataFrame(rows, columns=[*SIGHTING, "found", "lost"])
    return sightings.merge(ends.astype(sightings[SIGHTING].dtypes))


def limits_table(run: Run, sightings: pd.DataFrame) -> pd.DataFrame:
    """Of the sightings whose search is over. Each gets its `track` as its name."""
    ended = brackets(run, sightings).query("lost - found == 1")
    clear = frames_by_step(run).query("step == @CLEAR")
    rows = run.keyed(run.labels).join(clear.distance_m, on="row", how="inner")
    rows = rows.merge(ended[[*SIGHTING, "track", "found", "lost"]])
    # The padding is for clear air on one side, and for beyond the search on the other.
    levels = np.array([*scale_of(run).levels, np.nan, np.nan])
    found, lost = rows.found.to_numpy(int), rows.lost.to_numpy(int)
    return rows.assign(
        object=rows.track,
        range_m=rows.distance_m.fillna(rows.range_m),
        weather=scale_of(run).weather,
        limit=levels[found],
        lost_at=levels[lost],
        bound=np.select(
            [lost == CLEAR, lost == 0, lost == COUNT],
            [NOT_SEEN_CLEAR, LOST_AT_ONCE, ALWAYS_FOUND],
            EXACT,
        ),
    )[LIMIT_COLUMNS]


def read_limits(run: Run) -> pd.DataFrame:
    """With each frame's `lighting` and time, and with the step at which it is last `found`."""
    table = read_table(run.folder / f"{LIMITS}.csv", LIMIT_COLUMNS)
    found = scale_of(run).steps(table.limit) - (table.bound == NOT_SEEN_CLEAR).to_numpy()
    frames = run.frames[[*KEY, "stamp_ns", "stamped", "lighting"]].drop_duplicates(KEY)
    return table.assign(found=found).merge(frames, how="left")
