"""Score a source without ROS, as fast as possible. The same command resumes a cut-off run."""

import argparse

from mufora import options
from mufora.cli.options import add_options, options_from
from mufora.errors import finish

USAGE = "[SOURCE]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(
        parser,
        options.SourceOptions,
        options.WeatherOptions,
        options.RemedyOptions,
        options.DetectorOptions,
        options.ScoringOptions,
        "out",
        "video",
        options.PaperOptions,
        options.ClusterOptions,
        "baseline",
        "tolerance",
    )


def run(arguments: argparse.Namespace) -> int:
    from mufora.batch.runner import run_benchmark

    analysis = run_benchmark(options_from(arguments))
    from mufora.report.sentences import closing_text

    return finish(closing_text(analysis), 0 if analysis.run.holds_baseline else 1)
