"""ROS 1 and ROS 2 bags as a source. Each file is indexed once, then read in any order."""

from pathlib import Path

from mufora.options import SourceOptions
from mufora.sources.bags.storage import bag_files
from mufora.sources.sequence import Source


def open_path(path: Path, options: SourceOptions) -> Source | None:
    if not (bags := bag_files(path)):
        return None
    from mufora.sources.bags.source import open_bags  # Message types are slow to import.

    return open_bags(path, bags, options)
