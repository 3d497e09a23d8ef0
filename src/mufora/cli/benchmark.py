"""Score a source without ROS, as fast as possible. The same command resumes a cut-off run."""

import argparse

from mufora import settings
from mufora.cli.options import add_settings, settings_from

USAGE = "[SOURCE]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(
        parser,
        settings.SOURCE,
        settings.WEATHER,
        settings.DETECTOR,
        settings.RESULTS,
        settings.BENCHMARK,
    )


def run(arguments: argparse.Namespace) -> int:
    from mufora.batch.runner import run_benchmark

    analysis = run_benchmark(settings_from(arguments))
    from mufora.report.words import closing_text

    print(closing_text(analysis))
    return 0
