"""`mufora.limit` and `mufora.benchmark`, for your own detector in Python."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mufora.batch.runner import run_benchmark
from mufora.detect.function import OwnDetector
from mufora.errors import InputError
from mufora.evaluate.tables import LIMIT_COLUMNS
from mufora.options import Options


@dataclass(frozen=True, eq=False)
class Result:
    folder: Path
    """The run folder, with `report.html`."""
    summary: pd.DataFrame
    envelope: pd.DataFrame
    """The reach per model, sensor, class and condition; empty without labelled distances."""
    paired: pd.DataFrame
    holds: bool
    """False where the command would exit 1, as it is not shown to be as good as `baseline`."""


@dataclass(frozen=True, eq=False)
class Limits:
    folder: Path
    """The run folder, with `report.html`."""
    limits: pd.DataFrame
    """As `limits.csv`."""
    curves: pd.DataFrame
    sentences: list[str]
    holds: bool
    """False where the command would exit 1: by `baseline`, or as nothing is found in clear air."""


Model = str | os.PathLike[str] | OwnDetector | Mapping[str, OwnDetector]


def limit(
    source: str | os.PathLike[str] = "hall", model: Model | None = None, **options: Any
) -> Limits:
    """Do what `mufora limit` does. The model is as for `benchmark`, unless `stack` is given."""
    from mufora.report.limit_sentences import findings
    from mufora.search.run import run_limit

    own, named = _split(model or ("none" if options.get("stack") else "detr"))
    answer = run_limit(Options.load(source=source, model=named, **options), own)
    limits = answer.limits[LIMIT_COLUMNS]
    return Limits(answer.run.folder, limits, answer.curves, findings(answer), answer.holds)


def benchmark(
    source: str | os.PathLike[str] = "hall",
    model: Model | list[str] = "detr",
    **options: Any,
) -> Result:
    """Do what `mufora benchmark` does. `options` are its options, such as `fog=[100, 30]`.

    A detector of your own takes a BGR image and returns its xyxy boxes, scores and class names.
    Raises `mufora.errors.InputError` for bad input.
    """
    own, named = _split(model)
    chosen = Options.load(source=source, model=named, **options)
    if chosen.against.reference != "auto":
        raise InputError("reference: is for `limit`; give its reference folder as `labels`")
    analysis = run_benchmark(chosen, own)
    reach = analysis.envelope.reach if analysis.envelope else pd.DataFrame()
    run = analysis.run
    return Result(run.folder, analysis.summary, reach, analysis.paired, run.holds_baseline)


def _split(model: Model | list[str]) -> tuple[Mapping[str, OwnDetector], Any]:
    """Return a user's own detectors, and the value of `--model`."""
    if callable(model):
        model = {getattr(model, "__name__", type(model).__name__).strip("<>"): model}
    return (model, "none") if isinstance(model, Mapping) else ({}, model)
