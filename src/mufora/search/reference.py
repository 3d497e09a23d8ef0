"""Whose objects count: the labels', or those that a model or the stack finds in clear air."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mufora.batch.runner import score_into_folder
from mufora.detect.function import OwnDetector
from mufora.errors import InputError
from mufora.evaluate.csv_files import write_table
from mufora.evaluate.run import Run, read_run
from mufora.evaluate.sightings import VIEW, seen_in_clear
from mufora.files import REFERENCE, atomic, read_json
from mufora.options import DetectorOptions, Options, RemedyOptions, WeatherOptions
from mufora.search.replaying import replayed
from mufora.search.subject import is_stack
from mufora.sources import model_labels
from mufora.sources.opening import NO_LABELS
from mufora.sources.sequence import Source

LABELS, CLEAR = "labels", "clear"


@dataclass(frozen=True)
class Reference:
    options: Options
    """With these objects as their labels."""
    facts: dict[str, Any]
    """For run.json."""
    own_run: Run | None = None
    """The subject's clear results, if those are the reference."""


def reference_for(
    options: Options,
    own: Mapping[str, OwnDetector],
    source: Source,
    folder: Path,
    baseline: Run | None,
) -> Reference:
    """A baseline brings its own. What a cut-off attempt has left in `folder` is used."""
    kind, target = options.against.reference, folder / REFERENCE
    if baseline and "reference" in baseline.info:
        facts = baseline.info["reference"] | {"inferences": 0}
        if facts["kind"] != LABELS:
            _copy_objects(baseline.folder / REFERENCE, target)
            return Reference(_labelled_by(options, target), facts | {"kind": "baseline"})
        kind = LABELS
    is_labelled = any(sequence.labels for sequence in source.sequences)
    if kind == LABELS and not is_labelled:
        raise InputError(f"{source.name}: has no labels; give --labels, or --reference clear")
    if kind == LABELS or (kind == "auto" and is_labelled):
        return Reference(options, {"kind": LABELS})
    is_own = kind in ("auto", CLEAR)
    run = _clear_run(options, own if is_own else {}, None if is_own else kind, target)
    objects, frames = seen_in_clear(run, source)
    _write_objects(objects, frames, target / model_labels.FILE)
    steady = objects.groupby(["sequence", "sensor", "track"]).steady.any()
    facts = {
        "kind": CLEAR if is_own else "model",
        "model": next(iter(run.frames.model), ""),
        "flickering": int((~steady).sum()),
        "frames": len(frames),
        "inferences": run.info["inferences"],
    }
    return Reference(_labelled_by(options, target), facts, run if is_own else None)


def _labelled_by(options: Options, folder: Path) -> Options:
    return options.changed(labels=(str(folder),), targets="")


def _copy_objects(source: Path, target: Path) -> None:
    with atomic(target / model_labels.FILE) as partial:
        shutil.copyfile(source / model_labels.FILE, partial)


def _clear_run(
    options: Options, own: Mapping[str, OwnDetector], model: str | None, folder: Path
) -> Run:
    if (folder / "run.json").exists() and read_json(folder / "run.json")["state"] == "complete":
        return read_run(folder)
    usual = WeatherOptions()
    clear = options.changed(
        **{name: getattr(usual, name) for name in ("fog", "rain", "snow", "leaves")},
        **vars(RemedyOptions()),
        labels=(NO_LABELS,),
        targets="",
        tile=(),
        fuse=True,
        realtime=False,
        video="",
        out=str(folder),
    )
    if model is None and is_stack(options):
        shutil.rmtree(folder, ignore_errors=True)
        return replayed(clear, folder)
    if model:
        clear = clear.changed(model=DetectorOptions.load(model=model).model)
    return read_run(score_into_folder(clear, own)[0])


def _write_objects(objects: pd.DataFrame, frames: pd.DataFrame, path: Path) -> None:
    """What flickers is neither a hit nor a false alarm."""
    objects = objects.assign(object=objects.track, counts=objects.steady.astype(int))
    table = frames[[*VIEW, "stamp_ns"]].merge(objects.drop(columns="stamp_ns"), "left", VIEW)
    write_table(path, table[model_labels.COLUMNS], float_format=None)
