"""Fills the gaps between LiDAR or stereo samples, along the image's edges."""

import cv2
import numpy as np

from mufora.depth.distant import beyond_reach, floor_inverse_depth
from mufora.depth.guided import grey, guided_fit
from mufora.depth.loops import filled_borders, guided_rows
from mufora.depth.stereo import stereo_inverse_depth
from mufora.frames import Array, Image, Lens
from mufora.frames.arrays import SKY_M
from mufora.frames.floor import Floor
from mufora.frames.resizing import Widened, in_stripes, shrunk

_WORKING_PIXELS = 60_000
_SAME_COLOUR = 8
"""Levels. Within them, depth spreads by distance alone."""
_SAME_SURFACE = 0.25
"""In the logarithm of depth."""
_BENEATH = 1.3
_BLACK = 20
_WINDOW = np.ones((7, 1), np.uint8)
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
    small = shrunk(image, size)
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
        pair = shrunk(right, size)
        stereo = stereo_inverse_depth(small, pair, lens.fx * baseline_m * size[0] / lens.width)
        sparse = np.where(gap & ~sky, stereo, sparse)
    if not sparse.any():
        return None
    seeds = sparse
    if floor is not None:
        on_floor = floor_inverse_depth(floor, lens, size)
        distant = beyond_reach(sparse, small, on_floor)
        seeds = np.where(distant > 0, distant.clip(1 / SKY_M), sparse)
        sky &= (distant == 0) | (on_floor <= 0)
    inverse = _spread(np.where(sky, np.float32(1 / SKY_M), seeds), small, sky)
    if floor is not None:  # What no return speaks for does not lie beneath the floor.
        unsampled = cv2.dilate(sparse, np.ones((3, 3), np.uint8)) == 0
        inverse = np.where(unsampled & (on_floor > _BENEATH * inverse), on_floor, inverse)
    # In the logarithm, so that a blurred edge does not pull the sky as near as a tree.
    return _enlarged(_smoothed(-np.log(inverse)), small, image)


def _enlarged(logarithm: Array, small: Image, image: Image) -> Array:
    """Return the depth at full size, with its edges on the image's and between its neighbours'."""
    size, patch = (image.shape[1], image.shape[0]), np.ones((3, 3), np.uint8)
    slope, offset = guided_fit(logarithm, grey(small), 3, 1e-3)
    bounds = cv2.erode(logarithm, patch), cv2.dilate(logarithm, patch)
    coarse = Widened.of(np.array([slope / 255, offset, *bounds]), size)
    depth_m, levels = np.empty(size[::-1], np.float32), cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)

    def fill(rows: slice) -> None:
        guided_rows(levels[rows], coarse.stripe(rows), depth_m[rows])
        np.exp(depth_m[rows], out=depth_m[rows])

    in_stripes(fill, size)
    return depth_m


def _spread(seeds: Array, image: Image, sky: Array) -> Array:
    """Give each pixel the one sample that reaches it across the weakest edges.

    A blend would give an object a part of its background's depth, and the background its own.
    """
    solid = (seeds > 0) & ~sky
    if not solid.any():
        return np.full_like(seeds, 1 / SKY_M)
    markers = np.zeros((len(seeds) + 2, seeds.shape[1] + 2), np.int32)
    markers[1:-1, 1:-1][solid] = np.arange(2, solid.sum() + 2)
    markers[1:-1, 1:-1][sky] = 1  # Else a sample would cross it, to the top of everything else.
    colours = cv2.copyMakeBorder(cv2.medianBlur(image, 3), 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    owner = cv2.watershed(colours // np.uint8(_SAME_COLOUR), markers)[1:-1, 1:-1]
    spread = np.where(sky, seeds, np.append(np.zeros(2, np.float32), seeds[solid])[owner.clip(0)])
    # A car's windows show what is behind it, in colour and often in range.
    whole = cv2.morphologyEx(_with_borders(spread, image), cv2.MORPH_CLOSE, _WINDOW)
    return np.where(sky, seeds, whole)


def _with_borders(spread: Array, image: Image) -> Array:
    """The watershed leaves a line between its regions. Give it the likest neighbour's depth."""
    spread = filled_borders(spread, image)
    return np.where(
        spread > 0, spread, cv2.dilate(spread, np.ones((9, 9), np.uint8)).clip(1 / SKY_M)
    )


def _smoothed(logarithm: Array) -> Array:
    """Smooth the steps within each surface, and leave those between surfaces."""
    return np.asarray(cv2.bilateralFilter(logarithm, 7, _SAME_SURFACE / 2, 3))


def _sky(image: Image, sampled: Array) -> Array:
    """Bright white or blue pixels above the highest return of their column, or black at night."""
    blue, green, red = cv2.split(image)
    like_sky = (blue > max(0.8 * np.quantile(blue[::4, ::4], 0.99), 140)) & (
        red <= cv2.add(blue, 8)
    )
    # White counts pixel by pixel, for the gaps between leaves. Blue must be smooth, unlike paint.
    patch = np.ones((5, 5), np.uint8)
    smooth = (cv2.morphologyEx(red, cv2.MORPH_GRADIENT, patch) < 16).astype(np.uint8)
    like_sky &= (red > 0.9 * blue) | (cv2.dilate(smooth, patch, iterations=2) > 0)
    black = cv2.max(cv2.max(blue, green), red) < _BLACK
    if black[: max(len(black) // 3, 1)].mean() > 0.7:
        like_sky = black
    returns = cv2.dilate(sampled.astype(np.uint8), np.ones((3, 7), np.uint8))
    above = np.maximum.accumulate(returns, axis=0) == 0
    if not sampled.any():
        above[len(above) // 2 :] = False
    return np.asarray(like_sky & above)
