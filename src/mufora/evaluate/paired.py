"""Differences between two ways of seeing the same frames, with bootstrap intervals."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mufora.evaluate.conditions import split_variant
from mufora.evaluate.matching import Matches
from mufora.evaluate.uncertainty import MIN_CLUSTERS, clusters
from mufora.frames import Array
from mufora.frames.frame import RECORDED

RESAMPLES = 300
COLUMNS = ["measure", "frames", "before", "after", "change", "low", "high", "beyond_noise"]
_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Side:
    matches: Matches
    model: str
    variant: str

    @property
    def frames(self) -> pd.DataFrame:
        frames = self.matches.frames
        return frames[(frames.model == self.model) & (frames.variant == self.variant)]

    def measures(self, cluster: pd.Series, weights: Array) -> dict[str, Array]:
        """Return each measure for each row of weights. `cluster` is indexed by frame."""

        def ratio(rows: pd.DataFrame, values: pd.Series) -> Array:
            own = cluster[rows.row].to_numpy()
            top, bottom = (
                weights @ np.bincount(own, v, weights.shape[1])
                for v in (values.to_numpy(float), None)
            )
            return np.asarray(top / np.where(bottom > 0, bottom, np.nan))

        matches = self.matches
        trials, alarms = (t[t.row.isin(cluster.index)] for t in (matches.trials, matches.alarms))
        if not trials.verified.all():
            trials = trials[trials.label == matches.classes[0]]
            return {
                "detection_rate": ratio(trials, trials.hit),
                "mean_score": ratio(trials, trials.score.fillna(0)),
            }
        rates = {"fnr": ratio(trials, ~trials.hit), "fdr": ratio(alarms, alarms.false)}
        if (trials.truth != "labels").any() or trials.empty:
            return rates
        found = matches.detections
        found = found[found.row.isin(cluster.index) & (found.false | (found.target >= 0))]
        per_class = [
            _precision(found[found.label == name], own, cluster, weights)
            for name, own in trials.groupby("label")
        ]
        return {"map50": pd.DataFrame(per_class).mean().to_numpy(), **rates}


def _precision(
    found: pd.DataFrame, trials: pd.DataFrame, cluster: pd.Series, weights: Array
) -> Array:
    """COCO's 101-point average precision of one class, with each frame counted by its weight."""
    own, false = cluster[found.row].to_numpy(), found.false.to_numpy()
    totals = weights @ np.bincount(cluster[trials.row], minlength=weights.shape[1])
    results = np.full(len(weights), np.nan)
    for i in np.flatnonzero(totals):
        counted = weights[i, own]
        true = np.cumsum(counted * ~false)
        best = np.maximum.accumulate((true / np.cumsum(counted).clip(1))[::-1])[::-1]
        results[i] = np.append(best, 0)[np.searchsorted(true / totals[i], _RECALLS)].mean()
    return results


def difference(before: Side, after: Side, condition: str | None = None) -> pd.DataFrame:
    """Resample whole clusters, keeping each frame's pair together."""
    later = after.frames if condition is None else after.frames[after.frames.condition == condition]
    both = later.reset_index(names="after").merge(
        before.frames[["sequence", "frame"]].reset_index(names="before")
    )
    if both.empty:
        return pd.DataFrame(columns=COLUMNS)
    cluster = clusters(both)
    count = int(cluster.max()) + 1
    draws = np.random.default_rng(0).multinomial(
        count, np.full(count, 1 / count), RESAMPLES if count >= MIN_CLUSTERS else 0
    )
    weights = np.vstack([np.ones(count, int), draws])
    old = before.measures(pd.Series(cluster, both.before), weights)
    new = after.measures(pd.Series(cluster, both.after), weights)
    rows = []
    for name in (name for name in old if name in new):
        change = new[name] - old[name]
        low, high = pd.Series(change[1:]).quantile([0.025, 0.975])
        rows.append(
            (
                name,
                len(both),
                old[name][0],
                new[name][0],
                change[0],
                low,
                high,
                bool(low > 0 or high < 0),
            )
        )
    return pd.DataFrame(rows, columns=COLUMNS)


def _sides(matches: Matches) -> list[Side]:
    pairs = matches.frames[["model", "variant"]].drop_duplicates()
    return [Side(matches, model, variant) for model, variant in pairs.itertuples(index=False)]


def within_run(matches: Matches) -> pd.DataFrame:
    """Each weather against none, and each remedy against its weather. Worst first."""
    tables = []
    for side in _sides(matches):
        weather, remedy = split_variant(side.variant)
        baseline = (weather if remedy else "") or RECORDED
        if baseline != side.variant:
            table = difference(Side(matches, side.model, baseline), side)
            tables += [table.assign(model=side.model, variant=side.variant, against=baseline)] * (
                len(table) > 0
            )
    tables.sort(
        key=lambda table: (
            table.model[0],
            table.change[0] * (-1 if table.measure[0] == "fnr" else 1),
        )
    )
    return _joined(tables, ["model", "variant", "against"])


def between_runs(before: Matches, after: Matches) -> pd.DataFrame:
    """Pair models of the same name; if there are none, each with each."""
    shared = set(before.frames.model) & set(after.frames.model)
    renamed = not set(before.frames.variant) & set(after.frames.variant)

    def tables() -> Iterator[pd.DataFrame]:
        for old in _sides(before):
            for new in _sides(after):
                if (old.model == new.model or not shared) and (
                    old.variant == new.variant or renamed
                ):
                    conditions = list(new.frames.sort_values("severity").condition.unique())
                    for condition in [None, *conditions[: len(conditions) * (len(conditions) > 1)]]:
                        names = {
                            "model": _arrow(old.model, new.model),
                            "variant": _arrow(old.variant, new.variant),
                        }
                        yield difference(old, new, condition).assign(
                            **names, condition=condition or "all"
                        )

    return _joined([table for table in tables() if len(table)], ["model", "variant", "condition"])


def _arrow(old: str, new: str) -> str:
    return old if old == new else f"{old} → {new}"


def _joined(tables: list[pd.DataFrame], first: list[str]) -> pd.DataFrame:
    columns = [*first, *COLUMNS]
    return (
        pd.concat(tables, ignore_index=True)[columns] if tables else pd.DataFrame(columns=columns)
    )
