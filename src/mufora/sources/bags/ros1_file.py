"""ROS 1 bags, walked record by record, since a killed recording has no index."""

import struct
from collections.abc import Iterator
from pathlib import Path

from mufora.messages.cdr import FOXGLOVE_VIDEO
from mufora.sources.bags.chunks import DAMAGED, PLAIN, ChunkedFile
from mufora.sources.bags.storage import HEAD_BYTES, Channel, Place, ros2_name

_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _CHUNK, _CONNECTION = b"\x02", b"\x03", b"\x05", b"\x07"


def _number(raw: bytes) -> int:
    return int.from_bytes(raw, "little")


def _fields(raw: bytes) -> dict[bytes, bytes]:
    fields, offset = {}, 0
    while offset < len(raw):
        stop = offset + 4 + _number(raw[offset : offset + 4])
        name, _, fields[name] = raw[offset + 4 : stop].partition(b"=")
        offset = stop
    return fields


class Ros1File:
    def __init__(self, path: Path) -> None:
        self._file = ChunkedFile(path)
        self.read = self._file.read
        self.channels: dict[int, Channel] = {}
        self.damage: list[str] = []

    def scan(self) -> Iterator[tuple[int, int, bytes, Place]]:
        if self.read((PLAIN, 0, len(_MAGIC))) != _MAGIC:
            self.damage.append("is not a ROS 1 bag of version 2")
        else:
            yield from self._walk(PLAIN, len(_MAGIC), self._file.size)

    def _walk(self, chunk: int, offset: int, stop: int) -> Iterator[tuple[int, int, bytes, Place]]:
        while offset < stop:
            header_length = min(_number(self.read((chunk, offset, 4))), 2**16)
            start = self.read((chunk, offset + 4, header_length + 4 + HEAD_BYTES))
            header, body = _fields(start[:header_length]), offset + 8 + header_length
            length, kind = _number(start[header_length : header_length + 4]), header.get(b"op")
            offset = body + length
            if offset > stop or kind is None:
                self.damage.append("is cut short")
                if kind != _CHUNK:
                    return
            try:
                if kind == _CHUNK and chunk == PLAIN:
                    if header[b"compression"] == b"none":
                        offset = body  # Its records follow like any others.
                        continue
                    # A chunk that was still being written has no length yet.
                    length = length or stop - body
                    inner = self._file.add_chunk(body, length, header[b"compression"].decode())
                    offset = body + length
                    yield from self._walk(inner, 0, len(self._file.chunk(inner)))
                elif kind == _MESSAGE:
                    seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                    # Where CDR has its four-byte preamble, a ROS 1 header has its counter.
                    own = self.channels.get(_number(header[b"conn"]))
                    counter = 0 if own and own.type == FOXGLOVE_VIDEO else 4
                    head = b"\0\1\0\0" + start[header_length + 4 :][counter:length]
                    yield (
                        _number(header[b"conn"]),
                        seconds * 10**9 + nanoseconds,
                        head,
                        (chunk, body, length),
                    )
                elif kind == _CONNECTION:
                    details = _fields(self.read((chunk, body, length)))
                    name, latched = (
                        ros2_name(details[b"type"].decode()),
                        details.get(b"latching") == b"1",
                    )
                    topic = "/" + header[b"topic"].decode().lstrip("/")
                    self.channels[_number(header[b"conn"])] = Channel(topic, name, "ros1", latched)
                elif kind == _BAG_HEADER and not 0 < _number(header[b"index_pos"]) <= stop:
                    self.damage.append("is cut short")
            except (*DAMAGED, KeyError, struct.error):
                self.damage.append("has a damaged chunk")
