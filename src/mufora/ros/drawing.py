"""A scene as the messages that RViz shows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mufora.frames.transforms import BASE
from mufora.messages import cdr, markers, topics
from mufora.messages.clouds import write_cloud
from mufora.messages.images import write_image
from mufora.ros.node import Node
from mufora.view.overlay import PAPER, class_bgr, draw_cameras
from mufora.view.scene import Scene


class Drawing:
    """Draws only for topics that have a listener."""

    def __init__(self, node: Node) -> None:
        self._overlay = node.publisher(topics.OVERLAY, cdr.IMAGE)
        self._cloud = node.publisher(topics.FUSED_CLOUD, cdr.CLOUD)
        self._markers = node.publisher(topics.MARKERS, cdr.MARKERS)

    @property
    def watched(self) -> bool:
        return any(p.get_subscription_count() for p in (self._overlay, self._cloud, self._markers))

    def show(self, scene: Scene, stamp_ns: int, camera_frame_id: str) -> None:
        base = cdr.header(stamp_ns, BASE)
        if self._overlay.get_subscription_count() and (overlay := draw_cameras(scene)) is not None:
            self._overlay.publish(write_image(cdr.header(stamp_ns, camera_frame_id), overlay))
        if self._cloud.get_subscription_count():
            self._cloud.publish(write_cloud(base, scene.coloured_cloud()))
        if self._markers.get_subscription_count():
            self._markers.publish(markers.write_markers(base, list(_markers(base, scene))))


def _markers(header: Any, scene: Scene) -> Iterator[dict[str, Any]]:
    if (ring := scene.visibility_ring()).size:
        yield markers.marker(header, "visibility", 0, markers.LINE_STRIP, ring, PAPER)
    for number, (box, text) in enumerate(scene.boxes()):
        colour, lines = class_bgr(box.label), box.edges().reshape(3, -1)
        above = box.pose[:3, 3:] + np.array([[0], [0], [box.height_m / 2 + 0.5]])
        yield markers.marker(header, "boxes", number, markers.LINE_LIST, lines, colour)
        yield markers.marker(header, "names", number, markers.TEXT, above, colour, text)
