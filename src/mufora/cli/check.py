"""Judge a stack against a scenario: pass (exit 0), fail or not shown (exit 1)."""

import argparse
from pathlib import Path

from mufora import options
from mufora.cli.options import add_options, given
from mufora.errors import finish

USAGE = "SCENARIO.yaml"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenario", type=Path, metavar="SCENARIO.yaml")
    add_options(
        parser,
        options.WeatherOptions,
        options.RemedyOptions,
        "sequence",
        "frames",
        "model",
        "device",
        "out",
        "viewer",
        "layout",
        "record",
        "network",
        "video",
        options.ReferenceOptions,
    )


def run(arguments: argparse.Namespace) -> int:
    from mufora.check.scenario import read_scenario
    from mufora.gate import run_check

    from_file = options.read_parameters(Path(arguments.config)) if arguments.config else {}
    return finish(*run_check(read_scenario(arguments.scenario, **from_file | given(arguments))))
