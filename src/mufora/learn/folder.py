"""The folder of a training job, which the same command resumes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mufora.errors import InputError
from mufora.evaluate.run_writer import versions, write_info
from mufora.files import new_run_folder, read_json, require_new
from mufora.options import Options


@contextmanager
def training_folder(
    command: str, options: Options, own: dict[str, Any]
) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield the folder and the content of its run.json, to which results may be added."""
    folder = new_run_folder(options.output.out)
    job = {
        "command": command,
        "settings": options.as_parameters() | {"out": ""},
        "options": own,
    }
    earlier = read_json(folder / "run.json") if (folder / "run.json").exists() else {}
    if earlier.get("state") != "running" or earlier.get("command") != command:
        require_new(folder)
    elif earlier["options"] != own or _differ(earlier["settings"], options):
        raise InputError(
            f"{folder}: holds an unfinished job with other options; repeat those, "
            "or choose another --out"
        )
    info = {"format_version": 1, "state": "running", **job, "versions": versions()}
    write_info(folder, info)
    try:
        yield folder, info
    except InputError:
        if list(folder.iterdir()) == [
            folder / "run.json"
        ]:  # A false start leaves nothing in the way.
            (folder / "run.json").unlink()
            folder.rmdir()
        raise
    write_info(folder, info | {"state": "complete"})


def _differ(stored: dict[str, Any], options: Options) -> bool:
    """An option that an earlier release lacked had its default then."""
    now, usual = options.as_parameters(), Options().as_parameters()
    before = usual | stored
    return any(
        before[name] != value for name, value in now.items() if name not in ("out", "profile")
    )
