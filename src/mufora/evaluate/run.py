"""Reads a run folder, finished or not."""

import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mufora.errors import InputError
from mufora.evaluate.conditions import describe
from mufora.evaluate.rows import FORMAT_VERSION, KEY, TABLES, guarded
from mufora.files import atomic, read_json
from mufora.frames.classes import TARGETS, common_name
from mufora.settings import Settings, defaults

_TEXT = {
    *KEY,
    "label",
    "weather",
    "lighting",
    "status",
    "timed_out",
    "truth",
    "range_from",
    "sensor",
    "measure",
}


@dataclass(frozen=True, eq=False)
class Run:
    """`frames` is indexed by a number, which the other tables carry as `row`."""

    folder: Path
    info: dict[str, Any]
    frames: pd.DataFrame
    detections: pd.DataFrame
    labels: pd.DataFrame
    sensors: pd.DataFrame

    @property
    def threshold(self) -> float:
        return float(self.info["settings"]["threshold"])

    @property
    def settings(self) -> Settings:
        return Settings.load(**{k: v for k, v in self.info["settings"].items() if k in defaults()})

    @property
    def classes(self) -> list[str]:
        """The classes to report, the main one first."""
        if chosen := self.info["settings"]["classes"]:
            return [common_name(name) for name in chosen]
        if len(labelled := self.labels.label[self.labels.counts > 0]):
            return sorted(
                set(labelled),
                key=lambda name: (-int((labelled == name).sum()), name != TARGETS[0], name),
            )
        seen = set(self.detections.label[self.detections.score >= self.threshold])
        return [name for name in TARGETS if name in seen or name == TARGETS[0]] + sorted(
            seen - set(TARGETS)
        )

    def judged_with(self, **settings: Any) -> "Run":
        return replace(self, info=self.info | {"settings": self.info["settings"] | settings})


def read_run(folder: Path) -> Run:
    if not (folder / "run.json").is_file():
        raise InputError(f"{folder}: has no run.json; give a run folder")
    info = read_json(folder / "run.json")
    if not isinstance(info, dict) or info.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{folder}: not in run format {FORMAT_VERSION}; update mufora")
    frames = describe(_read_table(folder, "frames"))
    rows = frames[KEY].assign(row=frames.index)
    tables = (
        _read_table(folder, name).merge(rows, on=KEY)
        for name in ("detections", "labels", "sensors")
    )
    return Run(folder, info, frames, *tables)


def _read_table(folder: Path, name: str) -> pd.DataFrame:
    path, columns = folder / f"{name}.csv", TABLES[name]
    kinds = {
        c: str
        if c in _TEXT
        else np.int64
        if c == "stamp_ns"
        else bool
        if c in ("synthetic", "stamped")
        else float
        for c in columns
    }
    try:
        content = path.read_bytes()
        whole_lines = io.BytesIO(content[: content.rfind(b"\n") + 1])
        unknown = {column: [""] for column, kind in kinds.items() if kind is float}
        table = pd.read_csv(
            whole_lines,
            usecols=columns,
            dtype=kinds,
            keep_default_na=False,
            na_values=unknown,
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: not as mufora wrote it ({error}); restore it") from error
    for column in _TEXT.intersection(columns):
        table[column] = table[column].str.removeprefix("'")
    return table


def write_table(path: Path, table: pd.DataFrame) -> None:
    safe = {
        column: values.map(lambda value: guarded(value) if isinstance(value, str) else value)
        for column, values in table.items()
    }
    with atomic(path) as partial:
        pd.DataFrame(safe).to_csv(partial, index=False, float_format="%.6g")
