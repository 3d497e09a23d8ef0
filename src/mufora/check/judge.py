"""Each requirement in each condition and at each distance. Nothing is pooled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mufora.check.scenario import Requirement, Scenario
from mufora.errors import InputError
from mufora.evaluate.metrics import Rate
from mufora.frames.conditions import OPTICAL_DEPTH_AT_VISIBILITY
from mufora.report.analysis import Analysis
from mufora.report.sentences import counted, left_out
from mufora.sources.sequence import Source
from mufora.sources.stream import UNSTAMPED_PERIOD_NS
from mufora.weather.medium import Medium

_CELL = ["sensor", "condition", "remedy", "at_m"]
_STREAM = ["sequence", "variant", "sensor"]


@dataclass(frozen=True)
class Verdict:
    requirement: str
    where: str
    passed: bool
    measured: str


def require_judgeable(scenario: Scenario, source: Source) -> None:
    """Refuse, before anything runs, what could only pass by accident."""
    for sequence in source.sequences:
        if sequence.labels is None:
            raise InputError(
                f"{sequence.name}: has no labels, so any box would count; give `labels` or "
                "`targets`, or leave it out with `sequence`"
            )
        if (
            any(r.within_m is not None for r in scenario.requirements)
            and not sequence.conditions_at(0).distance_m
        ):
            labels = (own for i in sequence.indices for own in sequence.labels_at(i)[0].values())
            if not any(np.isfinite(own.range_m).any() for own in labels):
                raise InputError(
                    f"{sequence.name}: has no true distance for `within_m`; "
                    "give distance_m in `targets`"
                )


def judge(scenario: Scenario, analysis: Analysis) -> tuple[list[Verdict], list[str]]:
    """Return the verdicts, and notes on what was left out."""
    trials = analysis.trials
    frames = _timed(trials.frames)
    warm = frames.elapsed_s >= scenario.warm_up_s
    notes = [f"{(~warm).sum()} frames left out as warm-up ({scenario.warm_up_s:g} s per sequence)."]
    notes += left_out(analysis.run)
    verdicts = [
        Verdict("every camera", sensor, False, "no frame has labels; choose with `cameras`")
        for sensor, truth in frames.groupby("sensor").truth
        if (truth == "").all() and trials.has_reference
    ]
    for number, (requirement, label) in enumerate(scenario.by_class(), 1):
        name = requirement.name or f"requirement {number}"
        applies, unknown = _in_scope(frames[warm], requirement)
        if unknown:
            notes.append(f"{name}: {unknown} frames left out, as their weather is unknown.")
        targets = trials.targets[
            trials.targets.row.isin(applies.index) & (trials.targets.label == label)
        ]
        if requirement.within_m is not None:
            if unplaced := int(targets.true_distance_m.isna().sum()):
                notes.append(f"{name}: {unplaced} targets left out, as their distance is unknown.")
            targets = targets[targets.true_distance_m <= requirement.within_m]
        targets = targets.assign(gap_s=blind_gaps_s(targets, frames))
        false = trials.alarms[trials.alarms.false & (trials.alarms.label == label)]
        own = list(_cells(requirement, targets, applies, false, analysis))
        if targets.empty and (requirement.min_detection_rate or not own):
            own.append(Verdict("", "anywhere", False, "matched no frame"))
        verdicts += [replace(verdict, requirement=name) for verdict in own]
    return verdicts, notes


def _timed(frames: pd.DataFrame) -> pd.DataFrame:
    """Add how far into its sequence each frame is, and how long it stands."""
    start_ns = frames.groupby(_STREAM[:-1]).stamp_ns.transform("min")
    return frames.assign(elapsed_s=(frames.stamp_ns - start_ns) / 1e9, lasts_s=_lasts_s(frames))


def _lasts_s(frames: pd.DataFrame) -> pd.Series:
    stamps = frames.sort_values("stamp_ns").groupby(_STREAM).stamp_ns
    return (-stamps.diff(-1)).fillna(stamps.diff()).fillna(UNSTAMPED_PERIOD_NS) / 1e9


def blind_gaps_s(targets: pd.DataFrame, frames: pd.DataFrame) -> pd.Series:
    """Return for each target how long its object is missed in a row, or 0 for a hit.

    A miss lasts until the next labelled frame. Labels without ids count as one object.
    """
    labelled = frames[frames.truth != ""].sort_values("stamp_ns")
    stream = labelled.groupby(_STREAM)
    times = pd.DataFrame(
        {"stream": stream.ngroup(), "place": stream.cumcount(), "lasts_s": _lasts_s(labelled)}
    )
    missed = targets.loc[~targets.hit, ["row", "object"]].join(times, on="row")
    missed["object"] = missed.object.mask(missed.object.str.contains(r"#\d+$"), "")
    steps = missed.drop_duplicates(["row", "object"]).sort_values(["stream", "object", "place"])
    stretch = (steps.groupby(["stream", "object"]).place.diff() != 1).cumsum()
    gaps_s = steps.lasts_s.groupby(stretch).transform("sum").rename("gap_s")
    by_step = gaps_s.set_axis(pd.MultiIndex.from_frame(steps[["row", "object"]]))
    return missed.join(by_step, on=["row", "object"]).gap_s.reindex(targets.index).fillna(0)


def _in_scope(frames: pd.DataFrame, requirement: Requirement) -> tuple[pd.DataFrame, int]:
    """Return the frames that it applies to, and how many cannot be placed."""
    # Without a reading, dry air is clear, and rain or snow is as thick as its rate makes it.
    visibility_m = frames.visibility_smoothed_m.copy()
    unread = frames[visibility_m.isna() & frames.weather.isin(["dry", "rain", "snow"])]
    for (rain, snow), own in (
        unread[["rain_rate_mmh", "snow_rate_mmh"]]
        .fillna(0)
        .groupby(["rain_rate_mmh", "snow_rate_mmh"])
    ):
        extinction = max(Medium(None, rain, snow).extinction_per_m, 1e-9)
        visibility_m[own.index] = OPTICAL_DEPTH_AT_VISIBILITY / extinction
    tests = [
        (requirement.min_visibility_m, visibility_m, pd.Series.ge),
        (requirement.max_rain_mmh, frames.rain_rate_mmh, pd.Series.le),
        (requirement.weather, frames.weather.replace("", None), pd.Series.eq),
        (requirement.lighting, frames.lighting.replace("", None), pd.Series.eq),
    ]
    outside, unknown = (pd.Series(False, frames.index) for _ in range(2))
    for wanted, known, holds in tests:
        if wanted is not None:
            outside |= known.notna() & ~holds(known, wanted)
            unknown |= known.isna()
    return frames[~outside & ~unknown], int((unknown & ~outside).sum())


def _cells(
    requirement: Requirement,
    targets: pd.DataFrame,
    frames: pd.DataFrame,
    false: pd.DataFrame,
    analysis: Analysis,
) -> Iterator[Verdict]:
    def where(sensor: str, condition: int, *more: str) -> str:
        several = analysis.trials.frames.sensor.nunique() > 1
        return ", ".join(
            filter(None, [sensor if several else "", analysis.condition_names[condition], *more])
        )

    for (sensor, condition, remedy, at_m), own in targets.groupby(_CELL, dropna=False):
        checks = list(_measures(requirement, own, frames.loc[own.row.unique()], false))
        yield Verdict(
            "",
            where(sensor, condition, remedy, "" if pd.isna(at_m) else f"{at_m:g} m"),
            all(ok for ok, _ in checks),
            "; ".join(text if ok else f"{text} (!)" for ok, text in checks),
        )
    if (limit := requirement.max_false_positives_per_frame) is not None:
        # An empty road is where false alarms matter most.
        empty = frames[(frames.truth == "labels") & ~frames.index.isin(targets.row)]
        empty = empty[~(empty.distance_m > (requirement.within_m or np.inf))]
        for (sensor, condition), own in empty.groupby(["sensor", "condition"]):
            rate = false.row.isin(own.index).sum() / len(own)
            yield Verdict(
                "",
                where(sensor, condition, "no target"),
                bool(rate <= limit and (own.status == "ok").any()),
                f"{rate:.2f} false per frame in {len(own)} frames",
            )


def _measures(
    requirement: Requirement, targets: pd.DataFrame, frames: pd.DataFrame, false: pd.DataFrame
) -> Iterator[tuple[bool, str]]:
    def at_most(value: float, limit: float | None) -> bool:
        return limit is None or bool(value <= limit + 1e-9)

    rate = Rate.of(targets)
    yield (
        at_most(requirement.min_detection_rate or 0, rate.detection_rate),
        f"found {rate.found} of {rate.targets} ({counted(rate.objects, 'object')})",
    )
    if (frames.status != "ok").all():
        yield False, "no result at all"
    per_frame = false.row.isin(frames.index).sum() / len(frames)
    yield (
        at_most(per_frame, requirement.max_false_positives_per_frame),
        f"{per_frame:.2f} false per frame",
    )
    results_hz = (frames.result_age_ms == 0).sum() / frames.lasts_s.sum()
    yield at_most(requirement.min_result_rate_hz or 0, results_hz), f"{results_hz:.3g} results/s"
    gap_s = targets.gap_s.max()
    yield at_most(gap_s, requirement.max_blind_gap_s), f"blind for up to {gap_s:.3g} s"
    if (limit := requirement.max_latency_p99_ms) is not None:
        p99_ms = np.quantile(frames.latency_ms.fillna(np.inf), 0.99, method="inverted_cdf")
        late = f"{frames.latency_ms.isna().sum()} frames dropped or not stamped from their input"
        yield (
            at_most(p99_ms, limit),
            f"p99 latency {p99_ms:.1f} ms" if np.isfinite(p99_ms) else late,
        )
