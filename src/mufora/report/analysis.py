"""Everything that is computed from a run, each part when first asked for."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from mufora.evaluate.envelope import Envelope, envelope
from mufora.evaluate.matching import Matches
from mufora.evaluate.paired import within_run
from mufora.evaluate.run import Run, write_table
from mufora.evaluate.summary import by_size, summarize


@dataclass(frozen=True, eq=False)
class Analysis:
    run: Run

    @cached_property
    def matches(self) -> Matches:
        return Matches(self.run)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return summarize(self.matches)

    @cached_property
    def envelope(self) -> Envelope | None:
        return envelope(self.matches)

    @cached_property
    def sizes(self) -> pd.DataFrame:
        return by_size(self.matches)

    @cached_property
    def paired(self) -> pd.DataFrame:
        return within_run(self.matches)

    @cached_property
    def degradation(self) -> pd.DataFrame:
        rows = self.run.sensors[["row", "sensor", "measure", "value"]].join(
            self.run.frames, on="row"
        )
        keys = ["measure", "sensor", "remedy", "severity", "condition", "distance_m"]
        table = rows[rows.distance_m.notna()].groupby(keys).value.agg(frames="size", mean="mean")
        return table.reset_index().drop(columns="severity")

    @cached_property
    def timing(self) -> pd.DataFrame:
        latency = (
            self.matches.frames.dropna(subset="latency_ms").groupby(["model", "variant"]).latency_ms
        )
        return pd.DataFrame(
            {"median_ms": latency.median(), "p99_ms": latency.quantile(0.99)}
        ).reset_index()

    @property
    def main_class(self) -> str:
        return self.matches.classes[0]

    def save_tables(self) -> None:
        write_table(self.run.folder / "summary.csv", self.summary)
        tables = {"sizes": self.sizes, "paired": self.paired, "degradation": self.degradation}
        if limits := self.envelope:
            tables |= {
                "envelope": limits.reach,
                "envelope_cells": limits.cells,
                "envelope_lost": limits.lost,
            }
        for name, table in tables.items():
            if len(table):
                write_table(self.run.folder / "tables" / f"{name}.csv", table)
