"""A weather instrument's readings, joined to frames by time."""

import numpy as np

from mufora.frames import Array
from mufora.sources.pairing import nearest

HALF_WINDOW_NS = 30 * 10**9
MIN_TOLERANCE_NS = 10**9
MAX_TOLERANCE_NS = 3600 * 10**9
SAME_AIR = 1.5
"""Readings that differ by more than this factor are of other air, as in and out of a fog bank."""


class Readings:
    """A reading holds for one of the instrument's steps, so gaps between logs stay unknown."""

    def __init__(self, stamps_ns: Array, values: Array, plain_mean: bool = False) -> None:
        self._plain_mean = plain_mean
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
        """Return the nearest reading and the mean of the same air in the minute around it."""
        index = int(nearest(self.stamps_ns, np.asarray(stamp_ns), self.tolerance_ns))
        if index < 0:
            return None, None
        window = (stamp_ns - HALF_WINDOW_NS, stamp_ns + HALF_WINDOW_NS + 1)
        start, stop = np.searchsorted(self.stamps_ns, window)
        raw, around = float(self.values[index]), self.values[start:stop]
        if not self._plain_mean:
            around = around[(around >= raw / SAME_AIR) & (around <= raw * SAME_AIR)]
        return raw, float(around.mean()) if len(around) else raw
