"""Between an image's full size and the low resolution at which most of it is worked out."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from mufora.cores import threads
from mufora.frames.arrays import Array, Image

_STRIPE_PIXELS = 100_000
"""So few that a stripe's arrays stay in a core's cache."""
_STRIPES_PER_THREAD = 4


def shrunk(image: Image, size: tuple[int, int]) -> Image:
    """Average it down to a width and height. Halving first is several times faster."""
    while all(side % 2 == 0 and side >= 3 * goal for side, goal in _sides(image, size)):
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _sides(image: Image, size: tuple[int, int]) -> "zip[tuple[int, int]]":
    return zip(image.shape[1::-1], size, strict=True)


class Widened(NamedTuple):
    """Coarse planes at the full width. A loop over the image blends their rows as it goes."""

    rows: Array
    """Coarse rows x planes x columns."""
    upper: Array
    lower: Array
    """For each row of the image, the coarse rows around it."""
    weight: Array
    """Of the lower one."""

    @classmethod
    def of(cls, planes: Array, size: tuple[int, int]) -> "Widened":
        """The blend equals a bilinear resize of planes x rows x columns."""
        (count, rows, columns), (width, height) = planes.shape, size
        lines = np.ascontiguousarray(planes.transpose(1, 0, 2), np.float32).reshape(-1, columns)
        wide = cv2.resize(lines, (width, len(lines))).reshape(rows, count, width)
        place = ((np.arange(height) + 0.5) * rows / height - 0.5).clip(0, rows - 1)
        upper = place.astype(np.intp)
        return cls(wide, upper, np.minimum(upper + 1, rows - 1), (place - upper).astype("f4"))

    def stripe(self, rows: slice) -> tuple[Array, Array, Array, Array]:
        return self.rows, self.upper[rows], self.lower[rows], self.weight[rows]


def in_stripes(work: Callable[[slice], None], size: tuple[int, int]) -> None:
    """Call `work` on all rows of an image, a few at a time, and on several cores if it is large."""
    step = max(_STRIPE_PIXELS // size[0], 1)
    stripes = [slice(start, start + step) for start in range(0, size[1], step)]
    workers = min(threads(), len(stripes) // _STRIPES_PER_THREAD)
    waiting = iter(stripes)

    def drain() -> None:
        for rows in waiting:
            work(rows)

    helpers = [_pool().submit(drain) for _ in range(workers - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads())
