"""A weather instrument's readings, joined to frames by time."""

import numpy as np

from mufora.frames import Array

HALF_WINDOW_NS = 30 * 10**9
MIN_TOLERANCE_NS = 10**9
MAX_TOLERANCE_NS = 3600 * 10**9


def nearest(stamps_ns: Array, wanted_ns: Array, tolerance_ns: int) -> Array:
    """Return the index of the nearest of the sorted stamps, or -1 if none is close enough."""
    if not len(stamps_ns):
        return np.full(np.shape(wanted_ns), -1)
    after = np.minimum(np.searchsorted(stamps_ns, wanted_ns), len(stamps_ns) - 1)
    before = np.maximum(after - 1, 0)
    best = np.where(wanted_ns - stamps_ns[before] <= stamps_ns[after] - wanted_ns, before, after)
    return np.where(np.abs(stamps_ns[best] - wanted_ns) <= tolerance_ns, best, -1)


class Readings:
    """A reading holds for one of the instrument's steps, so gaps between logs stay unknown."""

    def __init__(self, stamps_ns: Array, values: Array) -> None:
        order = np.argsort(stamps_ns, kind="stable")
        self.stamps_ns: Array = np.asarray(stamps_ns, np.int64)[order]
        self.values: Array = np.asarray(values, float)[order]
        steps = np.diff(np.unique(self.stamps_ns))
        step_ns = int(np.sort(steps)[(len(steps) - 1) // 2]) if len(steps) else 0
        self.tolerance_ns = min(max(step_ns, MIN_TOLERANCE_NS), MAX_TOLERANCE_NS)

    @classmethod
    def join(cls, parts: list["Readings"]) -> "Readings | None":
        if not parts:
            return None
        stamps_ns = np.concatenate([part.stamps_ns for part in parts])
        return cls(stamps_ns, np.concatenate([part.values for part in parts]))

    def covers(self, stamps_ns: Array) -> bool:
        return bool((nearest(self.stamps_ns, stamps_ns, self.tolerance_ns) >= 0).any())

    def at(self, stamp_ns: int) -> tuple[float, float] | tuple[None, None]:
        """Return the nearest reading and the mean of the minute centred on the stamp."""
        index = int(nearest(self.stamps_ns, np.asarray(stamp_ns), self.tolerance_ns))
        if index < 0:
            return None, None
        window = (stamp_ns - HALF_WINDOW_NS, stamp_ns + HALF_WINDOW_NS + 1)
        start, stop = np.searchsorted(self.stamps_ns, window)
        raw = float(self.values[index])
        return raw, float(self.values[start:stop].mean()) if stop > start else raw
