"""How our own processes treat memory that they no longer need."""

import atexit
import ctypes
import gc

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """By default each large buffer goes back to the kernel, and the next one faults in anew."""
    atexit.register(gc.freeze)  # Else Python's exit spends half a second on collecting it.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_MMAP_THRESHOLD, 2**25)
        mallopt(_TRIM_THRESHOLD, 2**28)
