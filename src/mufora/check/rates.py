"""A requirement's detection rate: in each cell that has enough targets, and at its edges."""

from collections.abc import Callable, Iterator

import pandas as pd
from scipy.special import bdtrc

from mufora.check.scenario import Requirement
from mufora.check.scope import Edge, edges
from mufora.check.verdict import FAIL, NOT_SHOWN, PASS, Verdict
from mufora.evaluate.metrics import Rate
from mufora.report.sentences import counted

_CHANCE = 0.001
"""A thin cell fails alone if a stack that holds the rate would miss so many less often."""


def rate_verdicts(
    requirement: Requirement, targets: pd.DataFrame, name_of: Callable[[int], str]
) -> list[Verdict]:
    """`targets` are one sensor's, and `name_of` names a condition."""
    verdicts = list(_cells_and_edges(requirement, targets, name_of))
    # The misses of thin cells can be spread so that no single verdict has too many.
    if misses_too_many(requirement, targets) and all(v.outcome != FAIL for v in verdicts):
        verdicts.append(_verdict(requirement, "all cells together", targets, targets))
    return verdicts


def _cells_and_edges(
    requirement: Requirement, targets: pd.DataFrame, name_of: Callable[[int], str]
) -> Iterator[Verdict]:
    needed, left_over = requirement.targets_needed(), [targets[:0]]
    for condition, own in targets.groupby("condition"):
        nearer = targets[:0]
        for at_m, cell in own.groupby("at_m", dropna=False):
            where = name_of(condition) + ("" if pd.isna(at_m) else f", {at_m:g} m")
            if len(cell) < needed and _is_beyond_chance(requirement, cell):
                yield _verdict(requirement, where, cell, cell)
                continue
            nearer = pd.concat([nearer, cell])
            if len(nearer) >= needed:
                yield _verdict(requirement, where, cell, nearer)
                nearer = targets[:0]
        left_over.append(nearer)
    for edge in edges(requirement):
        yield _at_edge(edge, targets, pd.concat(left_over))


def _is_beyond_chance(requirement: Requirement, targets: pd.DataFrame) -> bool:
    misses, rate = int((~targets.hit).sum()), requirement.min_detection_rate or 0
    return misses > 1 and bdtrc(misses - 1, len(targets), 1 - rate) < _CHANCE


def misses_too_many(requirement: Requirement, targets: pd.DataFrame) -> bool:
    """Whether they fall short, even if hits were added until there are enough."""
    count = max(len(targets), requirement.targets_needed())
    return bool((~targets.hit).sum() > (1 - (requirement.min_detection_rate or 0)) * count + 1e-9)


def _verdict(
    requirement: Requirement, where: str, own: pd.DataFrame, joined: pd.DataFrame
) -> Verdict:
    """The misses of easier cells count, but their hits do not make up for the harder one's."""
    fails = misses_too_many(requirement, own) or misses_too_many(requirement, joined)
    measured = "no target"
    if len(own):
        rate = Rate.of(own)
        measured = f"found {rate.found} of {rate.targets} ({counted(rate.objects, 'object')})"
    if len(joined) > len(own):
        measured += f", and {joined.hit.sum()} of {len(joined)} with thinner cells"
    limit = f"min_detection_rate: {100 * (requirement.min_detection_rate or 0):g}%"
    return Verdict.of(where, FAIL if fails else PASS, measured, limit, joined[~joined.hit])


def _at_edge(edge: Edge, targets: pd.DataFrame, left_over: pd.DataFrame) -> Verdict:
    requirement = edge.requirement
    own = targets[edge.in_weather(targets) & edge.at_distance(targets.true_distance_m)]
    joined = targets.loc[own.index.union(left_over.index)]
    verdict = _verdict(requirement, edge.name, own, joined)
    outcome, measured, limit = verdict.outcome, verdict.measured, verdict.limit
    if outcome == PASS and len(own) < requirement.targets_needed():
        outcome = NOT_SHOWN
        measured += f"; it takes {counted(requirement.targets_needed(), 'target')} there"
    elif outcome == PASS and requirement.confidence:
        low = Rate.of(own, tail=1 - requirement.confidence).rate_low
        measured += f"; at least {100 * low:.1f}% with that confidence"
        limit += f", confidence: {100 * requirement.confidence:g}%"
        if low < (requirement.min_detection_rate or 0):
            outcome = NOT_SHOWN
            count = requirement.targets_needed(with_confidence=True)
            measured += f"; it takes {count} or more objects, seen at different times"
    return Verdict.of(edge.name, outcome, measured, limit, joined[~joined.hit])
