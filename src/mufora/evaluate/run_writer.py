"""Writes a run folder as the run goes, so that whatever ends it, finished frames are kept."""

import csv
import fcntl
import json
import platform
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import mufora
from mufora.errors import InputError
from mufora.evaluate.rows import UNREADABLE, Rows
from mufora.evaluate.tables import (
    CONTROL,
    CONTROL_COLUMNS,
    FORMAT_VERSION,
    KEY,
    TABLES,
    Key,
    csv_lines,
)
from mufora.files import BEFORE_ROWS, REFERENCE, REPLAY, atomic, read_json, require_new
from mufora.options import Options
from mufora.weather.sensor_model import load_sensor_model

MAX_PROBLEMS = 200
_LIBRARIES = (
    "numpy",
    "torch",
    "openvino",
    "transformers",
    "ultralytics",
    "ultralytics-opencv-headless",
)
_FREE_TO_CHANGE = {"out", "workers", "ray_address", "keep", "tolerance"}


def write_info(folder: Path, info: dict[str, Any]) -> None:
    with atomic(folder / "run.json") as partial:
        partial.write_text(json.dumps(info, indent=1) + "\n")


def earlier_attempt(folder: Path, options: Options, command: str) -> dict[str, Any] | None:
    """Return the run.json of an unfinished run that these options go on with, if there is one."""
    earlier = read_json(folder / "run.json") if (folder / "run.json").exists() else {}
    if earlier.get("state") in (None, "complete") or earlier.get("command") != command:
        require_new(folder)
        return None
    tables = [folder / f"{name}.csv" for name in TABLES]
    if earlier["state"] == "failed" and not earlier["counts"]["frames"]:
        for file in (*tables, folder / "run.json"):  # A false start holds nothing.
            file.unlink(missing_ok=True)
        for name in (REFERENCE, REPLAY) if command == "limit" else ():
            shutil.rmtree(folder / name, ignore_errors=True)
        return None
    if earlier["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"{folder}: was begun by another release; `mufora report` still opens it, "
            "and a new run needs another --out"
        )
    for name, value in options.as_parameters().items():
        if name not in _FREE_TO_CHANGE and (was := earlier["settings"].get(name, value)) != value:
            raise InputError(
                f"{folder}: holds an unfinished run with {name} {was!r}; "
                "use that to resume, or another --out"
            )
    return dict(earlier)


class RunWriter:
    def __init__(
        self,
        folder: Path,
        settings: dict[str, Any],
        command: str,
        earlier: dict[str, Any] | None = None,
    ) -> None:
        """`earlier` is the run.json of the attempt to go on with."""
        self.folder = folder
        self.done: set[Key] = set()
        """The rows that an earlier attempt finished."""
        self.info: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "command": command,
            "started": time.strftime("%Y-%m-%dT%H:%M:%S%z"),
            "settings": settings,
            "versions": versions(),
            "models": {},
            "sensor_model": load_sensor_model(settings.get("sensor_model", "")).model_dump(
                mode="json"
            ),
            "inputs_hash": "",
            "inferences": 0,
            "problems": [],
            **(earlier or {}),
            "state": "running",
        }
        self._counts: Counter[str] = Counter()
        self._rows = dict.fromkeys(TABLES, 0)
        if earlier is None:
            require_new(folder, but=BEFORE_ROWS)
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
        if earlier and earlier["state"] == "running":  # It was killed, so its count is behind.
            self.info["inferences"] += self._counts.total() - earlier["counts"]["frames"]
        self.save()

    def _start(self, table: str) -> None:
        """Write the header, or cut off the rows of a frame that was not finished."""
        kept = 0
        # In `sensors`, the last part of the key is the sensor that was measured.
        width = len(KEY) - 1 if table == "sensors" else len(KEY)
        finished = {key[:width] for key in self.done}
        with (self.folder / f"{table}.csv").open("rb") as file:
            for line in file:
                if not line.endswith(b"\n"):
                    break
                cells = next(csv.reader([line.decode()]))
                key = tuple(cells[:width])
                if kept and table == "frames":
                    self.done.add(key)
                    self._counts[cells[TABLES[table].index("status")]] += 1
                elif kept and key not in finished:
                    break
                self._rows[table] += bool(kept)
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
                self._rows[table] += rows.lines[table].count("\n")
            self._counts[rows.status] += 1
            self.info["inferences"] += rows.inferences
            self.note(*rows.problems)

    def require_scored(self) -> None:
        if self._counts.total() == self._counts[UNREADABLE]:
            cause = next(iter(self.info["problems"]), "no frame could be read")
            raise InputError(f"nothing was scored: {cause}")

    def add_control(self, lines: str) -> None:
        if CONTROL not in self._files:
            self._files[CONTROL] = (self.folder / f"{CONTROL}.csv").open("ab", buffering=0)
            self._append(CONTROL, csv_lines([CONTROL_COLUMNS]))
        self._append(CONTROL, lines)

    def note(self, *problems: str) -> None:
        listed = self.info["problems"]
        for problem in problems:
            if len(listed) < MAX_PROBLEMS and problem not in listed:
                listed.append(problem)

    def save(self, **info: Any) -> None:
        counts = {"frames": self._counts.total(), **self._counts}
        self.info |= info | {"counts": counts, "rows": dict(self._rows)}
        write_info(self.folder, self.info)

    @contextmanager
    def until_complete(self) -> Iterator[None]:
        """Close with the state in which the work ends."""
        state = "interrupted"
        try:
            yield
            state = "complete"
        except Exception:
            state = "failed"
            raise
        finally:
            # With the disk full this fails too, and the first error is the one to tell.
            with suppress(OSError) if state != "complete" else nullcontext():
                self.close(state)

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
