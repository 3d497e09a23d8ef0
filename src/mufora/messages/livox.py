"""Livox's own cloud message, read as one array: a Python object per point would be slow."""

import struct

import numpy as np

from mufora.errors import InputError
from mufora.frames import Cloud
from mufora.frames.arrays import copied

_POINT = np.dtype(
    [
        ("offset_time", "<u4"),
        *((axis, "<f4") for axis in "xyz"),
        *((name, "u1") for name in ("reflectivity", "tag", "line")),
    ],
    align=True,
)
_COUNTS = struct.Struct("<I4sI")
"""`point_num`, four bytes that we keep, and the length of `points`."""


def is_livox(type_name: str) -> bool:
    return type_name.startswith("livox") and type_name.endswith("/CustomMsg")


def _counts_offset(raw: bytes) -> int:
    """Return the place after the header and `timebase`, which CDR aligns to eight bytes."""
    header_bytes = 12 + int.from_bytes(raw[12:16], "little")
    return 4 + -(-header_bytes // 8) * 8 + 8


def read_livox(raw: bytes) -> Cloud:
    start = _counts_offset(raw)
    try:
        count = _COUNTS.unpack_from(raw, start)[2]
        # The last point has no padding after it.
        return np.frombuffer(raw + b"\0", _POINT, count, start + _COUNTS.size)
    except (struct.error, ValueError) as error:
        raise InputError("a damaged Livox cloud; record it again") from error


def rewrite_livox(raw: bytes, cloud: Cloud) -> bytes:
    start = _counts_offset(raw)
    kept = _COUNTS.unpack_from(raw, start)[1]
    return raw[:start] + _COUNTS.pack(len(cloud), kept, len(cloud)) + copied(cloud).tobytes()
