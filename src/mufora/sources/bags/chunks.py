"""Reading by offset from a file whose messages lie in chunks, which may be compressed."""

import bz2
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import lz4.frame
import zstandard

from mufora.sources.bags.storage import MAX_RECORD_BYTES, Place

PLAIN = -1
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
DAMAGED = (zstandard.ZstdError, RuntimeError, OSError, ValueError, EOFError)


def unpack(packed: bytes, compression: str) -> bytes:
    """Return as much as there is, also of a cut chunk, and never more than the limit."""
    if compression == "zstd":
        reader, parts = zstandard.ZstdDecompressor().stream_reader(packed), list[bytes]()
        while (part := reader.read(2**22)) and len(parts) < MAX_RECORD_BYTES >> 22:
            parts.append(part)
        return b"".join(parts)
    if compression == "bz2":
        return bz2.BZ2Decompressor().decompress(packed, MAX_RECORD_BYTES)
    if compression != "lz4":
        raise ValueError(f"unknown compression {compression}")
    stream: Any = lz4.frame.LZ4FrameDecompressor()
    parts = [stream.decompress(packed, 2**22)]
    while parts[-1] and not stream.eof and len(parts) < MAX_RECORD_BYTES >> 22:
        parts.append(stream.decompress(b"", 2**22))
    return b"".join(parts)


class ChunkedFile:
    """A place is a chunk's number or `PLAIN`, an offset and a length."""

    def __init__(self, path: Path) -> None:
        self.absolute, self.size = path.absolute(), path.stat().st_size
        self._chunks: list[tuple[int, int, str]] = []

    def add_chunk(self, offset: int, length: int, compression: str) -> int:
        self._chunks.append((offset, length, compression))
        return len(self._chunks) - 1

    @lru_cache(maxsize=6)  # noqa: B019  For all files together, as a fleet has hundreds.
    def chunk(self, number: int) -> bytes:
        offset, length, compression = self._chunks[number]
        return unpack(self.read((PLAIN, offset, length)), compression)

    def read(self, place: Place) -> bytes:
        chunk, offset, length = place
        if chunk != PLAIN:
            return self.chunk(chunk)[offset : offset + length]
        length = max(min(length, self.size - offset, MAX_RECORD_BYTES), 0)
        return os.pread(_opened(self).fileno(), length, offset)


@lru_cache(maxsize=32)  # A fleet's bags would pass the limit on open files.
def _opened(file: ChunkedFile) -> Any:
    """Not by its path, under which there may be another bag by now."""
    return file.absolute.open("rb", buffering=0)
