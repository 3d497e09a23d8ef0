"""What the bag formats have in common, and which files make up a bag."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

MAX_RECORD_BYTES = 2**30
HEAD_BYTES = 12
"""Enough of a message for its header's stamp."""
_FILE = re.compile(
    r"(?P<stem>.*?)(_(?P<part>\d+))?\.(?P<kind>mcap|db3|bag)(\.zstd|\.active)?", re.IGNORECASE
)

Place = tuple[int, int, int]
"""Where a message lies, in a form that only its storage understands."""


@dataclass(frozen=True)
class Channel:
    topic: str
    type: str
    encoding: str
    """cdr, ros1, or something that we cannot read."""
    latched: bool = False
    definition: str = ""


class Storage(Protocol):
    channels: dict[int, Channel]
    damage: list[str]

    def scan(self) -> Iterator[tuple[int, int, bytes, Place]]:
        """Yield each readable message's channel, log time, first bytes and place."""

    def read(self, place: Place) -> bytes: ...


def is_latched(qos: str) -> bool:
    return bool(re.search(r"durability: *(1\b|transient_local)", qos))


def ros2_name(type_name: str) -> str:
    type_name = {"tf/tfMessage": "tf2_msgs/TFMessage"}.get(type_name, type_name)
    return type_name if type_name.count("/") != 1 else type_name.replace("/", "/msg/")


def bag_files(path: Path) -> dict[str, list[Path]]:
    """Return the files of each bag at `path`, or in its folders, by the bag's name."""
    if path.is_file():
        return {path.name.partition(".")[0]: [path]} if _FILE.fullmatch(path.name) else {}
    inside = sorted(child for child in path.iterdir() if child.is_dir() and child.name[0] != ".")
    bags = _in_folder(path)
    for folder in inside:
        for name, files in _in_folder(folder).items():
            bags[name if name not in bags else f"{folder.name}/{name}"] = files
    return bags


def _in_folder(folder: Path) -> dict[str, list[Path]]:
    parts = defaultdict(list)
    whole = (folder / "metadata.yaml").exists()
    for pattern in ("[!.]*.mcap*", "[!.]*.db3*", "[!.]*.bag", "[!.]*.bag.active"):
        for file in folder.glob(pattern):
            match = _FILE.fullmatch(file.name)
            # A player leaves the unpacked copy of a compressed file beside it.
            if (
                match
                and file.is_file()
                and not (file.suffix == ".zstd" and file.with_suffix("").exists())
            ):
                split = match["kind"] != "bag"  # ROS 1 bags are often numbered but unrelated.
                stem = match["stem"] if split else file.name[: match.start("kind") - 1]
                name = folder.absolute().name if whole else stem
                parts[name].append((int(match["part"] or 0), file))
    return {name: [file for _, file in sorted(files)] for name, files in sorted(parts.items())}
