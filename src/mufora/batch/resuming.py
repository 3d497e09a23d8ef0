"""Refuses to go on with a run whose earlier rows came from something else."""

import csv
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mufora.errors import InputError
from mufora.evaluate.rows import Rows
from mufora.evaluate.tables import KEY, TABLES, Key

T = TypeVar("T")
PROBES = 8
_LABEL, _SCORE = (TABLES["detections"].index(name) for name in ("label", "score"))
_TOLERANCE = np.array([0.01, 1, 1, 1, 1])
"""Of a score and a box, for a detector that is not quite repeatable."""


def require_same_inputs(
    folder: Path, before: dict[str, Any], inputs_hash: str, models: dict[str, Any]
) -> None:
    if before["inputs_hash"] != inputs_hash:
        raise InputError(
            f"{folder}: its images, labels or other inputs have changed since it was begun; "
            "choose another --out"
        )
    for name in before["models"].keys() | models.keys():
        was, now = before["models"].get(name, {}), models.get(name, {})
        if any(was.get(key) != now.get(key) for key in ("sha256", "precision")):
            raise InputError(
                f"{folder}: was begun with other weights, code or precision for {name}; "
                "choose another --out"
            )


def require_same_results(
    folder: Path, done: list[T], score: Callable[[list[T]], Iterable[Rows]]
) -> None:
    """No hash covers what a Python detector loads, so it sees a few finished frames again."""
    picks = np.unique(np.linspace(0, len(done) - 1, min(PROBES, len(done))).round().astype(int))
    again = {
        rows.key: list(csv.reader(rows.lines["detections"].splitlines()))
        for rows in score([done[pick] for pick in picks])
    }
    stored: dict[Key, list[list[str]]] = {key: [] for key in again}
    with (folder / "detections.csv").open(encoding="utf-8", newline="") as file:
        for cells in csv.reader(file):
            stored.get(tuple(cells[: len(KEY)]), []).append(cells)
    for key, rows in again.items():
        if not _alike(rows, stored[key]):
            raise InputError(
                f"{folder}: {key[2]} now gives other results for frame {key[1]} than when it was "
                "begun; choose another --out"
            )


def _alike(one: list[list[str]], other: list[list[str]]) -> bool:
    if [cells[_LABEL] for cells in one] != [cells[_LABEL] for cells in other]:
        return False
    first, second = (
        np.array(
            [[cell or 0 for cell in cells[_SCORE : _SCORE + 5]] for cells in rows], float
        ).reshape(-1, 5)
        for rows in (one, other)
    )
    return not (np.abs(first - second) > _TOLERANCE).any()
