"""Play a source through the ROS 2 graph: replay, detector, fusion and metrics."""

import argparse
from contextlib import closing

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
        settings.PLAYER,
        settings.STACK,
    )


def run(arguments: argparse.Namespace) -> int:
    from mufora.ros.graph import Graph
    from mufora.ros.supervisor import run_graph

    with closing(Graph(settings_from(arguments))) as graph:
        return run_graph(graph)
