"""Writes a standard rosbag2 folder, which appears only once it is whole."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags import interfaces
from rosbags.rosbag2 import StoragePlugin, Writer

from mufora.errors import RunError
from mufora.files import atomic, require_new
from mufora.messages import cdr
from mufora.playback.playlist import TopicType

_FOREVER = interfaces.QosTime(9223372036, 854775807)
_UNKNOWN_HASH = "RIHS01_" + "0" * 64


class BagWriter:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._connections: dict[str, interfaces.Connection] = {}

    def write(self, topic: str, kind: TopicType, stamp_ns: int, raw: bytes) -> None:
        if topic not in self._connections:
            durability = interfaces.QosDurability["TRANSIENT_LOCAL" if kind.latched else "VOLATILE"]
            qos = interfaces.Qos(
                interfaces.QosHistory.KEEP_LAST,
                10,
                interfaces.QosReliability.RELIABLE,
                durability,
                _FOREVER,
                _FOREVER,
                interfaces.QosLiveliness.AUTOMATIC,
                _FOREVER,
                False,
            )
            # Readers check the hash against the definition, wherever that can be parsed.
            known = cdr.learn(kind.type, kind.definition)
            self._connections[topic] = self._writer.add_connection(
                topic,
                kind.type,
                typestore=cdr.store(),
                msgdef=None if known else kind.definition,
                rihs01=None if known else _UNKNOWN_HASH,
                offered_qos_profiles=[qos],
            )
        self._writer.write(self._connections[topic], stamp_ns, raw)


@contextmanager
def write_bag(path: Path, storage: str = "mcap") -> Iterator[BagWriter]:
    require_new(path)
    plugin = StoragePlugin[storage.upper()]
    # Humble cannot parse version 9, and later distributions read 8.
    try:
        with atomic(path) as partial:
            # Its file takes the folder's name, and `ros2 bag reindex` needs that to end in _0.
            first = partial.with_name(f"{partial.name}_0")
            with Writer(first, version=8, storage_plugin=plugin) as writer:
                yield BagWriter(writer)
            first.rename(partial)
    except sqlite3.OperationalError as error:
        raise RunError(f"{path}: could not be written ({error}); free some space") from error
