"""Bilinear resizing that equals torchvision's or OpenCV's on uint8 to the last bit.

It has to: in fog, rounding a tenth of the pixels the other way moves DETR's scores by 0.06.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from mufora.frames import Array


@lru_cache(maxsize=64)
def taps(old: int, new: int) -> tuple[Array, Array, int]:
    """Return taps x `new` source indices and fixed-point weights, and the weights' bits."""
    scale = old / new
    support = max(scale, 1.0)
    centre = scale * (np.arange(new) + 0.5)
    first = (centre - support + 0.5).astype(np.int64).clip(0)
    stop = (centre + support + 0.5).astype(np.int64).clip(None, old)
    index = first + np.arange((stop - first).max())[:, None]
    weight = (1 - np.abs((index - centre + 0.5) / support)).clip(0) * (index < stop)
    weight /= weight.sum(axis=0)
    bits = next(b for b in range(22) if int(0.5 + weight.max() * 2 ** (b + 1)) >= 2**15)
    return index.clip(None, old - 1), (weight * 2**bits + 0.5).astype(np.int32), bits


def resample_rows(pixels: Any, index: Any, weight: Any, bits: int) -> Any:
    """Resize the first of three axes. Takes NumPy arrays or tensors, and returns int32."""
    total = pixels[index[0]] * weight[0][:, None, None] + (1 << bits - 1)
    for tap in range(1, len(index)):
        total += pixels[index[tap]] * weight[tap][:, None, None]
    total >>= bits
    return total


def resize(image: Array, height: int, width: int) -> Array:
    """Columns first, then rows, rounding after each."""
    for new in (width, height):
        image = np.ascontiguousarray(image.swapaxes(0, 1))
        image = resample_rows(image, *taps(len(image), new)).astype(np.uint8)
    return image


@lru_cache(maxsize=64)
def opencv_taps(old: int, new: int) -> tuple[Array, Array]:
    """Return 2 x `new` source indices and 11-bit weights, without antialiasing."""
    centre = ((np.arange(new) + 0.5) / (new / old) - 0.5).astype(np.float32)
    first = np.floor(centre)
    index = np.stack([first, first + 1]).astype(np.int64).clip(0, old - 1)
    share = centre - first
    return index, np.rint(np.stack([1 - share, share]) * 2**11).astype(np.int32)


def resize_as_opencv(
    images: Any, rows: Any, row_weight: Any, columns: Any, column_weight: Any
) -> Any:
    """Resize a batch of arrays or tensors, dropping low bits where OpenCV does. Returns int32."""
    corners = images[:, rows[:, None, :, None], columns[None, :, None, :]]
    corners = corners * column_weight[:, None, :, None]
    lines = (corners[:, :, 0] + corners[:, :, 1]) >> 4
    lines = (lines * row_weight[:, :, None, None]) >> 16
    return (lines[:, 0] + lines[:, 1] + 2) >> 2
