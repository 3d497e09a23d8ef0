"""Depth between the two cameras of a rectified pair."""

import cv2
import numpy as np

from mufora.frames import Array, Image

_NEAREST_M = 2.5


def stereo_inverse_depth(left: Image, right: Image, disparity_at_1m: float) -> Array:
    """Return one over depth where the match is sure, else zero."""
    disparities = 16 * int(np.clip(np.ceil(disparity_at_1m / _NEAREST_M / 16), 1, 8))
    if left.shape[1] < 2 * disparities:
        return np.zeros(left.shape[:2], np.float32)
    matcher = cv2.StereoSGBM.create(
        0, disparities, 5, 200, 800, 1, 31, 15, 60, 1, cv2.STEREO_SGBM_MODE_SGBM_3WAY
    )
    grey = [cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in (left, right)]
    disparity = matcher.compute(grey[0], grey[1]).astype(np.float32) / 16
    textured = cv2.blur(np.abs(cv2.Sobel(grey[0], cv2.CV_32F, 1, 0)), (5, 5)) > 6
    return np.where(textured & (disparity > 0.5), disparity / np.float32(disparity_at_1m), 0)


def right_depth(depth_m: Array, disparity_at_1m: float) -> Array:
    """Move the left camera's depth into the right camera's view."""
    height, width = depth_m.shape
    v, u = np.indices((height, width), np.float32)
    # Start from the nearest surface around each pixel, so that it wins where two compete.
    reach = int(min(disparity_at_1m / max(float(depth_m.min()), 1.0), width / 4)) + 1
    moved = cv2.erode(depth_m, np.ones((1, reach), np.uint8), anchor=(0, 0))
    for _ in range(2):
        source: Array = u + disparity_at_1m / moved
        moved = cv2.remap(depth_m, source, v, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return moved
