"""Which messages of sensors with their own rates and offsets make up a frame."""

from collections.abc import Iterable, Mapping

import numpy as np

from mufora.frames import Array

CAMERA_TOLERANCE_NS = 100_000_000
STEREO_TOLERANCE_NS = 20_000_000
LIDAR_TOLERANCE_NS = 500_000_000
NONE = -1


def nearest(stamps_ns: Array, wanted_ns: Array, tolerance_ns: int) -> Array:
    """Return the index of the nearest of the sorted stamps, or `NONE` if none is close enough."""
    if not len(stamps_ns):
        return np.full(np.shape(wanted_ns), NONE)
    after = np.minimum(np.searchsorted(stamps_ns, wanted_ns), len(stamps_ns) - 1)
    before = np.maximum(after - 1, 0)
    best = np.where(wanted_ns - stamps_ns[before] <= stamps_ns[after] - wanted_ns, before, after)
    return np.where(np.abs(stamps_ns[best] - wanted_ns) <= tolerance_ns, best, NONE)


def one_to_one(stamps_ns: Array, wanted_ns: Array, tolerance_ns: int) -> Array:
    """As `nearest`, but each stamp goes only to the wanted time that is nearest to it."""
    pairs = nearest(stamps_ns, wanted_ns, tolerance_ns)
    paired = np.flatnonzero(pairs != NONE)
    paired = paired[np.argsort(np.abs(stamps_ns[pairs[paired]] - wanted_ns[paired]), kind="stable")]
    winners = paired[np.unique(pairs[paired], return_index=True)[1]]
    return np.where(np.isin(np.arange(len(pairs)), winners), pairs, NONE)


def period_ns(stamps_ns: Array, default_ns: int) -> int:
    return int(np.median(np.diff(stamps_ns))) if len(stamps_ns) > 1 else default_ns


def pair_scans(stamps_ns: Array, wanted_ns: Array) -> Array:
    """Past one period a scan is missing, and its neighbour shows another moment."""
    return nearest(stamps_ns, wanted_ns, _scan_tolerance_ns(stamps_ns))


def _scan_tolerance_ns(stamps_ns: Array) -> int:
    return min(period_ns(stamps_ns, LIDAR_TOLERANCE_NS), LIDAR_TOLERANCE_NS)


def scan_frames(lidars: Iterable[Array]) -> Array:
    """Return the stamps of the first LiDAR's scans, and of the others' where it is silent."""
    first_ns, *others = lidars
    frames_ns, tolerance_ns = np.unique(first_ns), _scan_tolerance_ns(first_ns)
    for stamps_ns in others:
        frames_ns = np.union1d(
            frames_ns, stamps_ns[nearest(frames_ns, stamps_ns, tolerance_ns) < 0]
        )
    return frames_ns


def group_frames(cameras: Mapping[str, Array]) -> tuple[Array, dict[str, Array]]:
    """Return the frames' stamps, and for each camera the image of each frame or `NONE`.

    Every image is in exactly one frame, so one that finds no frame near it starts its own.
    """
    frames_ns, pairs = np.empty(0, np.int64), dict[str, Array]()
    for name, stamps_ns in cameras.items():
        distinct_ns, positions = np.unique(stamps_ns, return_index=True)
        taken = one_to_one(distinct_ns, frames_ns, CAMERA_TOLERANCE_NS)
        left_over = np.setdiff1d(np.arange(len(distinct_ns)), taken)
        frames_ns = np.concatenate([frames_ns, distinct_ns[left_over]])
        order = np.argsort(frames_ns, kind="stable")
        absent = np.full(len(left_over), NONE)
        pairs = {other: np.concatenate([own, absent])[order] for other, own in pairs.items()}
        pairs[name] = np.append(positions, NONE)[np.concatenate([taken, left_over])][order]
        frames_ns = frames_ns[order]
    return frames_ns, pairs
