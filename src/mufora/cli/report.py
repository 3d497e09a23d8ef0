"""Rebuild a run's report, or compare several runs."""

import argparse
from pathlib import Path

from mufora.cli.options import add_options, given, options_from
from mufora.files import new_run_folder

USAGE = "RUN [RUN ...]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="run folders; the first is the reference"
    )
    add_options(parser, "threshold", "classes", "braking", "reaction", "out")


def run(arguments: argparse.Namespace) -> int:
    from mufora.evaluate.run import read_run
    from mufora.report.analysis import Analysis
    from mufora.report.build import comparison_verdict, write_comparison, write_report
    from mufora.report.sentences import closing_text

    chosen = options_from(arguments).as_parameters()
    changed = {name: chosen[name] for name in given(arguments) if name != "out"}
    runs = [read_run(folder).judged_with(**changed) for folder in arguments.runs]
    if len(runs) == 1:
        # Under other options it is another run folder, so that the first stays as it was.
        run = (
            runs[0].saved_as(new_run_folder(chosen["out"])) if changed or chosen["out"] else runs[0]
        )
        write_report(analysis := Analysis(run))
        print(closing_text(analysis))
        return 0
    folder = new_run_folder(chosen["out"])
    changes = write_comparison(runs, folder)
    print(changes.to_string(index=False, float_format="{:.3f}".format, na_rep=""), end="\n\n")
    print(
        comparison_verdict(changes, runs[0].folder), f"Report: {folder / 'report.html'}", sep="\n"
    )
    return 0
