"""Depth beyond the LiDAR's reach, from where things stand on the floor."""

import cv2
import numpy as np

from mufora.frames import Array, Image, Lens
from mufora.frames.floor import Floor

_OTHER_COLOUR = 40
"""Levels by which a pixel must differ from the floor to be something that stands on it."""
_ABOVE_CAMERA = 0.3
"""Of the camera's height."""


def floor_inverse_depth(floor: Floor, lens: Lens, size: tuple[int, int]) -> Array:
    """Return it for an image that is scaled to this size. It is negative above the horizon."""
    coarse = min(size[0], 33), min(size[1], 33)
    v, u = np.indices(coarse[::-1]) + 0.5
    rays = lens.rays(u * lens.width / coarse[0] - 0.5, v * lens.height / coarse[1] - 0.5)
    inverse = -np.tensordot(floor.up, rays, 1) / floor.camera_height_m
    return np.asarray(cv2.resize(inverse.astype(np.float32), size))


def beyond_reach(sparse: Array, image: Image, on_floor: Array) -> Array:
    """Return the inverse depth above each column's last sample if that is floor, and else 0.

    The floor goes on up to the first other colour, and what has that stands there. A marking or a
    shadow ends it early, so the result is still too near at times.
    """
    samples = cv2.dilate(sparse, np.ones((1, 7), np.uint8))
    rows, columns = np.arange(len(sparse))[:, None], np.arange(sparse.shape[1])
    top = (samples > 0).argmax(axis=0)
    last, expected = samples[top, columns], on_floor[top, columns]
    open_ended = (last > 0) & (np.abs(last - expected) < 0.25 * last)
    above = open_ended & (rows < top)
    other = above & _differs(image, image[top, columns])
    foot = np.where(other, rows, 0).max(axis=0)
    inverse = on_floor[np.maximum(rows, foot), columns]
    # Only its own colour, and no higher than a person: the rest is left to the image's edges.
    unlike = (rows < foot) & _differs(image, image[(foot - 1).clip(0), columns])
    head = np.where(unlike, rows, -1).max(axis=0)
    above &= (rows > head) & (on_floor > -_ABOVE_CAMERA * on_floor[foot, columns].clip(0))
    return np.where(above, np.minimum(inverse, last).clip(1e-6), 0).astype(np.float32)


def _differs(image: Image, colours: Array) -> Array:
    """Return which pixels are of another colour than the one given for their column."""
    given = np.ascontiguousarray(np.broadcast_to(colours, image.shape))
    blue, green, red = cv2.split(cv2.absdiff(image, given))
    return np.asarray(cv2.max(cv2.max(blue, green), red) > _OTHER_COLOUR)
