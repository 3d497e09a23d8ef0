"""A LiDAR's beams: moving their returns, and finding those that had none."""

import numpy as np

from mufora.frames import Array, Cloud
from mufora.frames.arrays import RANGE_FIELDS, copied, fields_among

_CELL_RAD = np.radians(2)
_AZIMUTHS, _ELEVATIONS = 180, 91
_FULL_SHARE, _EMPTY_SHARE = 0.8, 0.5


def set_field(cloud: Cloud, name: str, values: Array) -> None:
    kind = cloud.dtype[name]
    if kind.kind in "iu":
        values = np.rint(values).clip(0, min(np.iinfo(kind).max, 2**24))
    cloud[name] = values.reshape(cloud.shape)


def with_ranges(cloud: Cloud, beams: Array, start: Array, stretch: Array, moved: Array) -> Cloud:
    """Return a copy in which the `moved` points lie at `stretch` times their beams."""
    changed = copied(cloud)
    for axis, values in zip("xyz", beams * stretch + start, strict=True):
        set_field(changed, axis, np.where(moved, values, cloud[axis].ravel()))
    for name in fields_among(cloud, RANGE_FIELDS):
        set_field(changed, name, cloud[name].ravel() * np.where(moved, stretch, 1))
    return changed


def empty_beams(
    directions: Array, up: Array, share: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw this share of the beams that had no return. Return their directions, and a like beam.

    A band of elevation is taken to have the same number of beams in each direction of the view.
    """
    axes = np.roll(np.arange(3), 2 - int(np.abs(up).argmax()))
    x, y, z = directions[axes]
    column = ((np.arctan2(y, x) + np.pi) / _CELL_RAD).astype(np.intp) % _AZIMUTHS
    band = ((np.arcsin(z.clip(-1, 1)) + np.pi / 2) / _CELL_RAD).astype(np.intp)
    counts = np.bincount(band * _AZIMUTHS + column, minlength=_ELEVATIONS * _AZIMUTHS)
    counts = counts.reshape(_ELEVATIONS, _AZIMUTHS)
    used = counts.any(axis=0)
    in_view = used & np.roll(used, 1) & np.roll(used, -1)  # A cell at the rim is only partly in it.
    if not in_view.any():
        return np.empty((3, 0), np.float32), np.empty(0, np.intp)
    full = np.quantile(counts[:, in_view], _FULL_SHARE, axis=1)[:, None]
    lacking = np.where(in_view & (counts < _EMPTY_SHARE * full), full - counts, 0)
    bands, columns = np.divmod(
        np.repeat(np.arange(lacking.size), rng.poisson(lacking * share).ravel()), _AZIMUTHS
    )
    sizes = counts.sum(axis=1)
    first = (np.cumsum(sizes) - sizes)[bands]
    like = np.argsort(band.astype(np.uint8), kind="stable")[first + rng.integers(sizes[bands])]
    azimuth = (columns + rng.random(len(columns))) * _CELL_RAD - np.pi
    level = np.sqrt((1 - z[like] ** 2).clip(0))
    drawn = np.empty((3, len(like)), np.float32)
    drawn[axes] = level * np.cos(azimuth), level * np.sin(azimuth), z[like]
    return drawn, like


def grid_directions(directions: Array, valid: Array) -> Array:
    """Give an organised cloud's empty cells the direction that their row and column imply.

    Both are 3 x rows x columns. A cell whose row or column has no return gets zero.
    """
    known = np.where(valid, directions, 0)
    rows, columns = (
        known[2].sum(axis, keepdims=True) / valid.sum(axis, keepdims=True).clip(1)
        for axis in (1, 0)
    )
    misfits = [np.abs(known[2] - height)[valid].sum() for height in (rows, columns)]
    along = int(misfits[0] <= misfits[1])  # The axis along which the elevation stays the same.
    height, heading = (columns, rows)[along], known[:2].sum(axis=2 - along, keepdims=True)
    heading = heading / np.linalg.norm(heading, axis=0).clip(1e-9) * np.sqrt(1 - height**2)
    implied = np.stack([*heading, np.broadcast_to(height, valid.shape)])
    is_known = valid.any(axis=0, keepdims=True) & valid.any(axis=1, keepdims=True)
    return np.where(valid, directions, implied * is_known).astype(np.float32)
