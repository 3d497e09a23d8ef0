"""What a camera does about fog: it raises its black level, and exposes anew."""

from dataclasses import dataclass

import numpy as np

from mufora.frames import Array
from mufora.weather.sensor_model import CameraModel

_DARKEST_SHARE = 0.02


@dataclass(frozen=True)
class Exposure:
    """It makes `gain * (light - black)` of the light."""

    gain: float = 1.0
    black: float = 0.0

    @classmethod
    def metered(cls, clear: Array, foggy: Array, model: CameraModel) -> "Exposure":
        """Both are planes of light."""
        black = _black(clear, foggy, model)
        gain = (max(clear.mean(), 1e-6) / max(foggy.mean() - black, 1e-6)) ** model.exposure
        return cls(float(gain), black)


def exposed_anew(clear: Array, foggy: Array, model: CameraModel) -> Array:
    """Undo what a camera did about the fog, in planes of light that have been freed of it."""
    black = _black(clear[:, ::4, ::4], foggy[:, ::4, ::4], model)
    gain = (foggy.mean() / max(clear.mean() + black, 1e-6)) ** model.exposure
    return np.asarray((clear + np.float32(black)) * np.float32(gain))


def _black(clear: Array, foggy: Array, model: CameraModel) -> float:
    before, after = (np.quantile(light.mean(axis=0), _DARKEST_SHARE) for light in (clear, foggy))
    return float(model.veil_removed * max(after - before, 0))
