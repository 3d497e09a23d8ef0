"""rosbag2's SQLite files, also when cut short."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mufora.sources.bags.storage import HEAD_BYTES, Channel, Place, is_latched

_COLUMNS = f"id, topic_id, timestamp, substr(data, 1, {HEAD_BYTES}) FROM messages"
_DAMAGED = (
    sqlite3.DatabaseError,
    UnicodeDecodeError,
)  # The second, when the error quotes the damage.
_GIVE_UP_AFTER = 2000
"""Unreadable rows on end."""


class SqliteFile:
    def __init__(self, path: Path, private_copy: bool = False) -> None:
        """Only a private copy is opened for writing, which replays its journal."""
        self.channels: dict[int, Channel] = {}
        self.damage: list[str] = []
        self._lock = threading.Lock()
        mode = "" if private_copy else "?immutable=1"
        self._database = sqlite3.connect(
            path.absolute().as_uri() + mode, uri=True, check_same_thread=False
        )
        self._database.row_factory = sqlite3.Row
        # Else SQLite refuses a file that is shorter than its header says.
        self._database.execute("PRAGMA writable_schema = ON")
        with path.open("rb") as file:
            header = file.read(32)
        page_bytes = int.from_bytes(header[16:18], "big")
        if (
            int.from_bytes(header[28:32], "big") * (page_bytes if page_bytes > 1 else 2**16)
            > path.stat().st_size
        ):
            self.damage.append("is cut short")

    def scan(self) -> Iterator[tuple[int, int, bytes, Place]]:
        definitions = {}
        with suppress(*_DAMAGED):  # Older bags have no such table.
            query = (
                "SELECT topic_type, encoded_message_definition FROM message_definitions WHERE "
                "encoding = 'ros2msg'"
            )
            definitions = dict(map(tuple, self._database.execute(query)))
        try:
            for row in map(dict, self._database.execute("SELECT * FROM topics")):
                latched = is_latched(row.get("offered_qos_profiles") or "")
                form, definition = row["serialization_format"], definitions.get(row["type"], "")
                self.channels[row["id"]] = Channel(
                    str(row["name"]), str(row["type"]), form, latched, definition
                )
        except (*_DAMAGED, KeyError, TypeError):
            self.damage.append("is not a rosbag2 database")
            return
        for number, channel, log_ns, head in self._rows():
            if isinstance(log_ns, int) and isinstance(head, bytes):
                yield channel, log_ns, head, (number, 0, 0)
            else:
                self.damage.append("has damaged pages")

    def _rows(self) -> Iterator[Any]:
        last = 0
        try:
            for row in self._database.execute(f"SELECT {_COLUMNS} ORDER BY id"):
                last = row[0]
                yield row
            return
        except _DAMAGED:
            self.damage += [] if self.damage else ["has damaged pages"]
        number = last
        while (number := number + 1) < last + _GIVE_UP_AFTER:
            with suppress(*_DAMAGED):
                if row := self._database.execute(
                    f"SELECT {_COLUMNS} WHERE id = ?", [number]
                ).fetchone():
                    last = number
                    yield row

    def read(self, place: Place) -> bytes:
        with self._lock:
            try:
                return bytes(
                    self._database.execute(
                        "SELECT data FROM messages WHERE id = ?", place[:1]
                    ).fetchone()[0]
                )
            except (sqlite3.DatabaseError, TypeError) as error:
                raise ValueError(error) from error
