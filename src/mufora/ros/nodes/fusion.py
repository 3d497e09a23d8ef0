"""Gives detections their range, and draws the fused scene for whoever is listening."""

from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mufora.frames import Detections, Frame
from mufora.frames.arrays import transform
from mufora.frames.classes import TARGETS, common_name
from mufora.frames.frame import LEFT, LIDARS, RIGHT
from mufora.frames.solids import BOX_EDGES
from mufora.fuse.fusion import Fused, coloured_cloud, fuse
from mufora.messages import cdr, markers, topics
from mufora.messages.clouds import write_cloud
from mufora.messages.detections import write_detections_3d, write_ranges
from mufora.messages.images import write_image
from mufora.messages.results import ResultReader
from mufora.messages.ticket import Ticket, read_ticket
from mufora.playback.outlets import own_topics
from mufora.playback.profile import load_profile
from mufora.ros import graph
from mufora.ros.node import Callback, Node, run_node
from mufora.ros.results import Results
from mufora.ros.sensors import KEPT_MESSAGES, Sensors
from mufora.ros.status import hear_status
from mufora.view.overlay import PAPER, caption, class_bgr, draw_overlay
from mufora.view.ring import visibility_ring

_DRAWN = {
    topics.DETECTIONS_3D: cdr.DETECTIONS_3D,
    topics.OVERLAY: cdr.IMAGE,
    topics.FUSED_CLOUD: cdr.CLOUD,
    topics.MARKERS: cdr.MARKERS,
}


