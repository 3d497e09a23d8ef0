"""What can be made again: engines, the hall's views, depth and scratch folders."""

import fcntl
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mufora.files import atomic, blocks_of

UNLOCKED_S = 5
"""A newer file may have a live owner that has not locked it yet."""


def cache_folder(name: str) -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("MUFORA_CACHE") or root / "mufora") / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached(path: Path, build: Callable[[Path], object]) -> Path:
    """Return a file or folder, which `build` writes if it is missing or damaged."""
    if is_whole(path):
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with _seal_of(path).open("a") as seal:
        fcntl.flock(seal, fcntl.LOCK_EX)
        if not is_whole(path):  # Else another process has built it meanwhile.
            shutil.rmtree(path, ignore_errors=True)
            with atomic(path) as partial:
                build(partial)
            seal.truncate(0)
            seal.write(_checksum(path))
    return path


def is_whole(path: Path) -> bool:
    """Damaged weights load without complaint, and then find nothing."""
    try:
        return _seal_of(path).read_bytes() == _checksum(path).encode()
    except FileNotFoundError:
        return False


def _seal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.crc")


def _checksum(path: Path) -> str:
    total = 0
    for block in blocks_of(sorted(path.iterdir()) if path.is_dir() else [path]):
        total = zlib.crc32(block, total)
    return f"{total:08x}"


@contextmanager
def scratch_folder(name: str) -> Iterator[str]:
    """Yield a folder in the cache, and first remove those that killed processes have left."""
    parent = cache_folder(name)
    for folder in parent.iterdir():
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > UNLOCKED_S:
                with _locked(folder):
                    shutil.rmtree(folder)
    with tempfile.TemporaryDirectory(dir=parent) as own, _locked(Path(own)):
        yield own


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
