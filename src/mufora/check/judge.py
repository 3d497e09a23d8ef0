"""Each requirement for each sensor, in each condition and at each distance."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mufora.check.guards import run_verdicts
from mufora.check.limits import (
    STREAM,
    false_alarm_verdicts,
    gap_verdict,
    lasts_s,
    takes_s,
    timing_verdicts,
    unseen_s,
)
from mufora.check.rates import misses_too_many, rate_verdicts
from mufora.check.scenario import Requirement, Scenario
from mufora.check.scope import edges, in_scope
from mufora.check.verdict import FAIL, NOT_SHOWN, PASS, Verdict
from mufora.evaluate.rows import UNREADABLE
from mufora.evaluate.trials import with_distances
from mufora.frames.detections import ANY_CLASS
from mufora.report.analysis import Analysis
from mufora.report.sentences import cause_of_no_hits, counted, left_out

_SUBJECT = ["sensor", "remedy"]
_MOST_UNREADABLE = 0.1


def judge(scenario: Scenario, analysis: Analysis) -> tuple[list[Verdict], list[str]]:
    """Return the verdicts, and notes on what was left out."""
    verdicts = list(run_verdicts(scenario, analysis))
    for name, requirement, label in scenario.named():
        own = _Judge(requirement, label, analysis, scenario.warm_up_s).verdicts()
        verdicts += [replace(verdict, requirement=name) for verdict in own]
    return verdicts, left_out(analysis.run)


class _Judge:
    def __init__(
        self, requirement: Requirement, label: str, analysis: Analysis, warm_up_s: float
    ) -> None:
        self._requirement, self._label, self._analysis = requirement, label, analysis
        trials, every = analysis.trials, analysis.run.frames
        self._within_m = np.inf if requirement.within_m is None else requirement.within_m
        self._in_scope, self._unplaced = in_scope(every, requirement)
        elapsed_ns = every.stamp_ns - every.groupby(STREAM[:-1]).stamp_ns.transform("min")
        self._is_warm = elapsed_ns >= round(warm_up_s * 1e9)
        frames = trials.frames.assign(lasts_s=lasts_s(trials.frames), takes_s=0.0)
        if analysis.run.info["settings"].get("realtime"):
            frames = frames.assign(takes_s=takes_s(frames))
        self._frames = frames[(self._in_scope & self._is_warm)[frames.index]]
        self._every_target = targets = trials.targets[trials.targets.label == label]
        self._applies = targets.row.isin(self._frames.index) & self._is_near(targets)
        self._targets = targets[self._applies]

    def _is_near(self, targets: pd.DataFrame) -> pd.Series:
        return targets.true_distance_m.fillna(np.inf) <= self._within_m

    def verdicts(self) -> Iterator[Verdict]:
        requirement, frames = self._requirement, self._analysis.trials.frames
        if requirement.min_detection_rate and (
            cause := cause_of_no_hits(self._analysis, self._label)
        ):
            yield Verdict("", "the results", FAIL, cause)
        if frames.empty:
            yield Verdict("", "anywhere", NOT_SHOWN, "matched no frame")
        for (sensor, remedy), own in frames.groupby(_SUBJECT):
            named = [sensor if frames.sensor.nunique() > 1 else "", remedy]
            for verdict in self._of_sensor(own.index):
                yield replace(verdict, where=", ".join(filter(None, [*named, verdict.where])))
        yield from self._lost()

    def _of_sensor(self, rows: pd.Index) -> Iterator[Verdict]:
        requirement, analysis = self._requirement, self._analysis
        frames = self._frames[self._frames.index.isin(rows)]
        targets = self._targets[self._targets.row.isin(rows)]
        if requirement.min_detection_rate:
            yield from rate_verdicts(requirement, targets, analysis.condition_names.__getitem__)
        else:
            yield from self._untouched_edges(frames, targets)
        if (limit_s := requirement.max_blind_gap_s) is not None:
            every = self._every_target[self._every_target.row.isin(rows)]
            is_sampled = bool(analysis.run.info["settings"].get("frames"))
            hole_s = unseen_s(analysis.run.frames, is_sampled)[targets.row].max()
            applies = self._applies[every.index]
            yield gap_verdict(limit_s, every, applies, analysis.trials.frames, hole_s)
        alarms = analysis.trials.alarms
        false = alarms[alarms.false & (alarms.label == self._label)]
        for condition, own in frames.groupby("condition"):
            where = analysis.condition_names[condition]
            labelled = own[(own.truth != "") & ~(own.distance_m > self._within_m)]
            labelled = labelled.assign(has_target=labelled.index.isin(targets.row))
            yield from false_alarm_verdicts(requirement, where, labelled, false)
            yield from timing_verdicts(requirement, where, own)

    def _untouched_edges(self, frames: pd.DataFrame, targets: pd.DataFrame) -> Iterator[Verdict]:
        """Without a rate to show, one target or frame at each edge will do."""
        requirement = self._requirement
        if requirement.max_false_positives_per_frame is not None:
            frames = frames[(frames.truth != "") & ~(frames.distance_m > self._within_m)]
        for edge in edges(requirement):
            if requirement.targets_needed():
                if not (edge.in_weather(targets) & edge.at_distance(targets.true_distance_m)).any():
                    yield Verdict("", edge.name, NOT_SHOWN, "no target")
            elif not edge.in_weather(frames).any():
                yield Verdict("", edge.name, NOT_SHOWN, "no frame")

    def _lost(self) -> Iterator[Verdict]:
        """Count what the requirement applies to, but could not be judged."""
        run = self._analysis.run
        every = run.frames[self._in_scope & ~(run.frames.distance_m > self._within_m)]
        is_cold, is_unreadable = ~self._is_warm[every.index], every.status == UNREADABLE
        is_unlabelled = (every.truth == "") & ~is_unreadable & ~is_cold
        unranged = self._every_target.true_distance_m.isna() & np.isfinite(self._within_m)
        counts = {
            "{} unreadable": (is_unreadable & ~is_cold).sum(),
            "{} without usable labels": is_unlabelled.sum(),
            "{} in warm-up": is_cold.sum(),
            "{} of unknown weather": self._unplaced.sum(),
        }
        parts = [text.format(counted(n, "frame")) for text, n in counts.items() if n]
        if count := (unranged & self._every_target.row.isin(self._frames.index)).sum():
            parts.append(f"{counted(count, 'target')} of unknown distance")
        if not parts:
            return
        lost = every[is_cold | is_unreadable | is_unlabelled]
        measured, outcome = ", ".join(parts), PASS
        if len(emptied := self._in_empty_cells(lost)):
            cells = ", and ".join(dict.fromkeys(map(self._cell_name, emptied.itertuples())))
            measured, outcome = f"{measured}; nothing is left of {cells}", NOT_SHOWN
        elif (is_unreadable & ~is_cold).mean() > _MOST_UNREADABLE:
            measured, outcome = f"{measured}; over a tenth are unreadable", NOT_SHOWN
            emptied = every[is_unreadable]
        elif len(emptied := self._deciding_misses()):
            measured, outcome = f"{measured}; {len(emptied)} such targets were missed", NOT_SHOWN
        yield Verdict.of("left out", outcome, measured, "", emptied)

    def _deciding_misses(self) -> pd.DataFrame:
        """Return the misses of unknown distance or weather, if they could break the requirement."""
        requirement, every = self._requirement, self._every_target
        may_apply = every.row.map(self._is_warm & (self._in_scope | self._unplaced)).astype(bool)
        is_far = every.true_distance_m > self._within_m
        missed = every[may_apply & ~is_far & ~self._applies & ~every.hit]
        if requirement.min_detection_rate and misses_too_many(
            requirement, pd.concat([self._targets, missed])
        ):
            return missed
        return missed if requirement.max_blind_gap_s is not None else missed[:0]

    def _in_empty_cells(self, lost: pd.DataFrame) -> pd.DataFrame:
        """Return the lost frames and targets of whose cell nothing was judged."""
        labels = self._analysis.run.labels
        labels = labels[labels.label.isin([self._label, ANY_CLASS]) & (labels.counts > 0)]
        targets = with_distances(labels[["row", "range_m"]].join(lost, on="row", how="inner"))
        pairs = [
            (
                lost.assign(at_m=lost.distance_m),
                self._frames.assign(at_m=self._frames.distance_m).query("truth != ''"),
            )
        ]
        if self._requirement.targets_needed():
            pairs.append((targets[self._is_near(targets)], self._targets))
        keys = [*_SUBJECT, "condition", "at_m"]
        marked = (
            a.merge(b[keys].drop_duplicates(), "left", keys, indicator=True) for a, b in pairs
        )
        return pd.concat([rows[rows["_merge"] == "left_only"] for rows in marked])

    def _cell_name(self, row: Any) -> str:
        sensor = row.sensor if self._analysis.run.frames.sensor.nunique() > 1 else ""
        at = "" if pd.isna(row.at_m) else f"at {row.at_m:g} m"
        return " ".join(filter(None, [sensor, self._analysis.condition_names[row.condition], at]))
