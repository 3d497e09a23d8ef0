"""Find the fog, rain or snow in which each object is lost. The same command resumes."""

import argparse

from mufora import options
from mufora.cli.options import add_options, options_from
from mufora.errors import finish

USAGE = "[SOURCE]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(
        parser,
        options.SourceOptions,
        *("lens_drops", "sensor_model", "patchiness", "seed", "depth_model"),
        options.RemedyOptions,
        options.DetectorOptions,
        *("threshold", "classes", options.ScopeOptions, "out"),
        *("topics", "remap", "sync", "profile"),
        *(name for name in options.StackOptions.names() if name != "realtime"),
        options.ClusterOptions,
        options.LimitOptions,
        options.ReferenceOptions,
    )


def run(arguments: argparse.Namespace) -> int:
    from mufora.report.limit_sentences import closing_text
    from mufora.search.run import run_limit

    chosen = options_from(arguments)
    if (chosen.stack.stack or chosen.stack.wait_for) and "model" not in arguments:
        chosen = chosen.changed(model=("none",))
    answer = run_limit(chosen)
    return finish(closing_text(answer), 0 if answer.holds else 1)