class Fusion(Node):
    NAME = graph.FUSION
    GRACE_S = 1.4

    def start(self) -> None:
        settings = self.settings
        self._tickets: deque[Ticket] = deque(maxlen=KEPT_MESSAGES)
        self._waiting: deque[bytes] = deque()
        self._viewers = list(self._open_viewers())
        self._replayed = self._connected = self._idle = False
        self._parts: list[str] | None = None
        self._ranges: Any = None
        topic = graph.results_topic(settings)
        self._results = Results(self, topic, self._connect) if topic else None
        if self._results is None:
            self._connect(None)
        self._out = {topic: self.advertise(topic, kind) for topic, kind in _DRAWN.items()}
        hear_status(self, self._on_status)

    def _on_status(self, event: str, facts: dict[str, Any]) -> None:
        if event == "start":
            self._parts = [p for p in (LEFT, RIGHT, *LIDARS) if own_topics()[p] in facts["topics"]]

    def run(self) -> None:
        self.wait(lambda: self._waiting or (self._connected and self._hears_the_replay()))
        # A replay takes this publisher as the sign that we will miss nothing.
        self._ranges = self.advertise(topics.RANGES, cdr.CLOUD, 100)
        self._work()
        super().run()

    def _hears_the_replay(self) -> bool:
        if self._parts is None or self._idle:
            return self._idle
        self._sensors.add(*self._parts)
        return all(map(self._sensors.connected, self._parts))

    def _connect(self, reader: ResultReader | None) -> Callback | None:
        shown = self._viewers or self.settings.viewer == "rviz"
        self._connected, self._idle = True, not (reader or shown)
        if self._idle:
            return None  # Nothing to range and nobody to show it to, so spare the traffic.
        self._sensors = Sensors(self, self._on_sensor)
        self._sensors.follow_calibration()
        self.listen(topics.CONDITIONS, cdr.DIAGNOSTICS, self._on_ticket)
        return self._on_result

    def _open_viewers(self) -> Iterator[Callable[[Frame, Fused], None]]:
        settings = self.settings
        if settings.video:
            from mufora.view.video import write_video

            yield self.resources.enter_context(
                write_video(Path(settings.video), settings.threshold)
            )
        if settings.viewer == "rerun":
            from mufora.view.rerun_view import show_in_rerun

            classes, file = (
                tuple(map(common_name, settings.classes)) or TARGETS,
                Path(f"{settings.out or 'mufora'}.rrd"),
            )
            yield self.resources.enter_context(
                show_in_rerun(settings.threshold, classes, file, graph.has_display())
            )

    def _on_ticket(self, raw: bytes) -> None:
        self._replayed = True
        self._tickets.append(read_ticket(raw))
        if self._results is None:  # Then each frame is shown as it is.
            self._waiting.append(
                cdr.dump(cdr.header(self._tickets[-1].stamp_ns, load_profile().left.frame))
            )
        self._work()

    def _on_sensor(self, part: str, stamp_ns: int) -> None:
        if part == LEFT and self._results is None and self._live():
            self._waiting.append(
                cdr.dump(
                    cdr.header(
                        stamp_ns, cdr.peek_frame_id(self._sensors.raw(part, stamp_ns) or b"")
                    )
                )
            )
        self._work()

    def _on_result(self, raw: bytes) -> None:
        self._waiting.append(raw)
        self._work()

    def _live(self) -> bool:
        return not self._replayed and not self.publishers_of(topics.CONDITIONS)

    def _work(self) -> None:
        while self._waiting and self._ranges:
            raw, stamp_ns = self._waiting[0], cdr.peek_stamp(self._waiting[0])
            ticket = next((t for t in reversed(self._tickets) if t.stamp_ns == stamp_ns), None)
            ticket = ticket or next((t for t in reversed(self._tickets) if t.owns(stamp_ns)), None)
            if self._live():
                frame: Frame | None = self._sensors.live_frame(
                    stamp_ns, self._sensors.nearest(stamp_ns)
                )
            else:
                early = (
                    self._sensors.awaits(ticket)
                    if ticket
                    else not self._tickets or stamp_ns >= self._tickets[-1].until_ns
                )
                if early and len(self._waiting) < (KEPT_MESSAGES // 2 if ticket else 2):
                    return
                frame = (
                    ticket.frame.with_parts(self._sensors.parts(dict(ticket.inputs)))
                    if ticket
                    else None
                )
            self._waiting.popleft()
            self._answer(raw, frame)

    def _answer(self, raw: bytes, frame: Frame | None) -> None:
        header = cdr.header(cdr.peek_stamp(raw), cdr.peek_frame_id(raw))
        found = self._results.read(raw, frame.calibration) if self._results and frame else None
        fused = Fused(Detections.of() if found is None else found, [])
        if frame is not None:
            if self.settings.fuse and self._results and not self._results.in_space:
                fused = fuse(frame, fused.detections, self.settings.threshold)
            for show in self._viewers:
                show(frame, fused)
            for topic, out in self._out.items():
                if out.get_subscription_count() and (
                    message := self._draw(topic, header, frame, fused)
                ):
                    out.publish(message)
        self._ranges.publish(write_ranges(header, fused.detections))

    def _draw(self, topic: str, header: Any, frame: Frame, fused: Fused) -> bytes | None:
        base = cdr.new(cdr.HEADER, header.stamp, topics.BASE_FRAME)
        if topic == topics.DETECTIONS_3D:
            return write_detections_3d(header, fused.detections, list(fused.boxes))
        if topic == topics.MARKERS:
            return markers.write_markers(base, list(_markers(base, frame, fused)))
        if topic == topics.OVERLAY and frame.left is not None:
            return write_image(
                header, draw_overlay(frame, fused.detections, self.settings.threshold)
            )
        return (
            write_cloud(base, coloured_cloud(frame))
            if topic == topics.FUSED_CLOUD and frame.calibration
            else None
        )


def _markers(header: Any, frame: Frame, fused: Fused) -> Iterator[dict[str, Any]]:
    if (ring := visibility_ring(frame.conditions)).size:
        yield markers.marker(header, "visibility", 0, markers.LINE_STRIP, ring, PAPER)
    for box in fused.boxes:
        assert frame.calibration
        corners = transform(frame.calibration.base_from_camera, box.corners())
        colour, text = (
            class_bgr(fused.detections.label[box.detection]),
            caption(fused.detections, box.detection),
        )
        above = corners[:, 4:].mean(axis=1, keepdims=True) + np.array([[0], [0], [0.5]])
        yield markers.marker(
            header,
            "boxes",
            box.detection,
            markers.LINE_LIST,
            corners[:, np.ravel(BOX_EDGES)],
            colour,
        )
        yield markers.marker(header, "names", box.detection, markers.TEXT, above, colour, text)


def main() -> None:
    run_node(Fusion)


if __name__ == "__main__":
    main()
