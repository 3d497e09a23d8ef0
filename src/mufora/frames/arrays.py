"""Names for the arrays that pass between stages, and their limits."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Image: TypeAlias = NDArray[Any]
"""Rows x columns x BGR, uint8."""
Cloud: TypeAlias = NDArray[Any]
"""A structured array with at least the fields x, y and z, in metres. Organised ones are 2D."""

MAX_PIXELS = 50_000_000
MAX_POINTS = 20_000_000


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


def without(cloud: Cloud, lost: Array) -> Cloud:
    """Drop points. An organised cloud keeps its grid and gets NaN in their place."""
    if cloud.ndim == 1:
        return cloud.take(np.flatnonzero(~lost))
    cloud = cloud.copy()
    for axis in "xyz":
        cloud[axis][lost.reshape(cloud.shape)] = np.nan
    return cloud


def intensity(cloud: Cloud) -> Array | None:
    """Return one intensity per point, or None if the cloud has no usable ones."""
    if "intensity" not in (cloud.dtype.names or ()) or cloud.dtype["intensity"].shape:
        return None
    values = np.nan_to_num(cloud["intensity"].ravel().astype(np.float32))
    return values if values.any() else None


def transform(target_from_source: Array, xyz: Array) -> Array:
    """Move 3 x N points."""
    matrix = target_from_source.astype(xyz.dtype)
    moved: Array = matrix[:3, :3] @ xyz
    moved += matrix[:3, 3:]
    return moved


def lengths(xyz: Array) -> Array:
    """Return the distance of 3 x N points from the origin."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", xyz, xyz)))
