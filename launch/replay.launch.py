"""`ros2 launch mufora replay.launch.py`: the graph of `mufora replay`, with the same options."""

import sys
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_prefix
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from launch import LaunchContext, LaunchDescription

if not find_spec("mufora"):  # It alone: on PYTHONPATH, its NumPy would break ROS's own nodes.
    _file = next(Path(get_package_prefix("mufora")).glob("lib/*/*-packages/mufora/__init__.py"))
    _spec = spec_from_file_location("mufora", _file)
    sys.modules["mufora"] = module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["mufora"])

from mufora.options import NOT_FOR_NODES, Options, as_text
from mufora.ros.graph import Graph, Progression, executable

_OPTIONS = [o for group, o in Options.options() if group not in NOT_FOR_NODES]
_DEFAULTS = {option.name: as_text(option.default) for option in _OPTIONS} | {"viewer": "auto"}


def _start(context: LaunchContext) -> list[Node]:
    values = context.launch_configurations
    given = {o.name: values[o.name] for o in _OPTIONS if values[o.name] != _DEFAULTS[o.name]}
    graph = Graph(Options.load(values["config"], {"viewer": "auto"}, **given))
    progression = Progression(graph)

    def on_exit(name: str, event: Any, context: LaunchContext) -> Shutdown | None:
        code = None if context.is_shutdown else progression.ended(name, event.returncode)
        if code:  # Only an exception gives `ros2 launch` an exit code.
            raise RuntimeError(f"{name} ended the run with exit code {event.returncode}")
        return Shutdown(reason="the run has ended") if code == 0 else None

    prefix = get_package_prefix("mufora")
    return [
        Node(
            executable=executable(prefix, node.name),
            exec_name=node.name,
            arguments=list(node.arguments),
            additional_env=graph.environment,
            output="screen",
            output_format="{line}",
            on_exit=lambda event, context, name=node.name: on_exit(name, event, context),
        )
        for node in graph.nodes
    ]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(
            o.name, default_value=_DEFAULTS[o.name], description=o.metadata["help"]
        )
        for o in _OPTIONS
    ]
    config = DeclareLaunchArgument("config", default_value="", description="options from a file")
    return LaunchDescription([*arguments, config, OpaqueFunction(function=_start)])
