"""MCAP, walked record by record: its index may be missing, wrong or cut off."""

import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode

from mufora.sources.bags.chunks import DAMAGED, PLAIN, ChunkedFile
from mufora.sources.bags.storage import HEAD_BYTES, Channel, Place, is_latched, ros2_name

_MAGIC = b"\x89MCAP0\r\n"
_PREFIX = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<HIQQ")
_CHUNK = struct.Struct("<QQQII")


class McapFile:
    def __init__(self, path: Path) -> None:
        self._file = ChunkedFile(path)
        self.read = self._file.read
        self.channels: dict[int, Channel] = {}
        self.damage: list[str] = []
        self._schemas: dict[int, records.Schema] = {}
        self._stated: int | None = None
        self._ended = False

    def scan(self) -> Iterator[tuple[int, int, bytes, Place]]:
        if self.read((PLAIN, 0, len(_MAGIC))) != _MAGIC:
            self.damage.append("is not an MCAP file")
            return
        count = 0
        for message in self._walk(PLAIN, len(_MAGIC), self._file.size, top=True):
            count += 1
            yield message
        if not self._ended:
            self.damage.insert(0, "is cut short")
        elif self._stated is not None and count < self._stated:
            self.damage.append(f"should hold {self._stated} messages")

    def _walk(
        self, chunk: int, offset: int, stop: int, top: bool = False
    ) -> Iterator[tuple[int, int, bytes, Place]]:
        while offset + _PREFIX.size <= stop and not self._ended:
            start = self.read((chunk, offset, _PREFIX.size + _MESSAGE.size + HEAD_BYTES))
            opcode, length = _PREFIX.unpack_from(start)
            body, offset = offset + _PREFIX.size, offset + _PREFIX.size + length
            try:
                if opcode == Opcode.CHUNK and top:
                    yield from self._chunk(body, min(offset, stop), whole=offset <= stop)
                elif offset > stop or opcode == 0:
                    if not top and not self.damage and stop != self._file.size:
                        self.damage.append("has a damaged chunk")
                    return
                elif opcode == Opcode.MESSAGE and length >= _MESSAGE.size:
                    channel, _, log_ns, _ = _MESSAGE.unpack_from(start, _PREFIX.size)
                    place = chunk, body + _MESSAGE.size, length - _MESSAGE.size
                    yield channel, log_ns, start[_PREFIX.size + _MESSAGE.size :][: place[2]], place
                elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.STATISTICS):
                    self._note(opcode, ReadDataStream(io.BytesIO(self.read((chunk, body, length)))))
                self._ended |= top and opcode == Opcode.FOOTER
            except (*DAMAGED, McapError, struct.error):
                self.damage.append("has a damaged chunk")

    def _chunk(self, body: int, stop: int, whole: bool) -> Iterator[tuple[int, int, bytes, Place]]:
        *_, size, crc, name_length = _CHUNK.unpack(self.read((PLAIN, body, _CHUNK.size)))
        compression = self.read((PLAIN, body + _CHUNK.size, min(name_length, 16))).decode()
        start = body + _CHUNK.size + name_length + 8
        chunk = self._file.add_chunk(start, stop - start, compression) if compression else PLAIN
        if compression:
            start, stop = 0, len(self._file.chunk(chunk))
        if whole and crc and zlib.crc32(self.read((chunk, start, stop - start))) != crc:
            raise ValueError("checksum")
        if whole and stop - start < size:
            self.damage.append("has a damaged chunk")
        yield from self._walk(chunk, start, stop)

    def _note(self, opcode: int, stream: Any) -> None:
        if opcode == Opcode.SCHEMA:
            schema = records.Schema.read(stream)
            self._schemas[schema.id] = schema
        elif opcode == Opcode.STATISTICS:
            self._stated = records.Statistics.read(stream).message_count
        else:
            channel = records.Channel.read(stream)
            known = self._schemas.get(channel.schema_id)
            qos = channel.metadata.get("offered_qos_profiles", "")
            self.channels[channel.id] = Channel(
                channel.topic,
                ros2_name(known.name) if known else "unknown",
                channel.message_encoding,
                is_latched(qos) or channel.metadata.get("latching") == "1",
                known.data.decode(errors="replace")
                if known and known.encoding == "ros2msg"
                else "",
            )
