"""A bag's topics, each with the time and place of every message."""

import shutil
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import zstandard
from rosbags.serde import SerdeError

from mufora.cache import scratch_folder
from mufora.errors import InputError, at_exit
from mufora.files import read_yaml
from mufora.frames import Array
from mufora.messages import cdr
from mufora.sources.bags.chunks import DAMAGED, ZSTD_MAGIC, unpack
from mufora.sources.bags.mcap_file import McapFile
from mufora.sources.bags.ros1_file import Ros1File
from mufora.sources.bags.sqlite_file import SqliteFile
from mufora.sources.bags.storage import Channel, Storage

_TRIES = 5
_KEPT_TYPES = (cdr.TRANSFORMS, cdr.ODOMETRY)
"""All their messages are needed at once, and lie in every chunk."""


class BagTopic:
    """Messages in the order in which they were logged."""

    def __init__(
        self, channel: Channel, rows: Array, files: list[tuple[Path, Storage]], kept: list[bytes]
    ) -> None:
        self.channel, self.name, self.type = channel, channel.topic, channel.type
        order = np.argsort(rows[:, 0], kind="stable")
        self._files, self._rows = files, rows[order]
        self._kept = [kept[index] for index in order] if len(kept) == len(rows) else []
        self.log_ns: Array = self._rows[:, 0]
        self.header_ns: Array = self._rows[:, 1]
        """Meaningful only for types that start with a header."""

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def readable(self) -> bool:
        """Whether it can be had as CDR."""
        if self.channel.encoding == "ros1":
            cdr.learn(self.type)
            with suppress(InputError, KeyError):
                return bool(self.raw(0))
        return self.channel.encoding == "cdr"

    def raw(self, index: int) -> bytes:
        """Return a message as CDR."""
        return self.fetch(index) if self._kept else _recent(self, index)

    def fetch(self, index: int) -> bytes:
        _, _, file, a, b, c = self._rows[index].tolist()
        path, storage = self._files[file]
        try:
            raw = self._kept[index] if self._kept else storage.read((a, b, c))
            if self.channel.encoding != "ros1":
                raw = unpack(raw, "zstd") if raw[:4] == ZSTD_MAGIC else raw
            else:
                variance = bytes(4) if self.type == cdr.RANGE else b""
                raw = bytes(cdr.store().ros1_to_cdr(raw + variance, self.type))
            return cdr.without_slashes(raw, self.type)
        except (*DAMAGED, SerdeError, AssertionError, InputError) as error:
            raise InputError(f"{path}: message {index} of {self.name} is damaged") from error

    def read(self, index: int, convert: Callable[[Any], Any] = lambda message: message) -> Any:
        return self.parse(index, lambda raw, type_name: convert(cdr.load(raw, type_name)))

    def first(self, convert: Callable[[Any], Any] = lambda message: message) -> Any:
        """Return the first message that is sound, or None."""
        for index in range(min(len(self), _TRIES)):
            with suppress(InputError):
                return self.read(index, convert)
        return None

    @cached_property
    def frame_id(self) -> str:
        """Of its first message that has one."""
        for index in range(min(len(self), _TRIES) if self.readable else 0):
            with suppress(InputError):
                if frame_id := cdr.peek_frame_id(self.raw(index)):
                    return frame_id
        return ""

    def parse(self, index: int, parse: Callable[[bytes, str], Any]) -> Any:
        raw = self.raw(index)
        try:
            return parse(raw, self.type)
        except InputError as error:
            path = self._files[self._rows[index, 2]][0]
            raise InputError(f"{path}: message {index} of {self.name} is {error}") from error


_recent = lru_cache(maxsize=24)(BagTopic.fetch)
"""A replay first decodes a message, to see that it is sound, and then passes it on."""


def index_bag(files: list[Path], problems: list[str]) -> dict[str, BagTopic]:
    storages = [(file, _open(file)) for file in files]
    channels: dict[str, Channel] = {}
    rows: dict[str, array[int]] = defaultdict(lambda: array("q"))
    kept: dict[str, list[bytes]] = defaultdict(list)
    damage = []
    for number, (file, storage) in enumerate(storages):
        found: dict[int, array[int]] = defaultdict(lambda: array("q"))
        kept_by_channel: dict[int, list[bytes]] = defaultdict(list)
        for channel_id, log_ns, head, place in storage.scan():
            if head[:4] == ZSTD_MAGIC:
                try:
                    head = unpack(storage.read(place), "zstd")
                except DAMAGED:
                    storage.damage.append("has damaged messages")
                    continue
            if (own := storage.channels.get(channel_id)) and own.type in _KEPT_TYPES:
                with suppress(*DAMAGED):
                    kept_by_channel[channel_id].append(storage.read(place))
            found[channel_id].extend((log_ns % 2**63, cdr.peek_stamp(head), number, *place))
        for channel_id, numbers in found.items():
            channel = storage.channels.get(channel_id)
            if channel and channels.setdefault(channel.topic, channel).type == channel.type:
                rows[channel.topic].extend(numbers)
                kept[channel.topic] += kept_by_channel[channel_id]
            else:
                storage.damage.append("has messages of no or of a second type on a topic")
        if storage.damage:
            damage.append(f"{file}: {storage.damage[0]}")
    topics = {
        name: BagTopic(
            channels[name], np.array(rows[name], np.int64).reshape(-1, 6), storages, kept[name]
        )
        for name in sorted(rows)
    }
    count = sum(map(len, topics.values()))
    if not count:
        raise InputError(
            f"{damage[0] if damage else files[0]}, with no readable message; record it again"
        )
    if not damage and (stated := _stated_count(files)) > count:
        damage.append(
            f"{files[0].parent}: its metadata lists {stated} messages, so a file is missing"
        )
    problems += [f"{cause}; playing the {count} messages that are readable" for cause in damage]
    return topics


def _stated_count(files: list[Path]) -> int:
    with suppress(InputError, KeyError, ValueError, TypeError):
        stated = read_yaml(files[0].with_name("metadata.yaml"))["rosbag2_bagfile_information"]
        present = [
            f for f in stated["relative_file_paths"] if files[0].with_name(Path(f).name).exists()
        ]
        if len(present) <= len(files):  # Else one file of the bag was asked for.
            return int(stated["message_count"])
    return 0


@cache
def _scratch() -> str:
    # Not /tmp, which may be memory.
    return at_exit.enter_context(scratch_folder("unpacked"))


def _open(file: Path) -> Storage:
    journals = [
        j
        for end in ("-wal", "-journal")
        if (j := Path(f"{file}{end}")).exists() and j.stat().st_size
    ]
    packed, name = file.suffix == ".zstd", file.name.removesuffix(".zstd")
    if packed or journals:
        folder = Path(tempfile.mkdtemp(dir=_scratch()))
        for journal in journals:  # A killed recording's last messages are there.
            shutil.copyfile(journal, folder / journal.name)
        with (
            file.open("rb") as source,
            (folder / name).open("wb") as copy,
            suppress(zstandard.ZstdError),
        ):
            shutil.copyfileobj(
                zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True)
                if packed
                else source,
                copy,
            )
        file = folder / name
    if file.suffix.lower() == ".db3":
        return SqliteFile(file, private_copy=bool(journals))
    return McapFile(file) if file.suffix.lower() == ".mcap" else Ros1File(file)
