"""The verdicts of `mufora check`, as run.json keeps them."""

from typing import Any

import pandas as pd

from mufora.report.page import Section

_FIRST = {"fail": 0, "not shown": 1, "pass": 2}
_NOTE = (
    "A requirement is shown only at its edge: with enough targets in the farthest fifth of its "
    "distance, in weather within 25% of each stated limit."
)


def _table(info: dict[str, Any]) -> pd.DataFrame:
    table = pd.DataFrame(info["check"])
    if "outcome" not in table:  # Format 1.
        table["outcome"] = table.passed.map({True: "pass", False: "fail"})
    return table.sort_values("outcome", key=lambda outcomes: outcomes.map(_FIRST), kind="stable")


def opening(info: dict[str, Any]) -> tuple[str, str] | None:
    """Return the outcome, and the line that states it."""
    if not info.get("check"):
        return None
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
