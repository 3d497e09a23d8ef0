"""Rebuild a run's report, or compare several runs."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mufora.cli.options import add_options, given, options_from
from mufora.errors import InputError
from mufora.files import new_run_folder

if TYPE_CHECKING:
    from mufora.evaluate.run import Run

USAGE = "RUN [RUN ...]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="run folders; the first is the reference"
    )
    add_options(parser, "threshold", "classes", "braking", "reaction", "keep", "out")


def run(arguments: argparse.Namespace) -> int:
    import pyarrow

    from mufora.evaluate.run import read_run
    from mufora.report.analysis import Analysis
    from mufora.report.build import comparison_verdict, write_comparison, write_report
    from mufora.report.sentences import closing_text

    pyarrow.set_memory_pool(pyarrow.system_memory_pool())  # Its own keeps what NumPy could reuse.
    chosen = options_from(arguments).as_parameters()
    changed = {name: chosen[name] for name in given(arguments) if name != "out"}
    runs = [read_run(folder) for folder in arguments.runs]
    if any(run.info["command"] == "limit" for run in runs):
        return _of_search(runs, changed, chosen["out"])
    if "keep" in changed:
        raise InputError("--keep: is for a run of `mufora limit`; drop it")
    runs = [run.judged_with(**changed) for run in runs]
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


def _of_search(runs: list["Run"], changed: dict[str, Any], out: str) -> int:
    from mufora.report.answer import Answer
    from mufora.report.limit_page import write_limit_report
    from mufora.report.limit_sentences import closing_text

    if len(runs) > 1:
        raise InputError("searches try different levels; compare with `mufora limit --baseline`")
    if others := sorted(changed.keys() - {"keep"}):
        raise InputError(f"--{others[0]}: the search was made without it; run `mufora limit` anew")
    (run,) = runs
    if not run.finished:
        raise InputError(f"{run.folder}: the search did not finish; the same command resumes it")
    if changed or out:
        run = replace(run, info=run.info | {"settings": run.info["settings"] | changed})
        run = run.saved_as(new_run_folder(out))
    write_limit_report(answer := Answer(run))
    print(closing_text(answer))
    return 0
