"""How many things to do at once."""

import os

_MOST_THREADS = 8
"""Each holds a frame in memory, and beyond these they mostly wait for Python's lock."""


def threads() -> int:
    return min(len(os.sched_getaffinity(0)), _MOST_THREADS)
