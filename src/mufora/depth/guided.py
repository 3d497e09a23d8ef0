"""The guided filter of He et al., fitted at a low resolution and applied at the full one."""

import cv2
import numpy as np

from mufora.frames import Array, Image
from mufora.frames.resizing import shrunk


def grey(image: Image) -> Array:
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32) * np.float32(1 / 255)


def guided_upsample(values: Array, full: Array, window: int, epsilon: float) -> Array:
    """Return `values` at the size of the guide `full`, with their edges moved onto its edges."""
    fitted = guided_fit(values, shrunk(full, values.shape[::-1]), window, epsilon)
    slope, offset = (cv2.resize(plane, full.shape[::-1]) for plane in fitted)
    return np.asarray(slope * full + offset)


def guided_fit(values: Array, guide: Array, window: int, epsilon: float) -> tuple[Array, Array]:
    """Return at each pixel the slope and offset that make `values` of a guide of their size."""

    def mean(array: Array) -> Array:
        return cv2.blur(array, (window, window))

    guide_mean, values_mean = mean(guide), mean(values)
    variance = mean(guide * guide) - guide_mean**2
    slope = (mean(guide * values) - guide_mean * values_mean) / (variance + epsilon)
    return mean(slope), mean(values_mean - slope * guide_mean)
