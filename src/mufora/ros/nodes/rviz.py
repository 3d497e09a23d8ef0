"""Learns what there is to show, writes a layout for it, and then becomes RViz."""

import os
import signal
from pathlib import Path
from typing import Any, ClassVar

from mufora.cache import cache_folder
from mufora.files import LAYOUT, atomic
from mufora.messages import cdr, topics
from mufora.messages.sensor_kinds import is_camera, is_lidar
from mufora.options import Options
from mufora.ros import graph
from mufora.ros.node import Node, run_node
from mufora.ros.status import hear_status
from mufora.view.layout import Setup, layout_for

_DISCOVERY_S = 2.0


class Rviz(Node):
    NAME = graph.RVIZ
    command: ClassVar[list[str]] = []

    def start(self) -> None:
        graph.require_rviz()
        self._options = self.options(Options, "out", "layout", "remap")
        self._replayed = self.parameter("replayed", False, "whether a replay node sends the frames")
        self._setup: Setup | None = None
        hear_status(self, self._on_status)

    def _on_status(self, event: str, facts: dict[str, Any]) -> None:
        if event == "start" and facts["setup"]:
            self._setup = Setup(**facts["setup"])

    def run(self) -> None:
        self.wait(lambda: self._setup, float("inf") if self._replayed else _DISCOVERY_S)
        setup, output = self._setup or self._from_topics(), self._options.output
        folder = Path(output.out) if self._replayed else cache_folder("rviz")
        path = Path(output.layout or folder / LAYOUT)
        if not (output.layout or (self._replayed and path.exists())):
            with atomic(path) as partial:
                partial.write_text(layout_for(setup))
        rules = list(self._options.player.remap)
        if not setup.is_placed:  # RViz shows an error for a fixed frame that tf does not know.
            rules.append(f"{topics.TF_STATIC}:={topics.VIEW_TF}")
        has_clock = self._replayed or bool(self.publishers_of(topics.CLOCK))
        self.command.extend(["rviz2", "-d", str(path), "--ros-args"])
        self.command.extend(["-p", f"use_sim_time:={str(has_clock).lower()}"])
        self.command.extend(word for rule in rules for word in ("-r", rule))

    def _from_topics(self) -> Setup:
        """Behind live drivers or `ros2 bag play`."""
        kinds = {topic: types[0] for topic, types in self.ros.get_topic_names_and_types()}
        own = sorted(t for t in kinds if not t.startswith("/mufora/") and self.publishers_of(t))
        images = [topic for topic in own if kinds[topic] == cdr.IMAGE and is_camera(topic)]
        clouds = tuple(topic for topic in own if kinds[topic] == cdr.CLOUD and is_lidar(topic))
        if self.publishers_of(topics.OVERLAY) or not (images or clouds):
            has_cameras = any(kinds[topic] in cdr.IMAGES for topic in own) or not clouds
            return Setup(has_cameras, has_lidars=bool(clouds) or not images)
        return Setup(
            bool(images), bool(clouds), raw_image=next(iter(images), ""), raw_clouds=clouds
        )


def main() -> None:
    try:
        run_node(Rviz)
    except SystemExit as ending:
        if ending.code or not Rviz.command:
            raise
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execvp(Rviz.command[0], Rviz.command)


if __name__ == "__main__":
    main()
