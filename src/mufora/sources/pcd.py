"""PCL's point cloud files: ascii, binary and compressed."""

import io
import re
import struct
from pathlib import Path
from typing import Any

import lzf
import numpy as np
from numpy.lib.recfunctions import repack_fields

from mufora.errors import InputError
from mufora.files import read_bytes
from mufora.frames import Cloud
from mufora.frames.arrays import MAX_POINTS

MAX_BYTES = 2**30
_LZF_MAX_RATIO = 100  # The format cannot pass 88.
_DATA_LINE = re.compile(rb"^DATA[ \t]+(\w+)[ \t]*(?:\r?\n|\Z)", re.MULTILINE)


def read_pcd(path: Path) -> Cloud:
    try:
        return parse_pcd(read_bytes(path, MAX_BYTES))
    except ValueError as error:
        raise InputError(f"{path}: broken PCD ({error}); copy it again or remove it") from error


def parse_pcd(content: bytes) -> Cloud:
    """Return the points with all their fields but padding. Raises ValueError."""
    data_line = _DATA_LINE.search(content, 0, 2**16)
    if not data_line:
        raise ValueError("no DATA line")
    lines = content[: data_line.start()].decode("latin-1").splitlines()
    header = {words[0]: words[1:] for words in map(str.split, lines) if words}
    try:
        dtype = _layout(header)
        height, width = int(header.get("HEIGHT", ["1"])[0]), int(header["WIDTH"][0])
        count = int(header["POINTS"][0]) if "POINTS" in header else height * width
    except (KeyError, IndexError, TypeError, OverflowError) as error:
        raise ValueError("incomplete header") from error
    if not 0 <= count <= MAX_POINTS or count * dtype.itemsize > MAX_BYTES:
        raise ValueError(f"{count} points, where the limit is {MAX_POINTS} and 1 GiB")
    readers = {b"ascii": _ascii, b"binary": _binary, b"binary_compressed": _compressed}
    if data_line[1] not in readers:
        raise ValueError(f"unknown DATA kind {data_line[1].decode()}")
    body = memoryview(content)[data_line.end() :]
    cloud = readers[data_line[1]](body, dtype, count) if count else np.empty(0, dtype)
    cloud = repack_fields(cloud[[name for name in dtype.names or () if name[0] != " "]])
    return cloud.reshape(height, width) if height > 1 and height * width == count else cloud


def _layout(header: dict[str, list[str]]) -> np.dtype[Any]:
    names = header["FIELDS"]
    counts = header.get("COUNT", ["1"] * len(names))
    if not len(names) == len(counts) == len(header["TYPE"]) == len(header["SIZE"]):
        raise ValueError("FIELDS, SIZE, TYPE and COUNT differ in length")
    fields = []
    for i, (name, kind, size) in enumerate(zip(names, header["TYPE"], header["SIZE"], strict=True)):
        if kind + size not in ("F4", "F8", "I1", "I2", "I4", "I8", "U1", "U2", "U4", "U8"):
            raise ValueError(f"unknown field type {kind}{size}")
        shape = () if counts[i] == "1" else (int(counts[i]),)
        # Padding repeats the name "_". No real name starts with a space.
        fields.append((f" {i}" if name == "_" else name, f"<{kind.lower()}{size}", shape))
    dtype = np.dtype(fields)
    if not all(axis in names and not dtype[axis].shape for axis in "xyz"):
        raise ValueError("no x, y and z fields")
    return dtype


def _ascii(body: memoryview, dtype: np.dtype[Any], count: int) -> Cloud:
    text = bytes(body).strip()
    fits = 0 < count * dtype.itemsize <= 8 * len(text)
    cloud = np.loadtxt(io.BytesIO(text), dtype, ndmin=1, comments=None) if fits else None
    if cloud is None or len(cloud) != count:
        raise ValueError(f"not the {count} points that the header states")
    return cloud


def _binary(body: memoryview, dtype: np.dtype[Any], count: int) -> Cloud:
    if len(body) < count * dtype.itemsize:
        raise ValueError(f"cut off after {len(body) // dtype.itemsize} of {count} points")
    return np.frombuffer(body, dtype, count)


def _compressed(body: memoryview, dtype: np.dtype[Any], count: int) -> Cloud:
    packed, size = struct.unpack_from("<II", body) if len(body) >= 8 else (0, 0)
    plausible = size == count * dtype.itemsize and size / _LZF_MAX_RATIO <= packed <= len(body) - 8
    raw = lzf.decompress(bytes(body[8 : 8 + packed]), size) if plausible else None
    if raw is None or len(raw) != size:
        raise ValueError("compressed data is cut off or damaged")
    cloud, offset = np.empty(count, dtype), 0
    for name in dtype.names or ():  # Stored field by field.
        cloud[name] = np.frombuffer(raw, dtype[name], count, offset)
        offset += count * dtype[name].itemsize
    return cloud
