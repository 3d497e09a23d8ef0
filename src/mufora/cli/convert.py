"""Write a source, with any added weather, as a standard bag or a COCO set."""

import argparse
from pathlib import Path

from mufora import options
from mufora.cli.options import add_options, options_from

USAGE = "SOURCE [OUT]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(
        parser,
        options.SourceOptions,
        options.WeatherOptions,
        options.RemedyOptions,
        "device",
        "sync",
        "profile",
        "start_offset",
        "playback_duration",
    )
    parser.add_argument(
        "target", nargs="?", type=Path, metavar="OUT", help="a new folder; by default in bags/"
    )
    parser.add_argument(
        "--format",
        choices=("mcap", "sqlite3", "coco"),
        default="mcap",
        help="sqlite3 suits Humble (default: mcap)",
    )


def run(arguments: argparse.Namespace) -> int:
    from mufora.playback.convert import to_bag, to_coco
    from mufora.progress import warn
    from mufora.sources.opening import open_source

    chosen = options_from(arguments)
    source = open_source(chosen.source)
    target = arguments.target or Path("bags") / Path(chosen.source.source).absolute().stem
    warn(source.problems)
    warn(
        to_coco(source, chosen, target)
        if arguments.format == "coco"
        else to_bag(source, chosen, target, arguments.format)
    )
    print(f"Wrote {target}")
    return 0
