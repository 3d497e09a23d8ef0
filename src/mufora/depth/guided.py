"""The guided filter of He et al., fitted at a low resolution and applied at the full one."""

import cv2
import numpy as np

from mufora.frames import Array, Image


def grey(image: Image) -> Array:
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32) * np.float32(1 / 255)


def guided_upsample(values: Array, full: Array, window: int, epsilon: float) -> Array:
    """Return `values` at the size of the guide `full`, with their edges moved onto its edges."""
    guide = cv2.resize(full, values.shape[::-1], interpolation=cv2.INTER_AREA)

    def mean(array: Array) -> Array:
        return cv2.blur(array, (window, window))

    guide_mean, values_mean = mean(guide), mean(values)
    variance = mean(guide * guide) - guide_mean**2
    slope = (mean(guide * values) - guide_mean * values_mean) / (variance + epsilon)
    slope, offset = (
        cv2.resize(mean(a), full.shape[::-1]) for a in (slope, values_mean - slope * guide_mean)
    )
    return np.asarray(slope * full + offset)
