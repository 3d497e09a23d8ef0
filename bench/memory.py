"""Each command's peak memory on a drive and on one ten times as long, and `info` on a fleet."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from drive import write_drive
from timing import Usage, mufora

_FLEET = 100


def _fleet(short: Path, folder: Path) -> None:
    one = write_drive(short, folder / "one", 2, raw=True, zstd=True)
    for number in range(_FLEET):
        shutil.copytree(one, folder / f"fleet/{number}", copy_function=os.link)
    print(f"info: one bag {mufora('info', one)}; {_FLEET} bags {mufora('info', folder / 'fleet')}")


def _usage(command: str, bag: Path, options: list[str]) -> Usage:
    with tempfile.TemporaryDirectory() as out:
        target = {"info": [], "convert": [f"{out}/bag"]}.get(command, [f"--out={out}/run"])
        return mufora(command, bag, *target, *options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bag", type=Path, help="a few moments of JPEG cameras, a LiDAR and /tf")
    parser.add_argument("--model", required=True)
    parser.add_argument("--frames", type=int, default=9)
    arguments = parser.parse_args()
    model = f"--model={arguments.model}"
    commands = {
        "info": [],
        "convert": ["--fog=50"],
        "benchmark": [model, "--fog=50"],
        "replay": [model, "--fog=50"],
        "limit": [model],
    }
    with tempfile.TemporaryDirectory() as name:
        _fleet(arguments.bag, Path(name))
        lengths = arguments.frames, 10 * arguments.frames
        bags = [write_drive(arguments.bag, Path(name, f"{n}"), n) for n in lengths]
        _usage("benchmark", bags[0], [model, "--frames=1"])  # Converts the model.
        for command, options in commands.items():
            short, long = (_usage(command, bag, options) for bag in bags)
            print(f"{command}: {short}; ten times as long {long}", flush=True)


if __name__ == "__main__":
    main()
