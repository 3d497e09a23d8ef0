"""Cameras put 10 to 14 bits into 16. How many is decided per stream, so that night stays dark."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from mufora.errors import InputError
from mufora.frames.arrays import Array

_DEPTHS = (14, 12, 10, 8)
_SAMPLES = (8, 200)
_SATURATED, _LEAST_PIXELS, _LEAST_VALUES = 0.98, 8, 16
_STRAY_SHARE = 0.002
"""So many pixels may be hot, or hold a camera's counters."""


def narrowed(pixels: Array, bits: int, origin: object) -> Array:
    if pixels.dtype.itemsize == 1:
        return pixels
    if pixels.dtype.kind != "u" or pixels.dtype.itemsize != 2:
        raise InputError(f"{origin}: its pixels are {pixels.dtype}; save them with 8 or 16 bits")
    if bits < 16 and pixels.max() >> bits:
        if np.count_nonzero(pixels >> bits) > _STRAY_SHARE * pixels.size:
            raise InputError(f"{origin}: has more than its stream's {bits} bits; give --image-bits")
        pixels = np.minimum(pixels, 2**bits - 1)
    return np.asarray(pixels >> (bits - 8)).astype(np.uint8)


def widened(pixels: Array, bits: int) -> Array:
    """The low bits repeat the high ones, so white stays white."""
    return np.asarray(pixels * np.uint16(257) >> (16 - bits))


def bits_of(count: int, load: Callable[[int], Array], name: str, problems: list[str]) -> int:
    """Tell it from some of a stream's images, or refuse where they do not show it."""
    counts = np.zeros(2**16, int)
    for samples in _SAMPLES:
        for index in np.unique(np.linspace(0, count - 1, samples).astype(int)).tolist():
            with suppress(InputError):
                if (pixels := load(index)).dtype.itemsize == 2:
                    counts += np.bincount(pixels[..., :3].ravel(), minlength=2**16)
        if bits := _shown(counts):
            if bits < 16:
                problems.append(f"{name}: its images use {bits} of 16 bits; --image-bits overrides")
            return bits
    raise InputError(
        f"{name}: hardly a pixel is above {_usual_values(counts)[-1]} of 65535, so it is "
        "either dark or of fewer bits; give --image-bits 10, 12, 14 or 16"
    )


def _usual_values(counts: Array) -> Array:
    """Leave out the few that lie above a depth which holds all the others."""
    fits = (b for b in (10, 12, 14) if counts[2**b :].sum() <= _STRAY_SHARE * counts.sum())
    return np.flatnonzero(counts[: 2 ** next(fits, 16)])


def _shown(counts: Array) -> int | None:
    every, values = np.flatnonzero(counts), _usual_values(counts)
    is_shifted_up = len(every) and every[-1] >= 2**14 and not (every % 4).any()
    if not len(values) or values[-1] >= 2**14 or is_shifted_up or not (every % 257).any():
        return 16
    for bits in _DEPTHS:
        if _SATURATED * 2**bits <= values[-1] < 2**bits and counts[values[-1]] >= _LEAST_PIXELS:
            return bits
    for bits in _DEPTHS[:-1] if len(values) >= _LEAST_VALUES else ():
        if np.isin(
            values, widened(np.arange(256, dtype=np.uint8), bits)
        ).all():  # As we write them.
            return bits
    return None
