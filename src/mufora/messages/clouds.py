"""PointCloud2, by its field layout."""

from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.frames import Cloud
from mufora.frames.arrays import BRIGHTNESS_FIELDS, MAX_POINTS, copied, fields_among, intensity
from mufora.messages import cdr
from mufora.messages.livox import is_livox, read_livox, rewrite_livox

_KINDS = ["", "i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]  # By PointField's datatype.
_WHITE_PHOTONS = 2048
"""The photon count that becomes 255. Counts above it are retroreflectors."""


def is_cloud_type(name: str) -> bool:
    return name == cdr.CLOUD or is_livox(name)


def load_cloud(raw: bytes, type_name: str) -> Cloud:
    """Read a serialized cloud of any type that we know."""
    return read_livox(raw) if is_livox(type_name) else read_cloud(cdr.load(raw, cdr.CLOUD))


def rewrite_cloud(raw: bytes, type_name: str, stamp_ns: int, cloud: Cloud) -> bytes:
    """Return the message with these points, which have its own fields."""
    if is_livox(type_name):
        return cdr.restamped(rewrite_livox(raw, cloud), stamp_ns)
    message = cdr.load(raw, cdr.CLOUD)
    message.height, message.width = cloud.shape if cloud.ndim == 2 else (1, len(cloud))
    message.row_step = message.width * message.point_step
    message.data = copied(cloud).reshape(-1).view(np.uint8)
    message.is_dense = message.is_dense and bool(np.isfinite(cloud["x"]).all())
    return cdr.restamped(cdr.dump(message), stamp_ns)


def read_cloud(message: Any) -> Cloud:
    order, fields = ">" if message.is_bigendian else "<", {}
    height, width, step = message.height, message.width, message.point_step
    row_step = max(message.row_step, width * step)
    try:
        for field in message.fields:
            if 0 < field.datatype < len(_KINDS) and field.name not in ("", "_"):
                shape = (field.count,) if field.count > 1 else ()
                fields[field.name] = (
                    np.dtype((order + _KINDS[field.datatype], shape)),
                    field.offset,
                )
        if height * width == 0:
            return np.empty(0, [(axis, "f4") for axis in "xyz"])
        if height * width > MAX_POINTS or any(fields[axis][0].shape for axis in "xyz"):
            raise ValueError(height * width)
        formats, offsets = zip(*fields.values(), strict=True)
        layout: Any = {
            "names": list(fields),
            "formats": formats,
            "offsets": offsets,
            "itemsize": step,
        }
        cloud: Cloud = np.ndarray(
            (height, width), np.dtype(layout), message.data, 0, (row_step, step)
        )
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"a cloud that claims {height * width} points in {len(message.data)} bytes, has no x, "
            "y "
            f"and z, or passes the limit of {MAX_POINTS} points; fix its driver"
        ) from error
    return cloud[0] if height == 1 else cloud


def write_cloud(header: Any, cloud: Cloud) -> bytes:
    cloud = np.ascontiguousarray(cloud)
    if not cloud.dtype.isnative:
        cloud = cloud.astype(cloud.dtype.newbyteorder("="))
    fields = [
        cdr.new(
            "sensor_msgs/PointField", name, offset, _KINDS.index(kind), int(np.prod(dtype.shape))
        )
        for name, (dtype, offset, *_) in (cloud.dtype.fields or {}).items()
        if (kind := dtype.base.str[1:]) in _KINDS  # PointField has no 64-bit integers.
    ]
    height, width = cloud.shape if cloud.ndim == 2 else (1, len(cloud))
    step, dense = cloud.dtype.itemsize, bool(np.isfinite(cloud["x"]).all())
    data = cloud.reshape(-1).view(np.uint8)
    return cdr.dump(
        cdr.new(cdr.CLOUD, header, height, width, fields, False, step, step * width, data, dense)
    )


def with_layout(cloud: Cloud, layout: np.dtype[Any], channel: int = 0) -> Cloud:
    """Return the points with exactly these fields. Missing ones get a neutral value."""
    source, result = cloud.reshape(-1), np.zeros(cloud.size, layout)
    stand_ins = {"point_id": np.arange(cloud.size), "channel": channel}
    for name in layout.names or ():
        if name == "intensity":
            result[name] = _scaled_intensity(cloud, layout[name])
        elif name in (source.dtype.names or ()):
            result[name] = source[name]
        elif name in stand_ins:
            result[name] = stand_ins[name]
    return result


def _scaled_intensity(cloud: Cloud, target: np.dtype[Any]) -> Any:
    values = intensity(cloud)
    if values is None:
        return 0
    if target.kind == "f":
        return values
    source = cloud.dtype[fields_among(cloud, BRIGHTNESS_FIELDS)[0]]
    counts = source.kind != "f" and source.itemsize > 1
    white = _WHITE_PHOTONS if counts or values.max() > 255 else 1 if values.max() <= 1 else 255
    wanted = 255 if target.itemsize == 1 else _WHITE_PHOTONS
    return np.rint(values * (wanted / white)).clip(0, min(np.iinfo(target).max, 2**24))
