"""The search with a stack. It has state, so each level is a replay of a whole sequence."""

import csv
import shutil
from collections import defaultdict
from collections.abc import Iterator
from glob import escape
from pathlib import Path

import pandas as pd

from mufora.batch.resuming import require_same_results
from mufora.evaluate.levels import SCALES, splitting_steps
from mufora.evaluate.limits import brackets
from mufora.evaluate.rows import Rows
from mufora.evaluate.run import Run, read_run
from mufora.evaluate.run_writer import RunWriter
from mufora.evaluate.sightings import labelled_in
from mufora.evaluate.tables import KEY, TABLES, Key
from mufora.files import REPLAY, STACK_LOG
from mufora.options import Options
from mufora.progress import say
from mufora.search.replaying import replayed
from mufora.sources.sequence import Source

_LISTS = ("notes", "not_repeatable", "unread_cameras", "sensors_read")


class StackSearch:
    def __init__(self, source: Source, options: Options, writer: RunWriter) -> None:
        self._source, self._options, self._writer = source, options, writer
        self._scale, self._folder = SCALES[options.limit.vary], writer.folder / REPLAY

    def clear_sightings(self) -> pd.DataFrame:
        """Only a replay tells which sensors the stack answers for, and in which frames."""
        writer, played = self._writer, self._writer.info.setdefault("played_clear", [])
        if played and not writer.info["not_repeatable"]:  # No hash covers a stack.
            require_same_results(
                writer.folder, played[:1], lambda names: _rows_in(self._replay(names[0], []))
            )
        for sequence in self._source.sequences:
            if sequence.name not in played:
                self._play(sequence.name, [])
                played.append(sequence.name)
                writer.save()
        return labelled_in(read_run(self._writer.folder), self._source)

    def search(self, sightings: pd.DataFrame) -> None:
        for name, own in sightings.groupby("sequence", sort=False):
            played = set[int]()
            while True:
                ends = brackets(read_run(self._writer.folder), own)[["found", "lost"]].to_numpy()
                # A frame that was unreadable at a level stays open, however often that is played.
                waiting = [(a, b) for a, b in ends if not any(a < step < b for step in played)]
                if not (steps := splitting_steps(waiting)):
                    break
                self._play(name, [self._scale.levels[step] for step in steps])
                played.update(steps)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _replay(self, sequence: str, levels: list[float]) -> Run:
        scale = self._scale
        weather = f"{scale.weather} of {', '.join(f'{level:.3g}' for level in levels)} {scale.unit}"
        say(f"{sequence} in {weather if levels else 'clear air'}")
        shutil.rmtree(self._folder, ignore_errors=True)
        options = self._options.changed(
            sequence=(_only(sequence),), fuse=False, **{scale.weather: tuple(levels)}
        )
        return replayed(options, self._folder, with_control=not levels)

    def _play(self, sequence: str, levels: list[float]) -> None:
        run, writer, folder = self._replay(sequence, levels), self._writer, self._folder
        for rows in _rows_in(run):
            writer.add(rows)
        writer.note(*run.info["problems"])
        faults = writer.info.get("faults", {})
        writer.save(
            inferences=writer.info["inferences"] + run.info["inferences"],
            results_in_3d=run.info["results_in_3d"],
            faults=faults | {k: n + faults.get(k, 0) for k, n in run.info["faults"].items()},
            **{n: list(dict.fromkeys([*writer.info.get(n, ()), *run.info[n]])) for n in _LISTS},
        )
        with (writer.folder / STACK_LOG).open("ab") as log:
            log.write((folder / STACK_LOG).read_bytes())
        shutil.rmtree(folder)


def _only(sequence: str) -> str:
    """Return a pattern for this name. A comma would split it."""
    return escape(sequence).replace(",", "?")


def _rows_in(run: Run) -> Iterator[Rows]:
    lines = {table: _by_key(run.folder / f"{table}.csv") for table in TABLES}
    for key, line in list(lines["frames"].items()):
        status = next(csv.reader([line]))[TABLES["frames"].index("status")]
        yield Rows(key, status, {table: lines[table][key] for table in TABLES}, 0, ())


def _by_key(path: Path) -> dict[Key, str]:
    lines: dict[Key, str] = defaultdict(str)
    with path.open(encoding="utf-8", newline="\n") as file:
        next(file)
        for line in file:
            lines[tuple(next(csv.reader([line]))[: len(KEY)])] += line
    return lines
