"""Publishes detections for every image, also when it sees nothing."""

from functools import partial

from mufora.detect.detector import Detector
from mufora.detect.tiling import detect_tiled
from mufora.errors import InputError
from mufora.frames import Detections
from mufora.frames.frame import LEFT
from mufora.messages import cdr, topics
from mufora.messages.detections import write_detections
from mufora.messages.images import read_image
from mufora.playback.outlets import own_topics
from mufora.ros import graph
from mufora.ros.node import Callback, Node, run_node
from mufora.ros.status import Status


class DetectorNode(Node):
    NAME = graph.DETECTOR

    def start(self) -> None:
        settings = self.settings
        if len(settings.models) != 1:
            raise InputError("the detector node runs one model; set its `model` parameter")
        self._topic = self.declare(
            "image_topic", own_topics()[LEFT], "an Image or CompressedImage topic"
        )
        self._detect = Detector(
            settings.models[0], settings.device, settings.precision, settings.min_score
        )
        self._status, self._described = Status(self), dict[str, str]()
        # Behind a live camera, only the newest image is worth the time.
        self.follow(
            self._topic,
            self._connect,
            depth=100 if settings.max_lag and not settings.realtime else 1,
        )

    def _connect(self, kind: str) -> Callback:
        if kind not in (cdr.IMAGE, cdr.COMPRESSED_IMAGE):
            raise InputError(f"{self._topic}: carries {kind}; give an image topic")
        # Only now, since a replay takes this publisher as the sign that we are ready.
        self._out = self.advertise(topics.DETECTIONS, cdr.DETECTIONS_2D, 100)
        return partial(self._on_image, kind)

    def _on_image(self, kind: str, raw: bytes) -> None:
        try:
            image, tile = read_image(cdr.load(raw, kind)), self.settings.tile
            found = detect_tiled(self._detect, image, tile[0]) if tile else self._detect([image])[0]
        except InputError as error:
            self.get_logger().warning(f"{self._topic}: {error}", throttle_duration_sec=5)
            found = Detections.of()
        if self._described != (described := self._detect.describe()):
            self._described = described
            self._status.tell("detector", **described)
        self._out.publish(
            write_detections(cdr.header(cdr.peek_stamp(raw), cdr.peek_frame_id(raw)), found)
        )


def main() -> None:
    run_node(DetectorNode)


if __name__ == "__main__":
    main()
