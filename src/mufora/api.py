"""`mufora.benchmark`, for your own detector in Python."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mufora.batch.own_detector import OwnDetector
from mufora.batch.runner import run_benchmark
from mufora.options import Options


@dataclass(frozen=True, eq=False)
class Result:
    folder: Path
    """The run folder, with `report.html`."""
    summary: pd.DataFrame
    envelope: pd.DataFrame
    """The reach per model, sensor, class and condition; empty without labelled distances."""
    paired: pd.DataFrame


def benchmark(
    source: str | os.PathLike[str] = "hall",
    model: str | list[str] | OwnDetector | Mapping[str, OwnDetector] = "detr",
    **options: Any,
) -> Result:
    """Do what `mufora benchmark` does. `options` are its options, such as `fog=[100, 30]`.

    A detector of your own takes a BGR image and returns its xyxy boxes, scores and class names.
    Raises `mufora.errors.InputError` for bad input.
    """
    if callable(model):
        model = {getattr(model, "__name__", type(model).__name__).strip("<>"): model}
    own, named = (model, "none") if isinstance(model, Mapping) else ({}, model)
    analysis = run_benchmark(Options.load(source=source, model=named, **options), own)
    reach = analysis.envelope.reach if analysis.envelope else pd.DataFrame()
    return Result(analysis.run.folder, analysis.summary, reach, analysis.paired)
