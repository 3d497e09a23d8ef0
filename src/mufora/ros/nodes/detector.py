"""Publishes detections for every image of every camera, also when it sees nothing."""

from functools import partial
from typing import Any

from mufora import values
from mufora.detect.detector import model_name, open_detector
from mufora.detect.tiling import detect_tiled
from mufora.errors import InputError, SetupError
from mufora.frames import Detections
from mufora.frames.classes import ClassNames
from mufora.messages import cdr, topics
from mufora.messages.detections import write_detections
from mufora.messages.images import require_readable
from mufora.options import DetectorOptions, Options
from mufora.pipeline.reportable import Wanted, require_emitted
from mufora.playback.profile import load_profile
from mufora.ros import graph
from mufora.ros.live_images import LiveImages
from mufora.ros.node import Callback, Node, run_node
from mufora.ros.played_images import PlayedImages
from mufora.ros.status import Status, hear_status

_PARAMETERS = (*DetectorOptions.names(), "classes", "class_names", "threshold")
_LOOKS_FOR_A_PLAYER = 6
"""Discovery may show its camera before its frame infos."""


class DetectorNode(Node):
    NAME = graph.DETECTOR

    def start(self) -> None:
        chosen = self._chosen = self.options(Options, *_PARAMETERS)
        options = self._options = chosen.detector
        if len(options.models) != 1:
            raise InputError("the detector node runs one model; set its `model` parameter")
        meaning = "image topics; by default a replay's cameras, or the dataset's left one"
        given = values.several(values.topic)(self.parameter("image_topic", "", meaning))
        names = ClassNames(chosen.source.truth.class_names)
        self._detect = open_detector(options.models[0], options, names)
        self._require(Wanted(names.renamed(chosen.scoring.classes)))
        self._status, self._described = Status(self), dict[str, Any]()
        self._describe()
        self._waiting: set[str] | None = None
        self._images, self._publisher, self._looks = LiveImages(self), None, 0
        if given:
            self._follow(dict.fromkeys(given, ""), depth=1)
        else:
            hear_status(self, self._on_status)
            self.polls.append(self._look_for_a_camera)

    def _describe(self) -> None:
        if self._described != (facts := self._detect.describe()):
            self._described = facts
            self._status.tell("detector", name=model_name(self._options.models[0]), facts=facts)

    def _require(self, wanted: Wanted) -> None:
        model = {model_name(self._options.models[0]): self._detect.describe()}
        require_emitted(model, wanted, self._chosen)

    def _on_status(self, event: str, facts: dict[str, Any]) -> None:
        if event == "start" and self._waiting is None:
            self._require(Wanted(**facts["wanted"]))
            # In real time, as behind a live camera, only the newest image is worth the time.
            self._follow(facts["images"], depth=1 if facts["options"]["realtime"] else 100)

    def _look_for_a_camera(self) -> None:
        def is_played(topic: str) -> bool:
            nodes = {publisher.node_name for publisher in self.publishers_of(topic)}
            return bool(nodes - {graph.REPLAY, graph.UNKNOWN_NODE})

        left = load_profile().left.topic
        if self._waiting is not None:
            return
        if is_played(topics.CONDITIONS):
            self._waiting = set()
            PlayedImages(self, self._on_image)
            self._advertise()
        elif is_played(left):
            self._looks += 1
            if self._looks > _LOOKS_FOR_A_PLAYER:
                self._follow({left: ""}, depth=1)

    def _follow(self, frame_ids: dict[str, str], depth: int) -> None:
        """`frame_ids` has for each topic the frame to answer under, if not its images' own."""
        self._waiting = set(frame_ids)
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
            image = self._images.read(topic, _readable(topic, cdr.load(raw, type_name)))
        except InputError as error:
            self.ros.get_logger().warning(f"{topic}: {error}", throttle_duration_sec=5)
            found = Detections.of()
        else:
            tile = self._options.tile
            found = detect_tiled(self._detect, image, tile[0]) if tile else self._detect([image])[0]
        self._describe()
        header = cdr.header(cdr.peek_stamp(raw), frame_id or cdr.peek_frame_id(raw))
        self._advertise().publish(write_detections(header, found))


def _readable(topic: str, message: Any) -> Any:
    """Empty answers to a whole topic would look like an empty road."""
    try:
        require_readable(message)
    except InputError as error:
        raise SetupError(f"{topic}: carries {error}") from None
    return message


def main() -> None:
    run_node(DetectorNode)


if __name__ == "__main__":
    main()
