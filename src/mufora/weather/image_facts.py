"""What an image tells of its haze, its noise and its lens."""

import cv2
import numpy as np

from mufora.frames import Array, Image, Lens, View
from mufora.frames.mufora_rig import LENS

_PATCH, _ENOUGH_PATCHES = 16, 1000


def darkest_channel(image: Array) -> Array:
    blue, green, red = cv2.split(image)
    return cv2.min(cv2.min(blue, green), red)


def haziest_colour(image: Image) -> Array:
    """Return the pixel of median brightness among the top 0.1% of the dark channel."""
    step = max(1, max(image.shape[:2]) // 160)
    small = np.ascontiguousarray(image[::step, ::step])
    dark = cv2.erode(darkest_channel(small), np.ones((5, 5), np.uint8)).ravel()
    top = small.reshape(-1, 3)[dark >= np.quantile(dark, 0.999, method="lower")]
    return np.asarray(top[np.argsort(top.sum(axis=1), kind="stable")[len(top) // 2]])


def noise_levels(image: Image) -> float:
    """Estimate the sensor's noise in the smoother patches, by a filter that cancels gradients."""
    side = min(_PATCH, *image.shape[:2])
    rows, columns = (length // side for length in image.shape[:2])
    bands = image[: rows * side, : columns * side, 1].reshape(rows, side, -1)
    step = max(rows * columns // _ENOUGH_PATCHES, 1)
    green, second = np.concatenate(bands[step // 2 :: step]), np.array([1, -2, 1], np.float32)
    residual = np.abs(cv2.sepFilter2D(green, cv2.CV_32F, second, second))
    # Where two bands meet, the filter would take the step between them for noise.
    residual[::side], residual[side - 1 :: side] = 0, 0
    size = columns, len(green) // side
    patches, levels = (cv2.resize(a, size, interpolation=cv2.INTER_AREA) for a in (residual, green))
    unclipped = patches[levels < 245] * (side / max(side - 2, 1))
    return float(np.quantile(unclipped, 0.25)) / (6 * 0.8) if len(unclipped) else 0.0


def assumed_lens(view: View) -> Lens:
    """Give an uncalibrated image the field of view of MuFoRa's camera."""
    width, height = view.size
    focal = LENS.fx * max(height, width) / LENS.width
    return view.lens or Lens(width, height, focal, focal, width / 2, height / 2)
