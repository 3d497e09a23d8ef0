"""A requirement's other limits: blind gaps, false alarms, result rate and latency."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mufora.check.scenario import Requirement
from mufora.check.verdict import FAIL, NOT_SHOWN, PASS, Verdict
from mufora.evaluate.rows import OK, UNREADABLE
from mufora.report.sentences import counted
from mufora.sources.stream import UNSTAMPED_PERIOD_NS

STREAM = ["sequence", "variant", "sensor"]
USUAL_FALSE_PER_FRAME = 10
"""Enough boxes find anything, so there is always a limit."""
_JITTER_S = 0.05
"""Latency varies by about this much without any backlog."""
_ROUNDING = 1e-9


def lasts_s(frames: pd.DataFrame) -> pd.Series:
    """Return how long each frame stands: until the next one of its sensor."""
    stamps = frames.sort_values("stamp_ns").groupby(STREAM).stamp_ns
    return (-stamps.diff(-1)).fillna(stamps.diff()).fillna(UNSTAMPED_PERIOD_NS) / 1e9


def takes_s(frames: pd.DataFrame) -> pd.Series:
    """Return each frame's time as a stack in real time has needed it: its backlog adds to it."""
    ordered = frames.sort_values("stamp_ns")
    latency_ms = ordered.groupby(STREAM).latency_ms.ffill()
    growth_ms = latency_ms.groupby([ordered[key] for key in STREAM]).diff().fillna(0)
    return lasts_s(frames) + growth_ms / 1000


def stretches_s(targets: pd.DataFrame, counts: pd.Series, frames: pd.DataFrame) -> pd.Series:
    """Return for each target how long its object is among `targets` in a row.

    Only those that `counts` marks add time, but the others do not end a stretch. A target lasts
    until the next labelled frame, and labels without ids count as one object.
    """
    labelled = frames[frames.truth != ""].sort_values("stamp_ns")
    stream = labelled.groupby(STREAM)
    times = pd.DataFrame(
        {"stream": stream.ngroup(), "place": stream.cumcount(), "lasts_s": lasts_s(labelled)}
    )
    own = targets[["row", "object"]].join(times, on="row")
    own["object"] = own.object.mask(own.object.str.contains(r"#\d+$"), "")
    own["lasts_s"] = own.lasts_s.where(counts, 0)
    steps = own.groupby(["stream", "object", "place"], as_index=False).lasts_s.max()
    stretch = (steps.groupby(["stream", "object"]).place.diff() != 1).cumsum()
    steps["stretch_s"] = steps.lasts_s.groupby(stretch).transform("sum")
    keys = ["stream", "object", "place"]
    return own.join(steps.set_index(keys).stretch_s, on=keys).stretch_s


def unseen_s(frames: pd.DataFrame, is_sampled: bool) -> pd.Series:
    """Return for how long after each labelled frame nothing tells what the stack sees."""
    frames = frames.sort_values("stamp_ns")
    is_judged = (frames.truth != "") & (frames.status != UNREADABLE)
    hidden_s = lasts_s(frames).where(~is_judged | is_sampled, 0)
    turn = is_judged.groupby([frames[key] for key in STREAM]).cumsum()
    return hidden_s.groupby([turn, *(frames[key] for key in STREAM)]).transform("sum")


def gap_verdict(
    limit_s: float, targets: pd.DataFrame, applies: pd.Series, frames: pd.DataFrame, hole_s: float
) -> Verdict:
    """`targets` are all of one sensor and class, and the limit `applies` to some.

    `hole_s` is the longest time without labels after one of those.
    """
    # An id that lasts one frame tells no more than none.
    lasts = targets.duplicated(["sequence", "variant", "object"], keep=False)
    targets = targets.assign(object=targets.object.where(lasts, "#0"))
    missed = targets[~targets.hit]
    gaps_s = stretches_s(missed, applies, frames)
    gap_s, seen_s = gaps_s.max() if len(missed) else 0, stretches_s(targets, applies, frames).max()
    outcome, measured = PASS, f"blind for up to {gap_s:.3g} s"
    if gap_s > limit_s + _ROUNDING:
        outcome, longest = FAIL, missed.loc[gaps_s.idxmax()]
        whom = "" if longest.object == "#0" else f" to {longest.object}"
        measured += f",{whom} in {longest.sequence}"
    elif hole_s > limit_s + _ROUNDING:
        outcome, measured = (
            NOT_SHOWN,
            f"{measured}, but {hole_s:.3g} s pass without a labelled frame",
        )
    elif not seen_s > limit_s + _ROUNDING:
        outcome, measured = NOT_SHOWN, "no object is there for longer than that"
    failed = missed[applies[missed.index] & (gaps_s > limit_s + _ROUNDING)]
    return Verdict.of("each object", outcome, measured, f"max_blind_gap_s: {limit_s:g}", failed)


def false_alarm_verdicts(
    requirement: Requirement, where: str, frames: pd.DataFrame, false: pd.DataFrame
) -> Iterator[Verdict]:
    """`frames` are labelled, and have a column `has_target`."""
    stated = requirement.max_false_positives_per_frame
    limit = USUAL_FALSE_PER_FRAME if stated is None else stated
    text = f"max_false_positives_per_frame: {limit:g}" + (", by default" if stated is None else "")
    # An empty road is where false alarms matter most.
    for (has_target, at_m), own in frames.groupby(["has_target", "distance_m"], dropna=False):
        alarms, answered = false[false.row.isin(own.index)], int((own.status == OK).sum())
        rate = len(alarms) / max(answered, 1)
        outcome = PASS if answered and rate <= limit + _ROUNDING else FAIL
        measured = f"{rate:.2f} false per frame in {counted(answered, 'frame')}"
        place = where + ("" if pd.isna(at_m) else f", {at_m:g} m")
        if stated is not None or rate > limit:
            yield Verdict.of(
                place if has_target else f"{place}, no target",
                outcome,
                measured if answered else "no result at all",
                text,
                alarms if answered else own,
            )


def timing_verdicts(
    requirement: Requirement, where: str, frames: pd.DataFrame
) -> Iterator[Verdict]:
    """They hold for all frames, with or without a target."""
    if (limit_hz := requirement.min_result_rate_hz) is not None:
        is_new = frames.result_age_ms == 0
        rate_hz = is_new.sum() / max(frames.lasts_s.sum(), frames.takes_s.sum() - _JITTER_S)
        # As it is shown, since a sensor's stamps jitter.
        outcome = PASS if float(f"{rate_hz:.3g}") >= limit_hz else FAIL
        limit = f"min_result_rate_hz: {limit_hz:g}"
        yield Verdict.of(where, outcome, f"{rate_hz:.3g} results/s", limit, frames[~is_new])
    if (limit_ms := requirement.max_latency_p99_ms) is not None:
        latency_ms = frames.latency_ms.fillna(np.inf)
        p99_ms = np.quantile(latency_ms, 0.99, method="inverted_cdf")
        measured = f"p99 latency {p99_ms:.1f} ms in {counted(len(frames), 'frame')}"
        if np.isinf(p99_ms):
            measured = (
                f"{np.isinf(latency_ms).sum()} frames dropped or not stamped from their input"
            )
        outcome, limit = PASS if p99_ms <= limit_ms else FAIL, f"max_latency_p99_ms: {limit_ms:g}"
        yield Verdict.of(where, outcome, measured, limit, frames[latency_ms > limit_ms])
