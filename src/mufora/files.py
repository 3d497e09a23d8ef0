"""Bounded reads and all-or-nothing writes."""

import json
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from mufora.errors import InputError, at_exit

MAX_YAML_BYTES = 2**20
MAX_TEXT_BYTES = 2**28
MAX_JSON_BYTES = 2**30
STACK_LOG = "stack.log"
"""It is in a run folder before the first frame, and stays after a false start."""
REFERENCE = "reference"
"""The folder, within a run's, of the model-labelled objects and the run that found them."""
REPLAY = "replay"
"""Within a search's folder, that of the replay which is running."""
LAYOUT = "layout.rviz"
BEFORE_ROWS = (STACK_LOG, REFERENCE, LAYOUT)
CONFIG = Path(__file__).parent / "config"


def blocks_of(files: Iterable[Path]) -> Iterator[bytes]:
    for file in files:
        with file.open("rb") as content:
            while block := content.read(2**20):
                yield block


def read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than the limit of {max_bytes >> 20} MiB; split it")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror.lower()}; check the path") from error  # type: ignore[union-attr]


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    try:
        return read_bytes(path, max_bytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path, MAX_JSON_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}); fix or replace it") from error


class _TextLoader(yaml.BaseLoader):
    """Keeps every scalar as text, since YAML reads `no` as false and `010` as eight."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value).lower() in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(str(key.value).lower())
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the file's top-level mapping, with all values as text, lists or mappings."""
    try:
        content = yaml.load(read_text(path, MAX_YAML_BYTES), _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}; fix the YAML") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not YAML text; save it as UTF-8") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: holds no `key: value` lines; add them")
    return content


def require_new(path: Path, but: tuple[str, ...] = ()) -> None:
    """Refuse a path that holds something already, other than files of the names `but`."""
    if path.is_file() or (path.is_dir() and any(file.name not in but for file in path.iterdir())):
        raise InputError(f"{path}: exists already; remove it or choose another name")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a place to write a file or folder, which moves to `path` only once it is whole."""
    path = path.absolute()
    staging = path.with_name(f".{path.name}.{threading.get_native_id()}.partial")
    staging.mkdir(parents=True, exist_ok=True)
    try:
        yield staging / path.name
        (staging / path.name).replace(path)
    finally:
        shutil.rmtree(staging)


def new_run_folder(wanted: str) -> Path:
    """Return the folder that was asked for, or a new one in runs/.

    A new one is created at once, so that no other run takes it, and removed if it stays empty.
    """
    if wanted:
        return Path(wanted)
    start = Path("runs") / time.strftime("%Y-%m-%d_%H-%M-%S")
    folder = start
    for number in count(2):
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            folder = Path(f"{start}_{number}")
    at_exit.callback(_remove_if_empty, folder.absolute())
    return folder


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
        folder.parent.rmdir()
