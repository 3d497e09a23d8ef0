"""Dehazes live images and filters live clouds."""

from functools import partial

from mufora.frames import Conditions
from mufora.messages import cdr, topics
from mufora.messages.weather import read_reading
from mufora.options import ReadingOptions
from mufora.ros.node import run_node
from mufora.ros.relay import Relay


class Restore(Relay):
    NAME = "mufora_restore"
    PARAMETERS = ("dehaze", "lidar_filter")

    def start(self) -> None:
        topic = (
            self.options(ReadingOptions, "visibility_topic").visibility_topic or topics.VISIBILITY
        )
        super().start()
        self.follow(topic, lambda kind: partial(self._on_visibility, kind))

    def _on_visibility(self, kind: str, raw: bytes) -> None:
        visibility_m = read_reading(cdr.load(raw, kind))[1]
        self.conditions = Conditions(visibility_m=visibility_m, visibility_smoothed_m=visibility_m)


def main() -> None:
    run_node(Restore)


if __name__ == "__main__":
    main()
