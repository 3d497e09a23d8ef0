"""Times rivals in turns, so that a busy moment hits all alike."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process stands between.
_WITH_PEAK = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("peak", usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def side_by_side(
    rivals: Mapping[str, Callable[[], object]], rounds: int, warm_up: int = 1
) -> dict[str, float]:
    """Return each rival's median in milliseconds."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, call in rivals.items():
            for _ in range(warm_up):  # The rival before leaves threads spinning and caches cold.
                call()
            start = time.perf_counter()
            call()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(values) for name, values in times.items()}


def show(title: str, times_ms: Mapping[str, float]) -> None:
    """The first entry is ours."""
    ours, *peers = times_ms.items()
    others = "".join(f"; {name} {ms:.2f} ms, {ms / ours[1]:.2f}x" for name, ms in peers)
    print(f"{title}: {ours[0]} {ours[1]:.2f} ms{others}", flush=True)


class Usage(NamedTuple):
    seconds: float
    peak_mb: float
    """Of its largest process."""
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s and {self.peak_mb:.0f} MB"


def python(*words: object, code: int = 0) -> Usage:
    """Run a new Python to its end, which must be with this exit code."""
    command = [sys.executable, "-S", "-c", _WITH_PEAK, sys.executable, *map(str, words)]
    start = time.perf_counter()
    ended = subprocess.run(command, capture_output=True, text=True)
    seconds, (output, _, peak_kb) = time.perf_counter() - start, ended.stdout.rpartition("peak ")
    if ended.returncode != code:
        raise SystemExit(f"{words} exited with {ended.returncode}:\n{output}{ended.stderr}")
    return Usage(seconds, int(peak_kb) / 1024, output)


def mufora(*words: object, code: int = 0) -> Usage:
    return python("-m", "mufora", *words, code=code)
