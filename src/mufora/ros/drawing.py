"""A scene as the messages that RViz shows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mufora.frames import Array
from mufora.frames.transforms import BASE
from mufora.messages import cdr, markers, topics
from mufora.messages.clouds import write_cloud
from mufora.messages.images import write_image
from mufora.messages.transforms import write_transforms
from mufora.ros.node import Node
from mufora.view.gauge import WIDTH, Gauge
from mufora.view.overlay import MISSED, PAPER, Colour, class_bgr, draw_cameras
from mufora.view.scene import Scene

_CROSS = np.array([[-1, 1, -1, 1, 0, 0], [-1, 1, 1, -1, 0, 0], [0, 0, 0, 0, 0, 2]])
Label = tuple[Array, str, Colour]


class Drawing:
    """Draws only for topics that have a listener."""

    def __init__(self, node: Node) -> None:
        self._overlay = node.publisher(topics.OVERLAY, cdr.IMAGE)
        self._panel = node.publisher(topics.GAUGE, cdr.IMAGE)
        self._cloud = node.publisher(topics.FUSED_CLOUD, cdr.CLOUD)
        self._markers = node.publisher(topics.MARKERS, cdr.MARKERS)
        self._own_tf = node.publisher(topics.VIEW_TF, cdr.TRANSFORMS, 1, latched=True)
        self._own_tf.publish(write_transforms(0, [(BASE, "mufora_view", np.eye(4))]))
        self._gauge, self._stamp_ns = Gauge(), 0

    @property
    def shows_images(self) -> bool:
        return any(p.get_subscription_count() for p in (self._overlay, self._cloud))

    @property
    def watched(self) -> bool:
        others = (self._panel, self._markers)
        return self.shows_images or any(p.get_subscription_count() for p in others)

    def show(self, scene: Scene, stamp_ns: int, camera_frame_id: str) -> None:
        base, self._stamp_ns = cdr.header(stamp_ns, BASE), stamp_ns
        overlay = draw_cameras(scene, WIDTH) if self._overlay.get_subscription_count() else None
        if overlay is not None:
            self._overlay.publish(write_image(cdr.header(stamp_ns, camera_frame_id), overlay))
        if self._cloud.get_subscription_count():
            self._cloud.publish(write_cloud(base, scene.coloured_cloud()))
        if self._markers.get_subscription_count():
            self._markers.publish(markers.write_markers(base, list(_markers(base, scene))))
        if self._panel.get_subscription_count():
            self._gauge.add(scene)
            self.show_state(self._gauge.state)

    def show_state(self, state: str) -> None:
        self._gauge.state = state
        if self._panel.get_subscription_count():
            self._panel.publish(write_image(cdr.header(self._stamp_ns, BASE), self._gauge.draw()))


def _markers(header: Any, scene: Scene) -> Iterator[dict[str, Any]]:
    size_m, labels = 1.3 if scene.all_round else 0.42, list[Label]()
    if (ring := scene.visibility_ring()).size:
        yield markers.lines(header, "visibility", 0, ring, PAPER, size_m / 10, joined=True)
        labels.append((ring[:, 3], "visibility", PAPER))
    for number, (box, found) in enumerate(scene.boxes()):
        colour, edges = class_bgr(box.label), box.edges().reshape(3, -1)
        yield markers.lines(header, "boxes", number, edges, colour, size_m / 9)
        top = box.pose[:3, 3] + (0, 0, box.height_m / 2)
        labels.append((top, _text(box.label, found.range_m[0]), colour))
    for number, (place, range_m) in enumerate(scene.missed_places()):
        cross = place[:, None] + _CROSS * size_m
        yield markers.lines(header, "missed", number, cross, MISSED, size_m / 5)
        labels.append((cross[:, -1], _text("missed", range_m), MISSED))
    for number, (start, (place, text, colour)) in enumerate(apart(labels, size_m)):
        leader = np.column_stack([start, place - (0, 0, 1.2 * size_m)])
        yield markers.lines(header, "leaders", number, leader, colour, size_m / 25)
        yield markers.text(header, "names", number, place, text, colour, size_m)


def _text(name: str, range_m: float) -> str:
    """RViz gives a space next to no width."""
    return f"{'-'.join(name.split())}\n{range_m:.0f}m"


def apart(labels: list[Label], size_m: float) -> Iterator[tuple[Array, Label]]:
    """Lift each label above its object, and above those that it would cover, seen from behind."""
    taken: list[tuple[float, float, float]] = []
    for place, text, colour in sorted(labels, key=lambda label: label[0][0]):
        x, y, z = place.tolist()
        half_m, z = 0.3 * size_m * max(map(len, text.split())), z + 2.2 * size_m
        rise = 0.5 * x  # The view looks down, so what is farther ahead is higher in it.
        while any(
            abs(y - other_y) < half_m + other_half_m and abs(z + rise - other_up) < 2.4 * size_m
            for other_y, other_up, other_half_m in taken
        ):
            z += size_m / 2
        taken.append((y, z + rise, half_m))
        yield place, (np.array([x, y, z]), text, colour)
