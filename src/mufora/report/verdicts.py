"""The verdicts of `mufora check` and of `--baseline`, as run.json keeps them."""

from typing import Any

import pandas as pd

from mufora.evaluate.csv_files import read_saved
from mufora.evaluate.regression import CHANGES, NEWLY_LOST, WORSE, WORSE_ON_FEW
from mufora.evaluate.run import Run
from mufora.report.page import Section

_FIRST = {"fail": 0, "not shown": 1, "pass": 2}
_NOTE = (
    "A requirement is shown only at its edge: with enough targets in the farthest fifth of its "
    "distance, in weather within 25% of each stated limit."
)
_BASELINE_NOTE = (
    "Each object counts once. A loss of hits is the share of the baseline's hits that is gone, "
    "less what was gained. A loss of limit is the share by which the weather must now be thinner."
)


def _table(info: dict[str, Any]) -> pd.DataFrame:
    table = pd.DataFrame(info["check"])
    if "outcome" not in table:  # Format 1.
        table["outcome"] = table.passed.map({True: "pass", False: "fail"})
    return table.sort_values("outcome", key=lambda outcomes: outcomes.map(_FIRST), kind="stable")


def opening(info: dict[str, Any]) -> tuple[str, str] | None:
    """Return the outcome, and the line that states it."""
    if not info.get("check"):
        against = info.get("baseline")
        return against and (against["outcome"], against["verdict"])
    outcome = _table(info).outcome.iloc[0]
    return outcome, info.get("verdict", "PASSED" if outcome == "pass" else "FAILED")


def requirements_section(info: dict[str, Any]) -> Section:
    table = _table(info)
    columns = [c for c in ("outcome", "requirement", "where", "limit", "measured") if c in table]
    tables = {"Verdicts": table[columns]}
    if "frames" in table:
        failed = (
            table[table.failed_frames > 0].explode("frames").rename(columns={"frames": "frame"})
        )
        title = "Frames that failed, by sequence, variant, sensor and name"
        tables[title] = failed[["requirement", "where", "limit", "frame"]]
    return Section("Requirements", _NOTE if "verdict" in info else "", tables=tables)


def baseline_section(run: Run) -> list[Section]:
    if "baseline" not in run.info:
        return []
    changes, lost = (
        read_saved(run.folder / "tables" / f"{name}.csv") for name in (CHANGES, NEWLY_LOST)
    )
    is_failed = changes.outcome.isin([WORSE, WORSE_ON_FEW])
    changes = pd.concat([changes[is_failed], changes[~is_failed]])
    note = f"{run.info['baseline']['verdict']} {_BASELINE_NOTE}"
    return [Section("Against the baseline", note, tables={"Changes": changes, "Newly lost": lost})]
