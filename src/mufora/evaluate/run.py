"""Reads a run folder of any format, finished or not."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mufora.errors import InputError
from mufora.evaluate import format_1
from mufora.evaluate.conditions import group_conditions
from mufora.evaluate.csv_files import changed_table, read_parts, read_table, write_table
from mufora.evaluate.run_writer import write_info
from mufora.evaluate.tables import (
    BOX,
    EVIDENCE,
    FLAGS,
    FORMAT_VERSION,
    KEY,
    LIMITS,
    TABLES,
    XYZ,
)
from mufora.files import REFERENCE, atomic, read_json, require_new
from mufora.frames import Detections
from mufora.frames.classes import TARGETS, ClassNames, not_emitted
from mufora.frames.detections import ANY_CLASS
from mufora.options import LabelOptions, ScoringOptions

_OF_FRAME = [*KEY, "stamp_ns"]


@dataclass(frozen=True, eq=False)
class Run:
    """`frames` is indexed by a number, which the other tables carry as `row`.

    For `detections` and `labels`, which are long, that stands in for the frame's key and stamp.
    """

    folder: Path
    info: dict[str, Any]
    frames: pd.DataFrame
    """With `condition`, an index into `conditions`."""
    conditions: pd.DataFrame
    detections: pd.DataFrame
    labels: pd.DataFrame
    sensors: pd.DataFrame

    @cached_property
    def scoring(self) -> ScoringOptions:
        return ScoringOptions.pick(self.info["settings"])

    @property
    def threshold(self) -> float:
        return self.scoring.threshold

    @property
    def finished(self) -> bool:
        """Whether it ran to its end without skipping a frame."""
        played = self.info.get("played_frames", len(self.frames))
        return bool(
            self.info["state"] == "complete" and played >= self.info.get("planned_frames", 0)
        )

    @property
    def holds_baseline(self) -> bool:
        """Also if it has none."""
        return bool(self.info.get("baseline", {}).get("outcome", "pass") == "pass")

    @cached_property
    def _names(self) -> ClassNames:
        return ClassNames(LabelOptions.pick(self.info["settings"]).class_names)

    @cached_property
    def lacking(self) -> list[str]:
        """The labelled classes that a model cannot give, and so cannot miss."""
        labelled = set(self.labels.label[self.labels.counts > 0]) - {ANY_CLASS}
        return not_emitted(self.info["models"], labelled, self._names)

    @cached_property
    def classes(self) -> list[str]:
        """The classes to report, the main one first."""
        if self.scoring.classes:
            return self._names.renamed(self.scoring.classes)
        counts = self.labels.label[self.labels.counts > 0].value_counts().drop(self.lacking)
        if counts.empty:
            counts = self.detections.label[self.detections.score >= self.threshold].value_counts()
            if counts.empty or self.frames.distance_m.notna().any():  # MuFoRa's own set-up.
                usual = [name for name in TARGETS if name in counts or name == TARGETS[0]]
                return usual + sorted(set(counts.index) - set(TARGETS))
        return sorted(counts.index, key=lambda name: (-counts[name], name != TARGETS[0], name))

    def keyed(self, table: pd.DataFrame) -> pd.DataFrame:
        """Add to some detections or labels their frames' key and stamp."""
        return table.join(self.frames[_OF_FRAME], on="row")

    @cached_property
    def confident(self) -> pd.DataFrame:
        """The detections from the threshold up, with their keys."""
        return self.keyed(self.detections[self.detections.score >= self.threshold])

    def judged_with(self, **settings: Any) -> "Run":
        """Return the run under other scoring options. Its folder is not touched."""
        stale = ("check", "verdict", "requirements", "worst", "baseline") if settings else ()
        info = {key: value for key, value in self.info.items() if key not in stale}
        run = replace(self, info=info | {"settings": info["settings"] | settings})
        if "classes" in settings and (no := not_emitted(info["models"], run.classes, run._names)):
            raise InputError(
                f'{self.folder}: a model of it has no class "{no[0]}"; change --classes'
            )
        ours = any(facts.get("engine") != "python" for facts in self.info["models"].values())
        if ours and run.threshold < min(self.info["settings"]["min_score"], self.threshold):
            raise InputError(
                f"--threshold {run.threshold:g}: {self.folder} kept only the scores from "
                f"{self.info['settings']['min_score']:g} up; run it again with a lower --min-score"
            )
        found = self.detections
        hits = (found.object != "") & (found.counts > 0) & (found.score >= run.threshold)
        keys = [
            pd.MultiIndex.from_frame(table[["row", "object"]])
            for table in (self.labels, found[hits])
        ]
        labels = self.labels.assign(matched=keys[0].isin(keys[1]))
        return replace(run, detections=found.assign(matched=hits), labels=labels)

    def saved_as(self, folder: Path) -> "Run":
        """Write a whole run folder of its own, in the current format."""
        require_new(folder)
        info = self.info | {"format_version": FORMAT_VERSION, "judged_from": str(self.folder)}
        info["rows"] = {name: len(getattr(self, name)) for name in TABLES}
        with atomic(folder) as partial:
            for name, columns in TABLES.items():
                table = getattr(self, name)
                table = (table if "sequence" in table else self.keyed(table))[columns]
                flags = {
                    c: table[c].map({True: "true", False: "false"}) for c in FLAGS & {*columns}
                }
                write_table(partial / f"{name}.csv", table.assign(**flags), float_format=None)
            for name in ("worst", EVIDENCE, REFERENCE, "tables"):
                is_stale = name == "worst" and not info.get("worst")
                is_stale |= name == "tables" and "baseline" not in info
                if (self.folder / name).is_dir() and not is_stale:
                    shutil.copytree(self.folder / name, partial / name)
            if (self.folder / f"{LIMITS}.csv").exists():
                shutil.copy(self.folder / f"{LIMITS}.csv", partial)
            write_info(partial, info)
        return replace(self, folder=folder, info=info)


