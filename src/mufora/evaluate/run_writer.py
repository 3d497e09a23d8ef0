"""Writes a run folder as the run goes, so that whatever ends it, finished frames are kept."""

import csv
import fcntl
import json
import platform
import time
from collections import Counter
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import mufora
from mufora.errors import InputError
from mufora.evaluate.rows import FORMAT_VERSION, KEY, TABLES, Key, Rows, csv_lines
from mufora.files import atomic, read_json, require_new
from mufora.settings import Settings

MAX_PROBLEMS = 200
_LIBRARIES = (
    "numpy",
    "torch",
    "openvino",
    "transformers",
    "ultralytics",
    "ultralytics-opencv-headless",
)
_FREE_TO_CHANGE = {"out", "workers", "ray_address"}


def write_info(folder: Path, info: dict[str, Any]) -> None:
    with atomic(folder / "run.json") as partial:
        partial.write_text(json.dumps(info, indent=1) + "\n")


class RunWriter:
    def __init__(
        self, folder: Path, settings: Settings, command: str, resume: bool = False
    ) -> None:
        self.folder = folder
        self.done: set[Key] = set()
        """The frames that an earlier attempt finished."""
        self.info: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "state": "running",
            "command": command,
            "started": time.strftime("%Y-%m-%dT%H:%M:%S%z"),
            "settings": settings.as_parameters(),
            "versions": versions(),
            "models": {},
            "problems": [],
        }
        self._counts: Counter[str] = Counter()
        resuming = resume and (folder / "run.json").exists()
        if resuming:
            self._check_same_run()
        else:
            require_new(folder)
            folder.mkdir(parents=True, exist_ok=True)
        self._files = {name: (folder / f"{name}.csv").open("ab", buffering=0) for name in TABLES}
        try:
            fcntl.flock(self._files["frames"], fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"{folder}: another run is writing there; choose another --out"
            ) from None
        for name in reversed(TABLES):
            self._start(name)
        self.save()

    def _check_same_run(self) -> None:
        earlier = read_json(self.folder / "run.json")
        if earlier.get("state") == "complete" or earlier.get("command") != self.info["command"]:
            require_new(self.folder)
        if earlier["state"] == "failed" and not earlier["counts"]["frames"]:
            return  # A false start holds nothing, and its remedy is often another option.
        for name, value in self.info["settings"].items():
            if (
                name not in _FREE_TO_CHANGE
                and (was := earlier["settings"].get(name, value)) != value
            ):
                raise InputError(
                    f"{self.folder}: holds an unfinished run with {name} {was!r}; "
                    "use that to resume, or another --out"
                )
        self.info = earlier | {"state": "running"}

    def _start(self, table: str) -> None:
        """Write the header, or cut off the rows of a frame that was not finished."""
        kept = 0
        with (self.folder / f"{table}.csv").open("rb") as file:
            for line in file:
                if not line.endswith(b"\n"):
                    break
                cells = next(csv.reader([line.decode()]))
                key: Any = tuple(cells[: len(KEY)])
                if kept and table == "frames":
                    self.done.add(key)
                    self._counts[cells[TABLES[table].index("status")]] += 1
                elif kept and key not in self.done:
                    break
                kept += len(line)
        self._files[table].truncate(kept)
        if not kept:
            self._append(table, csv_lines([TABLES[table]]))

    def _append(self, table: str, lines: str) -> None:
        rest = lines.encode(errors="replace")
        while rest:  # A full disk takes a part first, and raises the next time.
            rest = rest[self._files[table].write(rest) :]

    def add(self, rows: Rows) -> None:
        if rows.key not in self.done:
            for table in TABLES:
                self._append(table, rows.lines[table])
            self._counts[rows.status] += 1
            self.note(*rows.problems)

    def note(self, *problems: str) -> None:
        known = self.info["problems"]
        for problem in problems:
            if len(known) < MAX_PROBLEMS and problem not in known:
                known.append(problem)

    def save(self, **info: Any) -> None:
        self.info |= info | {"counts": {"frames": self._counts.total(), **self._counts}}
        write_info(self.folder, self.info)

    def close(self, state: str) -> None:
        """`state` is complete, interrupted or failed."""
        try:
            self.save(state=state)
        finally:
            for file in self._files.values():
                file.close()


def versions() -> dict[str, str]:
    found = {"mufora": mufora.__version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found
