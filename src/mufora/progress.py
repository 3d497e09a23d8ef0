"""Progress and warnings on standard error."""

import sys
import threading
import time

from tqdm import tqdm

tqdm.set_lock(threading.RLock())  # Its default lock starts a helper process.

_LINE_EVERY_S = 5.0
MAX_WARNINGS = 12


def warn(problems: list[str]) -> None:
    distinct = list(dict.fromkeys(problems))
    for problem in distinct[:MAX_WARNINGS]:
        say(f"warning: {problem}")
    if len(distinct) > MAX_WARNINGS:
        say(f"warning: and {len(distinct) - MAX_WARNINGS} more")


def say(line: str) -> None:
    tqdm.write(line, sys.stderr)


class Progress:
    """A bar on a terminal; elsewhere, as under `ros2 launch`, a line every few seconds."""

    def __init__(self, total: int, done: int = 0, unit: str = "frames") -> None:
        self._bar = tqdm(
            total=total, initial=done, unit=f" {unit}", disable=None, leave=False, delay=0.3
        )
        self._total, self._done, self._unit, self._shown_s = total, done, unit, time.monotonic()

    def step(self, count: int = 1, note: str = "") -> None:
        self._done += count
        if not self._bar.disable:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(count)
        elif time.monotonic() - self._shown_s > _LINE_EVERY_S:
            self._shown_s = time.monotonic()
            say(f"{self._done} of {self._total} {self._unit} {note}".rstrip())

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.close()
