"""Times rivals in turns, so that a busy moment hits all alike."""

import statistics
import time
from collections.abc import Callable, Mapping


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
