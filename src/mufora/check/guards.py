"""Verdicts on the run as a whole, without which a pass could be an accident."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mufora.check.limits import STREAM
from mufora.check.scenario import Scenario
from mufora.check.verdict import FAIL, NOT_SHOWN, PASS, Verdict
from mufora.evaluate.control import lingering, read_control
from mufora.evaluate.rows import OK
from mufora.evaluate.run import Run
from mufora.frames.rig import VEHICLE
from mufora.report.analysis import Analysis
from mufora.report.sentences import counted

_SILENT_PERIODS, _SILENT_S, _LAST_S = 5, 1.0, 1.0


def run_verdicts(scenario: Scenario, analysis: Analysis) -> Iterator[Verdict]:
    run, frames = analysis.run, analysis.trials.frames
    if error := run.info.get("error"):
        yield Verdict("the run", "to its end", FAIL, error)
    elif not run.finished:
        yield Verdict("the run", "to its end", NOT_SHOWN, "not every frame was played")
    if not run.info.get("error") and len(run.frames) and frames.empty:
        yield Verdict("the run", "its results", NOT_SHOWN, "no frame was scored")
    for fault, count in run.info.get("faults", {}).items():
        yield Verdict("the results", "their numbers", FAIL, f"{fault} in {counted(count, 'frame')}")
    for sensor, truth in frames.groupby("sensor").truth:
        if (truth == "").all():
            reason = "no frame has labels; choose with `cameras`"
            yield Verdict("every camera", sensor, NOT_SHOWN, reason)
    yield from _silences(run.frames) if run.finished else ()
    if not run.info.get("results_in_3d") or (frames.sensor != VEHICLE).any():
        for camera in run.info.get("unread_cameras", ()):
            reason = "it has labels, but the stack does not read it; choose with `cameras`"
            yield Verdict("every camera", camera, NOT_SHOWN, reason)
    if (control := read_control(run)) is not None:
        has_memory = not scenario.options.detector.models
        yield control_verdict(run, control, scenario.forget_within_s, has_memory)
    elif not scenario.control:
        yield Verdict(
            "the control",
            "blank frames",
            PASS,
            "left out, so a frozen stack may pass",
            "control: false",
        )


def _silences(frames: pd.DataFrame) -> Iterator[Verdict]:
    """A camera that stops has no rows, so no rate would show it."""
    stamps_ns = frames[frames.stamped].groupby(STREAM[:-1]).stamp_ns
    spans_ns, silent = stamps_ns.agg(["min", "max"]), {}
    for (sequence, variant, sensor), own in frames[frames.stamped].groupby(STREAM).stamp_ns:
        first_ns, last_ns = spans_ns.loc[sequence, variant]
        gaps_s = np.diff([first_ns, *sorted(own), last_ns]) / 1e9
        period_s = np.median(gaps_s[1:-1]) if len(own) > 1 else 0
        if (
            gaps_s.max() > max(_SILENT_PERIODS * period_s, _SILENT_S)
            and frames.sensor.nunique() > 1
        ):
            silent[sequence, sensor] = gaps_s.max()
    for (sequence, sensor), gap_s in silent.items():
        reason = f"it has no data for {gap_s:.3g} s of {sequence}; choose with `cameras`"
        yield Verdict("every camera", sensor, NOT_SHOWN, reason)


def control_verdict(
    run: Run, control: pd.DataFrame, forget_within_s: float, has_memory: bool
) -> Verdict:
    within_s = forget_within_s if has_memory else 0
    late = control[(control.after_s >= within_s - 1e-9) & control.label.isin(run.classes)]
    reports, limit = lingering(run, late, has_memory), f"forget_within_s: {within_s:g}"
    if reports.empty:
        for (sequence, *_), own in control.groupby(STREAM):
            # The control ends early only on answers that show nothing.
            last = own[own.after_s >= min(within_s, own.after_s.max() - _LAST_S) - 1e-9]
            if (last.status != OK).all():
                measured = (
                    f"it does not answer those after {sequence}, so it may be dead or frozen; "
                    "publish empty results too"
                )
                return Verdict("the control", "blank frames", NOT_SHOWN, measured, limit)
        return Verdict("the control", "blank frames", PASS, "no target is reported", limit)
    last = reports.loc[reports.after_s.idxmax()]
    measured = (
        f"it is frozen or constant: it reports a {last.label} of {last.sequence} after "
        f"{last.after_s:g} s in which nothing can be seen"
    )
    return Verdict("the control", "blank frames", FAIL, measured, limit)
