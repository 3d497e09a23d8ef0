"""The steps of completing depth that go pixel by pixel, compiled."""

import numpy as np
from numba import njit

from mufora.frames import Array, Image


@njit(cache=True, nogil=True)
def filled_borders(depth: Array, image: Image) -> Array:
    """Give each pixel without a depth that of the neighbour which is most like it in colour."""
    filled, (rows, columns) = depth.copy(), depth.shape
    for y, x in zip(*np.nonzero(depth == 0)):  # noqa: B905
        least = np.int64(1000)
        for row in range(max(y - 1, 0), min(y + 2, rows)):
            for column in range(max(x - 1, 0), min(x + 2, columns)):
                unlike = np.int64(0)
                for c in range(3):
                    unlike += abs(np.int64(image[row, column, c]) - np.int64(image[y, x, c]))
                if depth[row, column] > 0 and unlike < least:
                    least, filled[y, x] = unlike, depth[row, column]
    return filled


@njit(cache=True, nogil=True, fastmath={"contract", "nsz", "nnan"})
def guided_rows(grey: Array, coarse: tuple[Array, Array, Array, Array], out: Array) -> None:
    """Write `slope * grey + offset` within its bounds. Those four are the coarse planes."""
    planes, upper, lower, weight = coarse
    for y in range(len(grey)):
        above, below, share = planes[upper[y]], planes[lower[y]], weight[y]
        for x in range(grey.shape[1]):
            slope = above[0, x] + (below[0, x] - above[0, x]) * share
            offset = above[1, x] + (below[1, x] - above[1, x]) * share
            least = above[2, x] + (below[2, x] - above[2, x]) * share
            most = above[3, x] + (below[3, x] - above[3, x]) * share
            out[y, x] = min(max(slope * np.float32(grey[y, x]) + offset, least), most)
