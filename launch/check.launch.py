"""`ros2 launch mufora check.launch.py scenario:=FILE`: `mufora check`, for launch-based CI."""

from typing import Any

from ament_index_python.packages import get_package_prefix
from launch.actions import DeclareLaunchArgument, ExecuteProcess
from launch.substitutions import LaunchConfiguration

from launch import LaunchContext, LaunchDescription
from mufora.ros.graph import executable


def _on_exit(event: Any, context: LaunchContext) -> None:
    if event.returncode:  # Only an exception gives `ros2 launch` an exit code.
        raise RuntimeError(f"the check did not pass (exit code {event.returncode})")


def generate_launch_description() -> LaunchDescription:
    program = executable(get_package_prefix("mufora"), "mufora")
    command = [
        program,
        "check",
        ["--out=", LaunchConfiguration("out")],
        "--",
        LaunchConfiguration("scenario"),
    ]
    return LaunchDescription(
        [
            DeclareLaunchArgument("scenario", description="the scenario's YAML file"),
            DeclareLaunchArgument("out", default_value="", description="the run folder"),
            ExecuteProcess(cmd=command, output="screen", output_format="{line}", on_exit=_on_exit),
        ]
    )
