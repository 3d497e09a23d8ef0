"""Whether a run is worse than its baseline, per class and distance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from mufora.evaluate.baseline import clear_part, is_clear, paired_hits, paired_limits
from mufora.evaluate.csv_files import write_table
from mufora.evaluate.doubts import MOST_ALARMS, doubts
from mufora.evaluate.levels import CLEAR, RATIO
from mufora.evaluate.limits import SIGHTING, scale_of
from mufora.evaluate.run import Run
from mufora.evaluate.run_writer import write_info
from mufora.evaluate.trials import DISTANCE_STEP_M
from mufora.sources.sequence import Source

WORSE, WORSE_ON_FEW, WITHIN_NOISE, HOLDS = (
    "worse",
    "worse, on few objects",
    "within the noise",
    "holds",
)
ALL, IN_CLEAR = "in all", "in clear air"
CHANGES, NEWLY_LOST = "baseline", "newly_lost"
Measure = Callable[[pd.DataFrame], tuple[str, float]]
_CHANCE = 0.015
"""That noise alone fails a run by a whole class, and as much by a part of one."""
_MOST_UNTRIED = 0.1
_OBJECT = ["sequence", "sensor", "object"]
_COLUMNS = ["model", "label", "where", "measure", "objects", "worse", "better", "loss"]


@dataclass(frozen=True, eq=False)
class Regression:
    changes: pd.DataFrame
    newly_lost: pd.DataFrame
    gaps: list[str]
    """Why a pass would not be shown."""

    @property
    def failed(self) -> pd.DataFrame:
        return self.changes[self.changes.outcome.isin([WORSE, WORSE_ON_FEW])]

    @property
    def outcome(self) -> str:
        return "fail" if len(self.failed) else "not shown" if self.gaps else "pass"


def judged(
    hits: pd.DataFrame, limits: pd.DataFrame | None, same_seed: bool, tolerance: float
) -> Regression:
    """A whole class is held to the tolerance wherever both runs saw the very same data.

    Elsewhere, and for a part of a class, a sign test on the objects must bear the loss out.
    """
    tables = [hits] if limits is None else [limits, hits]
    tried = [table.dropna(subset="after") for table in tables]
    rows = list(_changes(tried[0], _hits_lost if limits is None else _limit_lost))
    if limits is not None or not is_clear(tried[-1]).all():
        in_clear = tried[-1][is_clear(tried[-1])].groupby(["model", "label"])
        rows += [(*key, IN_CLEAR, *_change(own, _hits_lost)) for key, own in in_clear]
    changes = pd.DataFrame(rows, columns=_COLUMNS)
    changed = (changes.worse + changes.better).to_numpy(int)
    chance = bdtrc(changes.worse.to_numpy(int) - 1, changed, 0.5)
    is_whole = changes["where"] == ALL
    # Those in which too little has changed for any test to reject take no share of the chance.
    tests = pd.Series(0.5**changed <= _CHANCE).groupby(is_whole).transform("sum").clip(lower=1)
    is_exact = (is_whole & same_seed) | (changes["where"] == IN_CLEAR)
    outcome = np.select(
        [changes.loss.to_numpy(float) <= tolerance + 1e-9, chance <= _CHANCE / tests, is_exact],
        [HOLDS, WORSE, WORSE_ON_FEW],
        WITHIN_NOISE,
    )
    if limits is not None:  # A sighting that is newly missed in clear air may not be searched.
        tried[1] = tried[1].assign(before=np.nan, after=CLEAR - 1)[tried[1].after < tried[1].before]
        tried[0] = pd.concat(tried).drop_duplicates(SIGHTING)
    lost = tried[0][~(tried[0].after >= tried[0].before)]
    lost = lost.iloc[np.argsort((lost.after - lost.before).to_numpy(float), kind="stable")]
    gaps = [] if len(tables[0]) else ["it found no object to compare"]
    for table in tables:
        for label, after in table.groupby("label").after:
            if after.isna().mean() > _MOST_UNTRIED:
                count = f"{after.isna().sum()} of its {len(after)}"
                gaps.append(f'{count} sightings of "{label}" were not tried')
        if gaps:
            break
    return Regression(changes.assign(outcome=outcome), lost, gaps)


def _changes(pairs: pd.DataFrame, measure: Measure) -> Iterator[tuple[object, ...]]:
    for key, own in pairs.groupby(["model", "label"]):
        yield *key, ALL, *_change(own, measure)
        far_m = np.ceil(own.range_m.astype(float) / DISTANCE_STEP_M).clip(lower=1) * DISTANCE_STEP_M
        parts = [(f"at {m - DISTANCE_STEP_M:g} to {m:g} m", p) for m, p in own.groupby(far_m)]
        for column, word in (("sensor", "on"), ("variant", "with")):
            if own[column].nunique() > 1:
                parts += [(f"{word} {name}", part) for name, part in own.groupby(column)]
        for where, part in parts:
            yield *key, where, *_change(part, measure)


def _change(pairs: pd.DataFrame, measure: Measure) -> tuple[str, int, int, int, float]:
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
    sides = (clear_part(baseline), clear_part(run)) if of_limits else (baseline, run)
    hits, limits = paired_hits(*sides, source), paired_limits(baseline, run) if of_limits else None
    if run.scoring.classes:
        hits, limits = (t if t is None else t[t.label.isin(run.classes)] for t in (hits, limits))
    same_seed = baseline.info["settings"]["seed"] == settings["seed"]
    same_seed |= not of_limits and is_clear(hits).all()
    result = judged(hits, limits, same_seed, settings["tolerance"])
    result = replace(result, gaps=_gaps(baseline, run, hits) + result.gaps)
    lost = result.newly_lost
    if of_limits:
        words = dict(enumerate(["missed in clear air", "lost at once", *scale_of(run).levels], -2))
        lost = lost.assign(
            before=lost.before.map(words).fillna("found"), after=lost.after.map(words)
        )
    else:
        lost = lost.drop(columns=["before", "after"])
    for name, table in {CHANGES: result.changes, NEWLY_LOST: lost}.items():
        write_table(run.folder / "tables" / f"{name}.csv", table)
    run.info["baseline"] = {
        "outcome": result.outcome,
        "verdict": _verdict(result, str(baseline.folder), settings["tolerance"]),
    }
    write_info(run.folder, run.info)
    return result


def _gaps(baseline: Run, run: Run, hits: pd.DataFrame) -> list[str]:
    wanted = run.classes if run.scoring.classes else []
    gaps = [f'it has no "{name}" to compare' for name in wanted if name not in set(hits.label)]
    if run.info["command"] == "limit":
        return gaps + doubts(run)
    before, after = (
        side.confident.groupby("variant").size() / side.frames.groupby("variant").size()
        for side in (baseline, run)
    )
    if (more := (after - before.reindex(after.index).fillna(0)).max()) > MOST_ALARMS:
        gaps.append(f"this run reports up to {more:.0f} more boxes a frame, which may hit anything")
    if missing := sorted(set(hits.variant) - set(run.frames.variant)):
        gaps.append(f"this run lacks {', '.join(missing)}")
    if not set(baseline.frames.variant) & set(run.frames.variant):
        gaps.append("the runs have no weather in common")
    return gaps


def _verdict(result: Regression, baseline: str, tolerance: float) -> str:
    failed, changes = result.failed.drop_duplicates(["model", "label"]), result.changes
    if len(failed):
        named = changes.model.nunique() > 1
        losses = (
            f"{row.model + ': ' if named else ''}{row.label} loses {row.loss:.0%} of its "
            f"{row.measure}{'' if row.where == ALL else ' ' + row.where} (objects: {row.worse} "
            f"worse and {row.better} better, of {row.objects}"
            f"{'' if row.outcome == WORSE else '; too few to tell how it does on others'})"
            for row in failed.itertuples()
        )
        return f"WORSE than {baseline}: {'; '.join(losses)}."
    if result.gaps:
        return f"NOT SHOWN against {baseline}: {'; '.join(result.gaps)}."
    objects = changes.objects[changes["where"] == ALL].sum()
    noisy = changes.label[(changes.outcome == WITHIN_NOISE) & (changes["where"] == ALL)]
    but = f" or, for {', '.join(noisy.unique())}, the other seed's noise" if len(noisy) else ""
    return (
        f"NO WORSE than {baseline} on {objects} object{'s' * int(objects > 1)}, within "
        f"{100 * tolerance:g}%{but}."
    )