def read_run(folder: Path) -> Run:
    if not (folder / "run.json").is_file():
        raise InputError(f"{folder}: has no run.json; give a run folder")
    info = read_json(folder / "run.json")
    version = info.get("format_version") if isinstance(info, dict) else None
    if version not in (1, FORMAT_VERSION):
        raise InputError(f"{folder}: not in run format 1 to {FORMAT_VERSION}; update mufora")
    if version == 1:
        info = format_1.migrated_info(info)
        old = {name: read_table(folder / f"{name}.csv", format_1.COLUMNS[name]) for name in TABLES}
        parts: dict[str, Iterable[pd.DataFrame]] = {
            name: [table] for name, table in format_1.migrated(old, info).items()
        }
    else:
        parts = {name: read_parts(folder / f"{name}.csv", TABLES[name]) for name in TABLES}
    is_complete = info["state"] == "complete"
    if is_complete:  # Format 1 counted only its frames.
        for name, count in info.get("rows", {"frames": info["counts"]["frames"]}).items():
            parts[name] = _counted(parts[name], count, folder / f"{name}.csv")
    frames, conditions = group_conditions(pd.concat(parts["frames"], ignore_index=True))
    rows = frames[KEY].assign(row=frames.index)

    def with_rows(name: str) -> Iterator[pd.DataFrame]:
        for part in parts[name]:
            joined = _with_rows(part, rows)
            if is_complete and len(joined) < len(part):
                raise changed_table(folder / f"{name}.csv", "some rows are of no frame")
            yield joined

    found, labels = (
        pd.concat(with_rows(name), ignore_index=True) for name in ("detections", "labels")
    )
    # There, `sensor` is the one that was measured.
    sensors = pd.concat(parts["sensors"]).merge(
        rows.drop(columns="sensor").drop_duplicates(KEY[:-1])
    )
    return Run(folder, info, frames, conditions, found, labels, sensors)


def _counted(parts: Iterable[pd.DataFrame], count: int, path: Path) -> Iterator[pd.DataFrame]:
    """A table that was cut or filtered would give wrong figures, and a baseline too easy a gate."""
    total = 0
    for part in parts:
        total += len(part)
        yield part
    if total != count:
        raise changed_table(path, f"{total} rows in place of {count}")


def _with_rows(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Join on the key. A frame's lines follow each other, so only the first is looked up."""
    is_first = np.any([table[name] != table[name].shift() for name in KEY], axis=0)
    starts = np.flatnonzero(is_first)
    firsts = table[KEY].take(starts).assign(start=starts, count=np.diff(starts, append=len(table)))
    start, count, row = firsts.merge(rows, on=KEY)[["start", "count", "row"]].to_numpy(int).T
    table = table.drop(columns=_OF_FRAME)
    if not np.array_equal(start, starts):
        within = np.arange(count.sum()) - np.repeat(count.cumsum() - count, count)
        table = table.take(np.repeat(start, count) + within).reset_index(drop=True)
    return table.assign(row=np.repeat(row, count))


def detections_by_row(table: pd.DataFrame, rows: Iterable[int]) -> dict[int, Detections]:
    """`table` is a run's detections or labels."""
    score = table.score if "score" in table else table.counts
    whole = Detections.of(table[BOX], score, table.label, table[XYZ], table.object)
    places = table.groupby("row").indices
    return {row: whole[places.get(row, np.empty(0, int))] for row in rows}
