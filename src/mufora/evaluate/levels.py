"""The levels of a weather among which a limit is searched, mildest first."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from mufora.frames import Array
from mufora.weather.medium import Medium

COUNT = 52
RATIO = 200 ** (1 / (COUNT - 1))
"""Each scale spans a factor of 200, and each level is within 10% of the next."""
CLEAR = -1
"""The step before the mildest."""
_TRUST, _GUESS_SPREAD = 0.8, 0.1


@dataclass(frozen=True)
class Scale:
    weather: str
    mildest: float
    harshest: float
    unit: str
    column: str
    """Of `frames.csv`."""

    @cached_property
    def levels(self) -> list[float]:
        exact = np.geomspace(self.mildest, self.harshest, COUNT)
        return [float(f"{level:.4g}") for level in exact]

    @property
    def _ratio(self) -> float:
        return float(RATIO if self.harshest > self.mildest else 1 / RATIO)

    def steps(self, levels: Any) -> Array:
        """No level is clear air."""
        steps = np.log(np.asarray(levels, float) / self.mildest) / np.log(self._ratio)
        return np.asarray(np.nan_to_num(steps.round(), nan=CLEAR).astype(int))

    def level_at(self, step: float) -> float:
        """Beyond the ends of the search, that is 0 or infinite."""
        if step < 0 or step > COUNT - 1:
            step = np.sign(step) * np.inf
        return float(self.mildest * self._ratio**step)

    def for_other_sensor(self, level: float, factor: float) -> float:
        """Return the limit of a sensor that sees at a visibility what ours sees at a multiple."""
        if self.weather == "fog":
            return level / factor
        mild, harsh = (
            Medium(**{f"{self.weather}_mmh": mmh}).extinction_per_m
            for mmh in (self.mildest, self.harshest)
        )
        return float(level * factor ** np.emath.logn(harsh / mild, self.harshest / self.mildest))


SCALES = {
    "fog": Scale("fog", 1000, 5, "m", "added_fog_m"),
    "rain": Scale("rain", 1, 200, "mm/h", "added_rain_mmh"),
    "snow": Scale("snow", 0.1, 20, "mm/h", "added_snow_mmh"),
}


def bracket(found: Mapping[int, bool]) -> tuple[int, int]:
    """Return the last step at which an object is known to be found, and the first loss.

    Being found again in worse weather does not count. Without a loss, that is `COUNT`.
    """
    lost = min((step for step, hit in found.items() if not hit), default=COUNT)
    return max((step for step in found if step < lost), default=CLEAR - 1), lost


def next_step(scores: Iterable[Mapping[int, float]], threshold: float) -> int | None:
    """Return the step that tells most about some objects, or None if each one's limit is known.

    Each has its score at the steps tried so far, NaN without a detection. Where the scores on both
    sides put the threshold is only a guess, so it shifts the bisection and does not replace it.
    """
    gain = np.zeros(COUNT)
    for own in scores:
        found, lost = bracket({step: score >= threshold for step, score in own.items()})
        if lost - found > 1:
            above, below = own[found], np.nan_to_num(own.get(lost, 0))
            guess = np.clip((above - threshold) / max(above - below, 1e-9), 0.1, 0.9)
            along = ((np.arange(COUNT) - found) / (lost - found)).clip(0, 1)
            near, start, end = (expit((x - guess) / _GUESS_SPREAD) for x in (along, 0, 1))
            chance = _TRUST * (near - start) / (end - start) + (1 - _TRUST) * along
            gain += np.where((along > 0) & (along < 1), chance * (1 - chance), 0)
    return int(gain.argmax()) if gain.any() else None


def splitting_steps(brackets: list[tuple[int, int]]) -> list[int]:
    """Return few steps that split every bracket which is still open."""
    waiting = np.array([ends for ends in brackets if ends[1] - ends[0] > 1]).reshape(-1, 2)
    steps, chosen = np.arange(COUNT)[:, None], []
    while len(waiting):
        share = ((steps - waiting[:, 0]) / (waiting[:, 1] - waiting[:, 0])).clip(0, 1)
        best = int((share * (1 - share)).sum(axis=1).argmax())
        chosen.append(best)
        waiting = waiting[(best <= waiting[:, 0]) | (best >= waiting[:, 1])]
    return sorted(chosen)
