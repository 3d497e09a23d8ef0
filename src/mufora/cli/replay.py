"""Play a source through the ROS 2 graph: replay, detector, fusion and metrics."""

import argparse
from contextlib import closing

from mufora import options
from mufora.cli.options import add_options, options_from

USAGE = "[SOURCE]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(
        parser,
        options.SourceOptions,
        options.WeatherOptions,
        options.RemedyOptions,
        options.DetectorOptions,
        options.ScoringOptions,
        options.OutputOptions,
        options.PlayerOptions,
        options.StackOptions,
    )


def run(arguments: argparse.Namespace) -> int:
    from mufora.ros.graph import Graph
    from mufora.ros.supervisor import run_graph

    with closing(Graph(options_from(arguments))) as graph:
        return run_graph(graph)
