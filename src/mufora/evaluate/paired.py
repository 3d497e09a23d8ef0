"""Differences between two ways of seeing the same frames, with intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mufora.evaluate.conditions import split_variant
from mufora.evaluate.trials import Trials
from mufora.evaluate.uncertainty import change_interval, subsets, units
from mufora.frames import Array
from mufora.frames.frame import RECORDED

COLUMNS = ["measure", "frames", "units", "before", "after", "change", "low", "high", "beyond_noise"]


@dataclass(frozen=True)
class Side:
    trials: Trials
    model: str
    variant: str

    @cached_property
    def frames(self) -> pd.DataFrame:
        frames = self.trials.frames
        return frames[(frames.model == self.model) & (frames.variant == self.variant)]

    def measures(self, unit: pd.Series, chosen: Array, labelled: bool) -> dict[str, Array]:
        """Return each measure on each subset of the units. `unit` is indexed by frame."""

        def mean(rows: pd.DataFrame, values: pd.Series) -> Array:
            own = unit[rows.row].to_numpy()
            total = chosen @ np.bincount(own, values.to_numpy(float), chosen.shape[1])
            count = chosen @ np.bincount(own, minlength=chosen.shape[1])
            return np.asarray(total / np.where(count > 0, count, np.nan))

        def own(rows: pd.DataFrame, *columns: str) -> pd.DataFrame:
            return rows.loc[rows.row.isin(unit.index), ["row", *columns]]

        trials = self.trials
        if not labelled:
            reports = own(
                trials.reports[trials.reports.label == trials.classes[0]], "count", "score"
            )
            return {
                "detections_per_frame": mean(reports, reports["count"]),
                "mean_score": mean(reports, reports.score.fillna(0)),
            }
        targets, alarms = own(trials.targets, "label", "hit", "truth"), own(trials.alarms, "false")
        errors = {"fnr": mean(targets, ~targets.hit), "fdr": mean(alarms, alarms.false)}
        if (
            targets.empty
            or (targets.truth != "labels").any()
            or trials.run.info.get("results_in_3d")
        ):
            return errors
        found = own(trials.detections, "label", "false", "counts").query("counts > 0")
        per_class = [
            _precision(found[found.label == name], of_class, unit, chosen)
            for name, of_class in targets.groupby("label")
        ]
        return {"map50": pd.DataFrame(per_class).mean().to_numpy(), **errors}


def _precision(found: pd.DataFrame, targets: pd.DataFrame, unit: pd.Series, chosen: Array) -> Array:
    """COCO's 101-point average precision of one class, on each subset of the units."""
    from mufora.evaluate.coco_loops import precision_at_recalls  # Numba is slow to import.

    is_hit = ~found.false.to_numpy()
    last = np.flatnonzero(is_hit).max(initial=0) + 1  # Those behind it change nothing.
    own = unit.loc[found.row.iloc[:last]].to_numpy(np.uint32, copy=True)
    totals = chosen @ np.bincount(unit[targets.row], minlength=chosen.shape[1])
    return np.array(
        [
            precision_at_recalls(is_hit[:last], own, subset > 0, total) if total else np.nan
            for subset, total in zip(chosen, totals, strict=True)
        ]
    )


def difference(before: Side, after: Side, condition: int | None = None) -> pd.DataFrame:
    """`beyond_noise` is missing where there is too little data to tell."""
    later = after.frames if condition is None else after.frames[after.frames.condition == condition]
    keys = ["sequence", "frame", "truth", "sensor"]
    if before.frames.sensor.nunique() == after.frames.sensor.nunique() == 1:
        versions = {side.trials.run.info["format_version"] for side in (before, after)}
        keys = keys[:-1] if 1 in versions else keys  # Format 1 called any camera `left`.
    both = later.reset_index(names="after").merge(before.frames[keys].reset_index(names="before"))
    if labelled := bool((both.truth != "").any()):
        both = both[both.truth != ""]
    if both.empty:
        return pd.DataFrame(columns=COLUMNS)
    unit = units(both, long=True)
    count = int(unit.max()) + 1
    chosen = subsets(count)
    old = before.measures(pd.Series(unit, both.before), chosen, labelled)
    new = after.measures(pd.Series(unit, both.after), chosen, labelled)
    rows = []
    for name in (name for name in old if name in new):
        change = new[name] - old[name]
        low, high = change_interval(change, count)
        beyond = None if np.isnan(low) else bool(low > 1e-12 or high < -1e-12)
        rows.append(
            (name, len(both), count, old[name][0], new[name][0], change[0], low, high, beyond)
        )
    return pd.DataFrame(rows, columns=COLUMNS).astype({"beyond_noise": "boolean"})


def _sides(trials: Trials) -> list[Side]:
    pairs = trials.frames[["model", "variant"]].drop_duplicates()
    return [Side(trials, model, variant) for model, variant in pairs.itertuples(index=False)]


def within_run(trials: Trials) -> pd.DataFrame:
    """Each weather against none, and each remedy against its weather. Worst first."""
    tables = []
    for side in _sides(trials):
        weather, remedy = split_variant(side.variant)
        baseline = weather if weather and remedy else RECORDED
        if baseline != side.variant:
            table = difference(Side(trials, side.model, baseline), side)
            tables.append(table.assign(model=side.model, variant=side.variant, against=baseline))

    def worst_first(table: pd.DataFrame) -> tuple[str, float]:
        return table.model[0], -table.change[0] if table.measure[0] == "fnr" else table.change[0]

    return _joined(sorted(filter(len, tables), key=worst_first), ["model", "variant", "against"])


def between_runs(before: Trials, after: Trials) -> pd.DataFrame:
    """Pair models of the same name; if there are none, each with each.

    `condition` is one of the later run's, or missing for all together.
    """
    same_models = set(before.frames.model) & set(after.frames.model)
    same_variants = set(before.frames.variant) & set(after.frames.variant)

    def tables() -> Iterator[pd.DataFrame]:
        for old in _sides(before):
            for new in _sides(after):
                if (same_models and old.model != new.model) or (
                    same_variants and old.variant != new.variant
                ):
                    continue
                names = {
                    "model": _arrow(old.model, new.model),
                    "variant": _arrow(old.variant, new.variant),
                }
                conditions = sorted(new.frames.condition.unique())
                for condition in [None, *conditions] if len(conditions) > 1 else [None]:
                    number = np.nan if condition is None else condition
                    yield difference(old, new, condition).assign(**names, condition=number)

    return _joined([table for table in tables() if len(table)], ["model", "variant", "condition"])


def _arrow(old: str, new: str) -> str:
    return old if old == new else f"{old} → {new}"


def _joined(tables: list[pd.DataFrame], first: list[str]) -> pd.DataFrame:
    columns = [*first, *COLUMNS]
    return (
        pd.concat(tables, ignore_index=True)[columns] if tables else pd.DataFrame(columns=columns)
    )
