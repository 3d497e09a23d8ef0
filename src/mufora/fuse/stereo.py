"""One box's depth from a rectified stereo pair."""

import cv2
import numpy as np

from mufora.frames import Array, Image

MIN_DISPARITY_PX = 2.0
"""Below this, a fifth of a pixel is more than a tenth of the depth."""
_MIN_CORRELATION = 0.85
_MIN_CONTRAST = 4.0
_NEAREST_M = 1.5
_MAX_ROWS = 64


def stereo_depth_m(left: Image, right: Image, box: Array, disparity_at_1m: float) -> float | None:
    x1, y1, x2, y2 = np.rint(box).astype(int).clip(0, left.shape[1::-1] * 2).tolist()
    reach = min(int(disparity_at_1m / _NEAREST_M), x1)
    if x2 - x1 < 4 or y2 - y1 < 6 or reach < 3 or left.shape != right.shape:
        return None
    # Without the feet, where the floor is nearer; and as gradients, which fog's veil has none of.
    rows = slice(y1, y2 - (y2 - y1) // 8, (y2 - y1) // _MAX_ROWS + 1)
    patch, strip = _edges(left[rows, x1:x2]), _edges(right[rows, x1 - reach : x2])
    if patch.std() < _MIN_CONTRAST:
        return None
    match = cv2.matchTemplate(strip, patch, cv2.TM_CCOEFF_NORMED).ravel()[::-1]
    best = int(match.argmax())
    if not 0 < best < len(match) - 1 or match[best] < _MIN_CORRELATION:
        return None
    before, peak, after = match[best - 1 : best + 2].tolist()
    disparity = best + (before - after) / (2 * min(before - 2 * peak + after, -1e-9))
    return disparity_at_1m / disparity if disparity >= MIN_DISPARITY_PX else None


def _edges(image: Image) -> Array:
    grey = cv2.cvtColor(np.ascontiguousarray(image), cv2.COLOR_BGR2GRAY)
    return cv2.Sobel(grey, cv2.CV_32F, 1, 0, ksize=3)[:, 1:-1].copy()
