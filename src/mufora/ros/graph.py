"""The node graph, as data. `mufora replay` and the launch file both start it from here."""

import errno
import os
import shutil
import signal
import socket
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from mufora.errors import InputError
from mufora.files import BEFORE_ROWS, new_run_folder, read_json, require_new
from mufora.messages import topics
from mufora.options import Options
from mufora.ros.dds import dds_environment, free_shared_memory

REPLAY, DETECTOR, FUSION, METRICS, RVIZ = (
    f"mufora_{n}" for n in ("replay", "detector", "fusion", "metrics", "rviz")
)
UNKNOWN_NODE = "_NODE_NAME_UNKNOWN_"
"""The graph's name for an endpoint's node until that is discovered too."""
INTERRUPTED = 130
PARENT_VARIABLE = "MUFORA_PARENT_PID"


@dataclass(frozen=True)
class NodeSpec:
    name: str
    """Also the name of its executable."""
    arguments: tuple[str, ...]

    @property
    def module(self) -> str:
        return f"mufora.ros.nodes.{self.name.removeprefix('mufora_')}"


def has_display() -> bool:
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def require_rviz() -> None:
    if not shutil.which("rviz2"):
        raise InputError("RViz: rviz2 is not on the PATH; source ROS, or use --viewer rerun")
    if not has_display():
        raise InputError("RViz: there is no display; set DISPLAY, or use --video or --viewer rerun")


def scorable(options: Options) -> list[str]:
    """The topics that may hold results to score: our detector's, or else the stack's."""
    return [topics.DETECTIONS] if options.detector.models else list(options.stack.wait_for)


def has_fusion(options: Options) -> bool:
    shown = options.output.viewer in ("rviz", "rerun") or options.output.video
    return bool(shown or (options.scoring.fuse and scorable(options)))


def awaited(options: Options) -> list[str]:
    """The topics that must answer a frame, the scored one first."""
    return list(dict.fromkeys([*scorable(options), *options.stack.wait_for]))


class _Quoting(yaml.SafeDumper):
    """Unquoted, ROS would read a name such as `y` or `1e3` as a flag or a number."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, '"' if tag.endswith(":str") else style)


class Graph:
    """Holds this ROS domain and the nodes' parameter file for as long as it lives."""

    def __init__(self, options: Options, **parameters: Any) -> None:
        """`parameters` are for the nodes, beside the options."""
        if len(options.detector.models) > 1 or len(options.detector.tile) > 1:
            raise InputError(
                "replay runs one --model and one --tile; `mufora benchmark` sweeps them"
            )
        viewer = options.output.viewer
        if viewer == "auto":
            viewer = "rviz" if has_display() and shutil.which("rviz2") else "none"
        if viewer == "rviz":
            require_rviz()
        if options.output.layout and not Path(options.output.layout).is_file():
            raise InputError(f"--layout {options.output.layout}: no such file; check the path")
        self.folder = new_run_folder(options.output.out)
        require_new(self.folder, but=BEFORE_ROWS)
        for path in filter(None, (options.output.record, options.output.video)):
            require_new(Path(path))
        self.options = options = options.changed(out=str(self.folder), viewer=viewer)
        self._claim = _claim_domain()
        free_shared_memory()
        self._parameters = tempfile.NamedTemporaryFile("w", suffix=".yaml", encoding="utf-8")  # noqa: SIM115
        parameters |= options.as_parameters() | {"replayed": True}
        content = {"/**": {"ros__parameters": parameters}}
        yaml.dump(content, self._parameters, _Quoting, allow_unicode=True)
        self._parameters.flush()
        self.environment = dds_environment(os.environ, options.stack.network)
        self.environment[PARENT_VARIABLE] = str(os.getpid())

    @property
    def nodes(self) -> list[NodeSpec]:
        options = self.options
        remaps = [word for rule in options.player.remap for word in ("-r", rule)]
        names = [REPLAY, METRICS]
        if has_fusion(options):
            names.insert(1, FUSION)
        if options.detector.models:
            names.insert(1, DETECTOR)
        if options.output.viewer == "rviz":
            names.append(RVIZ)
        arguments = "--ros-args", "--params-file", self._parameters.name, *remaps
        return [NodeSpec(name, arguments) for name in names]

    def close(self) -> None:
        self._parameters.close()
        self._claim.close()


class Progression:
    """A run is over when a node fails, when RViz is closed, or without it when the rows are in."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def ended(self, name: str, code: int) -> int | None:
        """Return the run's exit code, or None if it goes on."""
        folder = self._graph.folder
        if code in (1, 2) and name != RVIZ:
            return code  # It has said why.
        if code:
            number = abs(code) % 128 if code < 0 or code in (129, 143) else 0
            cause = (
                f"was ended by {signal.Signals(number).name}"
                if number
                else f"exited with code {code}"
            )
            print(f"mufora: {name} {cause}; finished frames are kept in {folder}", file=sys.stderr)
            return 1
        if name == RVIZ:
            return 0
        if not (
            (folder / "run.json").exists() and read_json(folder / "run.json")["state"] == "complete"
        ):
            return INTERRUPTED
        return 0 if name == METRICS and self._graph.options.output.viewer != "rviz" else None


def executable(prefix: str, name: str) -> str:
    """colcon puts scripts in lib/mufora, and pip in bin."""
    found = shutil.which(name, path=os.pathsep.join([f"{prefix}/lib/mufora", f"{prefix}/bin"]))
    if not found:
        raise InputError(f"{prefix}: has no {name}; install mufora again")
    return found


def _claim_domain() -> socket.socket:
    """Two runs in one domain would score each other's results. The claim ends with the process."""
    domain = os.environ.get("ROS_DOMAIN_ID") or "0"
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0mufora-domain-{domain.lstrip('0')}")
    except OSError as error:
        claim.close()
        if error.errno != errno.EADDRINUSE:
            raise
        raise InputError(
            f"ROS domain {domain}: another replay is running in it; set another ROS_DOMAIN_ID"
        ) from None
    return claim
