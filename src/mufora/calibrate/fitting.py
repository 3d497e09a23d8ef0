"""Fits one sensor's numbers, and tries them on the levels of fog that were left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np
from scipy.optimize import least_squares

from mufora.frames import Array
from mufora.weather.sensor_model import CameraModel, LidarModel

M = TypeVar("M", CameraModel, LidarModel)
M_contra = TypeVar("M_contra", CameraModel, LidarModel, contravariant=True)
_FOLDS, _PULL, _STEP = 3, 0.005, 0.01
_FACTORS = np.geomspace(0.4, 2.5, 15)
_UNKNOWN_ERROR = (0.2, 5.0)
"""From either end of the plausible sensors to the other."""
_NO_FOG, _LEAST_SPAN = 1e4, 2
_LEAST_ERROR = (0.8, 1.25)
"""One scene does not show how another is lit, or what it is made of."""


class Sample(Protocol[M_contra]):
    """What one sensor recorded of a scene in clear air and in one fog."""

    @property
    def level(self) -> int: ...

    def residuals(self, model: M_contra, visibility_factor: float = 1) -> Array:
        """Their squares sum to about 1 where the model is plainly off."""

    def error(self, model: M_contra) -> float: ...


@dataclass(frozen=True)
class Fit(Generic[M]):
    model: M
    levels: int
    default_error: float
    error: float
    """On levels that were left out of the fit."""
    doubt: str
    """Why the model does not count as calibrated."""


def fitted(start: M, names: Sequence[str], samples: Sequence[Sample[M]]) -> M:
    """A number of which the samples say nothing stays as it is."""
    low, high = np.array([start.limits(name) for name in names]).T
    is_share = low == 0

    def scaled(values: Array) -> Array:
        shares = 2 * values / high.clip(max=2)
        return np.asarray(np.where(is_share, shares, np.log(values.clip(1e-9))))

    def model_at(point: Array) -> M:
        values = np.where(is_share, point * high.clip(max=2) / 2, np.exp(point)).clip(low, high)
        return start.model_copy(update=dict(zip(names, values.tolist(), strict=True)))

    first = scaled(np.array([getattr(start, name) for name in names]))

    def residuals(point: Array) -> Array:
        model = model_at(point)
        parts: list[Array] = [sample.residuals(model) / len(samples) ** 0.5 for sample in samples]
        return np.concatenate([*parts, _PULL * (point - first)])

    def slopes(point: Array) -> Array:
        # The models work in float32, where a tiny step would be lost.
        steps = np.diag(np.where(point + _STEP > scaled(high), -_STEP, _STEP))
        here = residuals(point)
        return np.column_stack([(residuals(point + step) - here) / step.sum() for step in steps])

    found = least_squares(
        residuals, first, slopes, (scaled(low), scaled(high)), ftol=2e-3, max_nfev=25
    )
    return model_at(found.x)


def shows_fog(model: M, samples: Sequence[Sample[M]]) -> bool:
    """Whether the data has changed at all as the fog's readings say it must."""
    clear, foggy = (sum((s.residuals(model, f) ** 2).sum() for s in samples) for f in (_NO_FOG, 1))
    return bool(clear > 0.05 * foggy)


def cross_validated(
    start: M, names: Sequence[str], samples: Sequence[Sample[M]], most_error: float
) -> Fit[M]:
    """The default's numbers stay unless the fitted ones do better on what they have not seen."""
    levels = sorted({sample.level for sample in samples})
    folds = min(_FOLDS, len(levels))
    fold_of = {level: place % folds for place, level in enumerate(levels)}
    models = [
        fitted(start, names, [s for s in samples if fold_of[s.level] != fold])
        for fold in range(folds)
    ]
    default_error = float(np.mean([sample.error(start) for sample in samples]))
    error = float(np.mean([sample.error(models[fold_of[sample.level]]) for sample in samples]))
    if error < default_error:
        model = fitted(start, names, samples)
    else:
        model, models, error = start, [start] * folds, default_error
    best = [
        _best_factor(models[fold_of[level]], [s for s in samples if s.level == level])
        for level in levels
    ]
    factors: list[float] = [factor for factor in best if factor is not None]
    at_limit = [n for n in names[:2] if _is_at_limit(model, n)]
    doubts = {
        f"its {' and '.join(at_limit)} came out at the limit of what is possible": at_limit,
        "the model fits these recordings too poorly": error > most_error,
        "some levels fit a far other visibility than was read": {*factors} & {*_FACTORS[[0, -1]]},
        "fewer than two levels pin its visibility down": len(factors) < 2,
        "the levels lie too close together": levels[-1] - levels[0] < _LEAST_SPAN,
    }
    doubt = next((reason for reason, holds in doubts.items() if holds), "")
    if not doubt:
        band = min(*factors, _LEAST_ERROR[0]), max(*factors, _LEAST_ERROR[1])
        model = model.model_copy(update={"calibrated": True, "visibility_error": band})
    elif model is not start:
        model = model.model_copy(update={"visibility_error": _UNKNOWN_ERROR})
    return Fit(model, len(levels), default_error, error, doubt)


def _is_at_limit(model: M, name: str) -> bool:
    """A share may well be none or all."""
    (low, high), value = model.limits(name), getattr(model, name)
    return low > 0 and not 1.05 * low < value < 0.95 * high


def _best_factor(model: M, samples: Sequence[Sample[M]]) -> float | None:
    """Return the multiple of the visibility that fits best, or None if it hardly matters."""
    costs = np.array([sum((s.residuals(model, f) ** 2).sum() for s in samples) for f in _FACTORS])
    best = int(costs.argmin())
    # Where all is lost or nothing is, thicker or thinner fog fits as well.
    ends = [costs[end] for end in (0, -1) if end % len(costs) != best]
    return float(_FACTORS[best]) if min(ends) > 1.2 * costs[best] + 0.01 * len(samples) else None
