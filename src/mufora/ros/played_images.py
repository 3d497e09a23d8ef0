"""The scored cameras' images of a bag of ours that another tool plays."""

from collections import deque
from collections.abc import Callable

from mufora.messages import cdr, topics
from mufora.messages.frame_info import read_frame_info
from mufora.playback.profile import load_profile
from mufora.ros.node import Node
from mufora.ros.sensors import Sensors

_KEPT = 100


class PlayedImages:
    """Only a frame's info says which images count, and it may come before or after them."""

    def __init__(self, node: Node, on_image: Callable[[str, str, str, bytes], None]) -> None:
        """`on_image` gets the topic, a frame id if the image's own does not do, its type and it."""
        self._on_image = on_image
        self._wanted: deque[tuple[str, int, str]] = deque(maxlen=_KEPT)
        self._sensors = Sensors(node, lambda *_: self._pass_on())
        node.subscribe(topics.CONDITIONS, cdr.DIAGNOSTICS, self._on_info, _KEPT)
        node.polls.append(lambda: self._sensors.add_all(cdr.IMAGES))

    def _on_info(self, raw: bytes) -> None:
        info = read_frame_info(raw)
        if info.format == 1 and "left" in info.inputs:
            self._wanted.append((load_profile().left.topic, info.inputs["left"].stamp_ns, ""))
        frame_ids = [own for name in info.cameras for own in info.frame_ids[name]]
        for name in (name for name in info.frame.scored if name in info.inputs):
            is_shared = frame_ids.count(info.frame_ids[name][0]) > 1
            self._wanted.append((*info.inputs[name], name if is_shared else ""))
        self._pass_on()

    def _pass_on(self) -> None:
        for topic, stamp_ns, frame_id in list(self._wanted):
            if raw := self._sensors.raw(topic, stamp_ns):
                self._wanted.remove((topic, stamp_ns, frame_id))
                self._on_image(topic, frame_id, self._sensors.types[topic], raw)
