"""Rebuild a run's report, or compare several runs."""

import argparse
from pathlib import Path

from mufora.cli.options import add_settings, given, settings_from
from mufora.errors import InputError
from mufora.files import new_run_folder

USAGE = "RUN [RUN ...]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="run folders; the first is the reference"
    )
    add_settings(parser, "threshold", "classes", "out")


def run(arguments: argparse.Namespace) -> int:
    from mufora.evaluate.run import read_run
    from mufora.report.build import write_comparison, write_report
    from mufora.report.words import closing_text

    chosen = settings_from(arguments).as_parameters()
    changed = {name: chosen[name] for name in given(arguments) if name != "out"}
    runs = [read_run(folder).judged_with(**changed) for folder in arguments.runs]
    if len(runs) == 1:
        if chosen["out"]:
            raise InputError(
                "--out: one run's report stays in its folder; give several runs to compare"
            )
        print(closing_text(write_report(runs[0])))
        return 0
    folder = new_run_folder(chosen["out"])
    changes = write_comparison(runs, folder)
    print(
        changes.to_string(index=False, float_format="{:.3f}".format),
        f"\nReport: {folder / 'report.html'}",
        sep="\n",
    )
    return 0
