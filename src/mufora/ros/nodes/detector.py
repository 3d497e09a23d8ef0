"""Publishes detections for every image of every camera, also when it sees nothing."""

from functools import partial
from typing import Any

from mufora import values
from mufora.detect.detector import Detector
from mufora.detect.tiling import detect_tiled
from mufora.errors import InputError
from mufora.frames import Detections
from mufora.messages import cdr, topics
from mufora.messages.detections import write_detections
from mufora.messages.images import read_image
from mufora.options import DetectorOptions
from mufora.playback.profile import load_profile
from mufora.ros import graph
from mufora.ros.node import Callback, Node, run_node
from mufora.ros.status import Status, hear_status


class DetectorNode(Node):
    NAME = graph.DETECTOR

    def start(self) -> None:
        options = self._options = self.options(DetectorOptions)
        if len(options.models) != 1:
            raise InputError("the detector node runs one model; set its `model` parameter")
        meaning = "image topics; by default a replay's cameras, or the dataset's left one"
        given = values.several(values.topic)(self.parameter("image_topic", "", meaning))
        self._detect = Detector(
            options.models[0], options.device, options.precision, options.min_score
        )
        self._status, self._described = Status(self), dict[str, str]()
        self._waiting: set[str] | None = None
        if given:
            self._follow(dict.fromkeys(given, ""), depth=1)
        else:
            hear_status(self, self._on_status)
            self.polls.append(self._look_for_a_camera)

    def _on_status(self, event: str, facts: dict[str, Any]) -> None:
        if event == "start" and self._waiting is None:
            # In real time, as behind a live camera, only the newest image is worth the time.
            self._follow(facts["images"], depth=1 if facts["options"]["realtime"] else 100)

    def _look_for_a_camera(self) -> None:
        topic = load_profile().left.topic
        nodes = {publisher.node_name for publisher in self.publishers_of(topic)}
        if self._waiting is None and nodes - {graph.REPLAY, graph.UNKNOWN_NODE}:
            self._follow({topic: ""}, depth=1)

    def _follow(self, frame_ids: dict[str, str], depth: int) -> None:
        """`frame_ids` has for each topic the frame to answer under, if not its images' own."""
        self._waiting, self._publisher = set(frame_ids), None
        for topic, frame_id in frame_ids.items():
            self.follow(topic, partial(self._connect, topic, frame_id), depth)

    def _connect(self, topic: str, frame_id: str, type_name: str) -> Callback:
        if type_name not in cdr.IMAGES:
            raise InputError(f"{topic}: carries {type_name}; give an image topic")
        assert self._waiting is not None
        self._waiting.discard(topic)
        if not self._waiting:  # A replay takes this publisher as the sign that we are ready.
            self._advertise()
        return partial(self._on_image, topic, frame_id, type_name)

    def _advertise(self) -> Any:
        if self._publisher is None:
            self._publisher = self.publisher(topics.DETECTIONS, cdr.DETECTIONS_2D, 100)
        return self._publisher

    def _on_image(self, topic: str, frame_id: str, type_name: str, raw: bytes) -> None:
        try:
            image, tile = read_image(cdr.load(raw, type_name)), self._options.tile
            found = detect_tiled(self._detect, image, tile[0]) if tile else self._detect([image])[0]
        except InputError as error:
            self.ros.get_logger().warning(f"{topic}: {error}", throttle_duration_sec=5)
            found = Detections.of()
        if self._described != (described := self._detect.describe()):
            self._described = described
            self._status.tell("detector", **described)
        header = cdr.header(cdr.peek_stamp(raw), frame_id or cdr.peek_frame_id(raw))
        self._advertise().publish(write_detections(header, found))


def main() -> None:
    run_node(DetectorNode)


if __name__ == "__main__":
    main()
