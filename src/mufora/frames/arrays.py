"""Names for the arrays that pass between stages, and their limits."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Image: TypeAlias = NDArray[Any]
"""Rows x columns x BGR, uint8."""
Cloud: TypeAlias = NDArray[Any]
"""A structured array with at least the fields x, y and z, in metres. Organised ones are 2D."""

SKY_M = 2000.0
"""The depth of what has none."""
MAX_PIXELS = 50_000_000
MAX_POINTS = 20_000_000
BRIGHTNESS_FIELDS = ("intensity", "i", "intensities", "reflectivity", "reflectance", "signal")
RANGE_FIELDS = ("range", "distance")
"""Where drivers repeat a point's distance."""


def columns(cloud: Cloud) -> Array:
    """Return 3 x N coordinates: NumPy is several times faster along rows than on N x 3."""
    return np.array([cloud[axis].ravel() for axis in "xyz"], np.float32)


def make_cloud(xyz: Array, **fields: Array) -> Cloud:
    """Build a cloud from 3 x N coordinates and further per-point fields."""
    values = dict(zip("xyz", xyz.astype(np.float32), strict=True)) | fields
    cloud = np.empty(xyz.shape[1], [(name, value.dtype) for name, value in values.items()])
    for name, value in values.items():
        cloud[name] = value
    return cloud


def copied(cloud: Cloud) -> Cloud:
    """Copy whole points. NumPy's own copy leaves the padding between fields uninitialised."""
    return cloud.view(f"V{cloud.dtype.itemsize}").copy().view(cloud.dtype)


def without(cloud: Cloud, lost: Array) -> Cloud:
    """Drop points. An organised cloud keeps its grid and gets NaN in their place."""
    if cloud.ndim == 1:
        points = cloud.view(f"V{cloud.dtype.itemsize}")
        return points.take(np.flatnonzero(~lost)).view(cloud.dtype)
    cloud, lost = copied(cloud), lost.reshape(cloud.shape)
    for axis in "xyz":
        cloud[axis][lost] = np.nan
    for name in fields_among(cloud, (*RANGE_FIELDS, *BRIGHTNESS_FIELDS)):
        cloud[name][lost] = 0
    return cloud


def fields_among(cloud: Cloud, names: tuple[str, ...]) -> list[str]:
    """Return those of the names that are fields with one value per point."""
    return [n for n in names if n in (cloud.dtype.names or ()) and not cloud.dtype[n].shape]


def intensity(cloud: Cloud) -> Array | None:
    """Return one intensity per point, or None if the cloud has no usable ones."""
    for name in fields_among(cloud, BRIGHTNESS_FIELDS):
        values = np.nan_to_num(cloud[name].ravel().astype(np.float32))
        if values.any():
            return values
    return None


def transform(target_from_source: Array, xyz: Array) -> Array:
    """Move 3 x N points."""
    matrix = target_from_source.astype(xyz.dtype)
    with np.errstate(invalid="ignore"):  # Some drivers mark a missing return as infinite.
        moved: Array = matrix[:3, :3] @ xyz
    moved += matrix[:3, 3:]
    return moved


def lengths(xyz: Array) -> Array:
    """Return the distance of 3 x N points from the origin."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", xyz, xyz)))
