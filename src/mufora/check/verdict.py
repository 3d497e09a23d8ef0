"""Pass, fail or not shown, with the measures behind it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

PASS, FAIL, NOT_SHOWN = "pass", "fail", "not shown"
MAX_NAMED_FRAMES = 200


def worst(outcomes: Iterable[str]) -> str:
    return max(outcomes, key=(PASS, NOT_SHOWN, FAIL).index, default=NOT_SHOWN)


@dataclass(frozen=True)
class Verdict:
    requirement: str
    where: str
    outcome: str
    measured: str
    limit: str = ""
    """As a scenario writes it."""
    frames: tuple[str, ...] = ()
    """The first of those that failed."""
    failed_frames: int = 0

    @classmethod
    def of(
        cls, where: str, outcome: str, measured: str, limit: str, failed: pd.DataFrame
    ) -> "Verdict":
        """`failed` has rows of frames, which are named unless it passes."""
        failed = failed[["sequence", "variant", "sensor", "frame"]].drop_duplicates()
        if outcome == PASS:
            failed = failed[:0]
        names = tuple(" ".join(row) for row in failed[:MAX_NAMED_FRAMES].to_numpy())
        return cls("", where, outcome, measured, limit, names, len(failed))

    @property
    def text(self) -> str:
        return f"{self.measured} [{self.limit}]" if self.limit else self.measured

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"passed": self.outcome == PASS}


def headline(name: str, verdicts: list[Verdict]) -> str:
    outcomes = [verdict.outcome for verdict in verdicts]
    word = {PASS: "PASSED", FAIL: "FAILED", NOT_SHOWN: "NOT SHOWN"}[worst(outcomes)]
    untested = f", and {outcomes.count(NOT_SHOWN)} not shown" if NOT_SHOWN in outcomes else ""
    return f"{word}: {name}, {outcomes.count(PASS)} of {len(outcomes)} hold{untested}"
