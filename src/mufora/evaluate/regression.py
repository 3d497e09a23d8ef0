"""Whether a run is worse than its baseline, per class and distance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from mufora.errors import InputError
from mufora.evaluate.baseline import is_clear, paired_hits, paired_limits
from mufora.evaluate.levels import CLEAR, RATIO
from mufora.evaluate.limits import scale_of
from mufora.evaluate.run import Run, write_table
from mufora.evaluate.run_writer import write_info
from mufora.evaluate.trials import DISTANCE_STEP_M
from mufora.sources.sequence import Source

WORSE, MAY_BE_CHANCE, WITHIN_NOISE, HOLDS = (
    "worse",
    "worse, but that may be chance",
    "within the noise",
    "holds",
)
ALL, IN_CLEAR = "in all", "in clear air"
CHANGES, NEWLY_LOST = "baseline", "newly_lost"
_CHANCE = 0.015
"""That noise alone fails a run by a whole class, and as much by a part of one."""
_MOST_UNTRIED = 0.1
_OBJECT = ["sequence", "sensor", "object"]
_COLUMNS = ["model", "label", "where", "measure", "objects", "worse", "better", "loss"]


@dataclass(frozen=True, eq=False)
class Regression:
    changes: pd.DataFrame
    newly_lost: pd.DataFrame
    pairs: int
    untried: int

    @property
    def failed(self) -> pd.DataFrame:
        return self.changes[self.changes.outcome.isin([WORSE, MAY_BE_CHANCE])]

    @property
    def outcome(self) -> str:
        if len(self.failed):
            return "fail"
        return (
            "not shown" if self.untried > _MOST_UNTRIED * self.pairs or not self.pairs else "pass"
        )


def judged(pairs: pd.DataFrame, of_limits: bool, same_seed: bool, tolerance: float) -> Regression:
    """A whole class is held to the tolerance wherever both runs saw the very same data.

    Elsewhere, and for a part of a class, a sign test on the objects must bear the loss out.
    """
    tried = pairs.dropna(subset="after")
    changes = pd.DataFrame(list(_changes(tried, of_limits)), columns=_COLUMNS)
    changed = (changes.worse + changes.better).to_numpy(int)
    chance = bdtrc(changes.worse.to_numpy(int) - 1, changed, 0.5)
    is_whole = changes["where"] == ALL
    # Those in which too little has changed for any test to reject take no share of the chance.
    tests = pd.Series(0.5**changed <= _CHANCE).groupby(is_whole).transform("sum").clip(lower=1)
    is_exact = (is_whole & same_seed) | (changes["where"] == IN_CLEAR)
    outcome = np.select(
        [changes.loss.to_numpy(float) <= tolerance + 1e-9, chance <= _CHANCE / tests, is_exact],
        [HOLDS, WORSE, MAY_BE_CHANCE],
        WITHIN_NOISE,
    )
    lost = tried[tried.after < tried.before]
    lost = lost.loc[(lost.after - lost.before).sort_values(kind="stable").index]
    return Regression(changes.assign(outcome=outcome), lost, len(pairs), len(pairs) - len(tried))


def _changes(pairs: pd.DataFrame, of_limits: bool) -> Iterator[tuple[object, ...]]:
    measure = _limit_lost if of_limits else _hits_lost
    for key, own in pairs.groupby(["model", "label"]):
        yield *key, ALL, *_change(own, measure)
        if of_limits:
            clear = own.assign(before=1.0 * (own.before >= CLEAR), after=1.0 * (own.after >= CLEAR))
        else:
            clear = own[is_clear(own)]
        if len(clear) and (of_limits or len(clear) < len(own)):
            yield *key, IN_CLEAR, *_change(clear, _hits_lost)
        far_m = np.ceil(own.range_m.astype(float) / DISTANCE_STEP_M).clip(lower=1) * DISTANCE_STEP_M
        parts = [(f"at {m - DISTANCE_STEP_M:g} to {m:g} m", p) for m, p in own.groupby(far_m)]
        for column, word in (("sensor", "on"), ("variant", "with")):
            if own[column].nunique() > 1:
                parts += [(f"{word} {name}", part) for name, part in own.groupby(column)]
        for where, part in parts:
            yield *key, where, *_change(part, measure)


def _change(
    pairs: pd.DataFrame, measure: Callable[[pd.DataFrame], tuple[str, float]]
) -> tuple[str, int, int, int, float]:
    objects = pairs.groupby(_OBJECT)[["before", "after"]].mean()
    worse, better = (objects.after < objects.before).sum(), (objects.after > objects.before).sum()
    name, loss = measure(objects)
    return name, len(objects), int(worse), int(better), loss


def _hits_lost(objects: pd.DataFrame) -> tuple[str, float]:
    before = objects.before.sum()
    return "hits", float(1 - objects.after.sum() / before) if before else 0.0


def _limit_lost(objects: pd.DataFrame) -> tuple[str, float]:
    """Return the share by which the weather must be thinner, at the geometric mean."""
    return "limit", float(1 - RATIO ** (objects.after - objects.before).mean())


def save_comparison(baseline: Run, run: Run, source: Source) -> Regression:
    """Write its tables, and its verdict into run.json."""
    settings, of_limits = run.info["settings"], run.info["command"] == "limit"
    pairs = paired_limits(baseline, run) if of_limits else paired_hits(baseline, run, source)
    if run.scoring.classes:
        pairs = pairs[pairs.label.isin(run.classes)]
    if len(pairs) and pairs.after.isna().all():
        raise InputError(
            f"--baseline {baseline.folder}: has no object in the frames and weathers of "
            f"{run.folder}; run both on one source, with the same options"
        )
    same_seed = baseline.info["settings"]["seed"] == settings["seed"]
    same_seed |= not of_limits and is_clear(pairs).all()
    result = judged(pairs, of_limits, same_seed, settings["tolerance"])
    lost = result.newly_lost
    if of_limits:
        words = dict(enumerate(["missed in clear air", "lost at once", *scale_of(run).levels], -2))
        lost = lost.assign(before=lost.before.map(words), after=lost.after.map(words))
    else:
        lost = lost.drop(columns=["before", "after"])
    for name, table in {CHANGES: result.changes, NEWLY_LOST: lost}.items():
        write_table(run.folder / "tables" / f"{name}.csv", table)
    only_before = (
        [] if of_limits else sorted(set(baseline.frames.variant) - set(run.frames.variant))
    )
    run.info["baseline"] = {
        "outcome": result.outcome,
        "verdict": _verdict(result, str(baseline.folder), settings["tolerance"], only_before),
    }
    write_info(run.folder, run.info)
    return result


def _verdict(result: Regression, baseline: str, tolerance: float, not_run: list[str]) -> str:
    failed, changes = result.failed.drop_duplicates(["model", "label"]), result.changes
    if len(failed):
        named = changes.model.nunique() > 1
        losses = (
            f"{row.model + ': ' if named else ''}{row.label} loses {row.loss:.0%} of its "
            f"{row.measure}{'' if row.where == ALL else ' ' + row.where} "
            f"(of {row.objects} objects, {row.worse} are worse and "
            f"{row.better} better{'' if row.outcome == WORSE else ', which may be chance'})"
            for row in failed.itertuples()
        )
        text = f"WORSE than {baseline}: {'; '.join(losses)}."
    elif not result.pairs:
        text = f"NOT SHOWN: {baseline} found no object to compare."
    elif result.outcome == "pass":
        objects = changes.objects[changes["where"] == ALL].sum()
        text = f"NO WORSE than {baseline} on {objects} objects, within {100 * tolerance:g}%"
        noisy = changes.label[(changes.outcome == WITHIN_NOISE) & (changes["where"] == ALL)]
        text += (
            f" or, for {', '.join(noisy.unique())}, the other seed's noise." if len(noisy) else "."
        )
    else:
        text = f"NOT SHOWN against {baseline}."
    if result.untried:
        text += f" {result.untried} of its {result.pairs} sightings were not tried."
    return text + (f" Not compared: {', '.join(not_run)}." if not_run else "")
