"""Fills the gaps between LiDAR or stereo samples, along the image's edges."""

import cv2
import numpy as np

from mufora.depth.distant import beyond_reach, floor_inverse_depth
from mufora.depth.guided import grey, guided_upsample
from mufora.depth.stereo import stereo_inverse_depth
from mufora.frames import Array, Image, Lens
from mufora.frames.floor import Floor

SKY_M = 2000.0
_WORKING_PIXELS = 60_000
_COLOUR_SPREAD = 45.0
_NEIGHBOURS = [(dy, dx) for dy in (-3, 0, 3) for dx in (-3, 0, 3)]
_STEREO_BEYOND = 5
"""Working pixels from the nearest LiDAR point."""


def complete_depth(
    image: Image,
    lens: Lens,
    xyz: Array,
    right: Image | None = None,
    baseline_m: float = 0.0,
    floor: Floor | None = None,
) -> Array | None:
    """Return depth in metres for each pixel, or None if there are no samples at all."""
    height, width = image.shape[:2]
    step = max(1, round((height * width / _WORKING_PIXELS) ** 0.5))
    size = -(-width // step), -(-height // step)
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    seen, pixel = lens.pixels(xyz)
    sparse = np.zeros(size[::-1], np.float32)
    cell = pixel // lens.width * size[1] // lens.height * size[0]
    cell += pixel % lens.width * size[0] // lens.width
    np.maximum.at(sparse.ravel(), cell, 1 / lens.depth(xyz)[seen])
    # The LiDAR sees past edges that hide the background from the camera.
    closed = cv2.morphologyEx(sparse, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    sparse[closed > 1.3 * sparse] = 0
    sky = _sky(small, sparse > 0)
    gap = cv2.distanceTransform((sparse == 0).astype(np.uint8), cv2.DIST_L1, 3) > _STEREO_BEYOND
    if right is not None and baseline_m and (gap & ~sky).mean() > 0.02:
        pair = cv2.resize(right, size, interpolation=cv2.INTER_AREA)
        stereo = stereo_inverse_depth(small, pair, lens.fx * baseline_m * size[0] / lens.width)
        sparse = np.where(gap & ~sky, stereo, sparse)
    if not sparse.any():
        return None
    inverse = _spread(sparse, small)
    if floor is not None:
        on_floor = floor_inverse_depth(floor, lens, size)
        distant = beyond_reach(sparse, small, on_floor)
        inverse = np.where(distant > 0, distant.clip(1 / SKY_M), inverse)
        sky &= (distant == 0) | (on_floor <= 0)
    inverse = np.where(sky, np.float32(1 / SKY_M), inverse)
    # In the logarithm, so that a blurred edge does not pull the sky as near as a tree.
    logarithm = guided_upsample(np.log(inverse), grey(image), 3, 1e-3)
    return np.asarray(np.exp(-logarithm).clip(1 / inverse.max(), SKY_M))


def _spread(sparse: Array, image: Image) -> Array:
    """Blend the samples around each pixel by how well their colours match it."""
    empty = (sparse == 0).astype(np.uint8)
    _, owner = cv2.distanceTransformWithLabels(
        empty, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    source = np.flatnonzero(sparse)[owner - 1]  # Labels count the samples in reading order.
    values = np.pad(sparse.ravel()[source], 3, "edge")
    colours = cv2.copyMakeBorder(
        image.reshape(-1, 3).take(source, axis=0), 3, 3, 3, 3, cv2.BORDER_REPLICATE
    )
    likeness = (np.exp(-((np.arange(256) * 3 / _COLOUR_SPREAD) ** 2)) + 1e-6).astype(np.float32)
    total, weights = np.zeros_like(sparse), np.zeros_like(sparse)
    for dy, dx in _NEIGHBOURS:
        window = slice(3 + dy, 3 + dy + len(sparse)), slice(3 + dx, 3 + dx + sparse.shape[1])
        difference = cv2.cvtColor(cv2.absdiff(colours[window], image), cv2.COLOR_BGR2GRAY)
        weight = cv2.LUT(difference, likeness * (1 if dx or dy else 4))
        total += weight * values[window]
        weights += weight
    return np.where(empty, total / weights, sparse)


def _sky(image: Image, sampled: Array) -> Array:
    """Bright white or blue pixels above the highest return of their column."""
    blue, _, red = cv2.split(image)
    bright = (blue > max(0.8 * np.quantile(blue[::4, ::4], 0.99), 140)) & (red <= cv2.add(blue, 8))
    # White counts pixel by pixel, for the gaps between leaves. Blue must be smooth, unlike paint.
    patch = np.ones((5, 5), np.uint8)
    smooth = (cv2.morphologyEx(red, cv2.MORPH_GRADIENT, patch) < 16).astype(np.uint8)
    bright &= (red > 0.9 * blue) | (cv2.dilate(smooth, patch, iterations=2) > 0)
    returns = cv2.dilate(sampled.astype(np.uint8), np.ones((3, 7), np.uint8))
    above = np.maximum.accumulate(returns, axis=0) == 0
    if not sampled.any():
        above[len(above) // 2 :] = False
    return np.asarray(bright & above)
