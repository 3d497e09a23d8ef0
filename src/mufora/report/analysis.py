"""Everything that is computed from a run, each part when first asked for."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from mufora.evaluate.csv_files import write_table
from mufora.evaluate.envelope import Envelope, envelope
from mufora.evaluate.paired import within_run
from mufora.evaluate.run import Run
from mufora.evaluate.summary import by_size, summarize
from mufora.evaluate.trials import Trials
from mufora.report.condition_names import condition_names


def with_verdicts(changes: pd.DataFrame) -> pd.DataFrame:
    """Spell out `beyond_noise`, since an empty cell would read as "no"."""
    words = changes.beyond_noise.astype(object).map({True: "yes", False: "no"})
    return changes.assign(beyond_noise=words.fillna("unknown"))


@dataclass(frozen=True, eq=False)
class Analysis:
    """Its tables have their conditions in words."""

    run: Run

    @cached_property
    def trials(self) -> Trials:
        return Trials(self.run)

    @cached_property
    def condition_names(self) -> dict[int, str]:
        return dict(enumerate(condition_names(self.run.conditions)))

    def named(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(condition=table.condition.map(self.condition_names))

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self.named(summarize(self.trials))

    @cached_property
    def envelope(self) -> Envelope | None:
        limits = envelope(self.trials)
        return limits and Envelope(self.named(limits.cells), self.named(limits.reach), limits.lost)

    @cached_property
    def sizes(self) -> pd.DataFrame:
        return by_size(self.trials)

    @cached_property
    def paired(self) -> pd.DataFrame:
        return within_run(self.trials)

    @cached_property
    def degradation(self) -> pd.DataFrame:
        frames = self.run.frames[["remedy", "condition", "distance_m"]]
        rows = self.run.sensors[["row", "sensor", "measure", "value"]].join(frames, on="row")
        keys = ["measure", "sensor", "remedy", "condition", "distance_m"]
        table = rows[rows.distance_m.notna()].groupby(keys).value.agg(frames="size", mean="mean")
        return self.named(table.reset_index())

    @cached_property
    def timing(self) -> pd.DataFrame:
        timed = self.trials.frames.dropna(subset="latency_ms")
        latency = timed.groupby(["model", "variant"]).latency_ms
        table = {
            "frames": latency.size(),
            "median_ms": latency.median(),
            "p99_ms": latency.quantile(0.99),
        }
        return pd.DataFrame(table).reset_index()

    @property
    def main_class(self) -> str:
        return self.run.classes[0]

    def subject(self, model: str, remedy: str, sensor: str) -> str:
        """Name a model, with its remedy and, where there are several, its sensor."""
        name = f"{model} with {remedy}" if remedy else model
        return f"{name} on {sensor}" if self.trials.frames.sensor.nunique() > 1 else name

    def save_tables(self) -> None:
        write_table(self.run.folder / "summary.csv", self.summary)
        paired = with_verdicts(self.paired)
        tables = {"sizes": self.sizes, "paired": paired, "degradation": self.degradation}
        if limits := self.envelope:
            tables |= {
                "envelope": limits.reach,
                "envelope_cells": limits.cells,
                "envelope_lost": limits.lost,
            }
        for name, table in tables.items():
            if len(table):
                write_table(self.run.folder / "tables" / f"{name}.csv", table)
