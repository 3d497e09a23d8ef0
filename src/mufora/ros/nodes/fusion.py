"""Gives detections their range, and draws the fused scene for whoever is listening."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mufora.errors import InputError
from mufora.frames import Frame
from mufora.frames.classes import TARGETS, ClassNames, common_name
from mufora.frames.solids import Solid
from mufora.fuse.fusion import Fused, fuse
from mufora.messages import cdr, topics
from mufora.messages.detections import write_detections_3d, write_ranges
from mufora.messages.frame_info import FrameInfo, read_frame_info
from mufora.messages.images import read_image
from mufora.options import Options
from mufora.playback.results import Placing, Result, camera_of
from mufora.ros import graph
from mufora.ros.drawing import Drawing
from mufora.ros.live_rig import LiveRig
from mufora.ros.node import Node, run_node
from mufora.ros.results import Results
from mufora.ros.sensors import KEPT_MESSAGES, Sensors
from mufora.ros.status import hear_status
from mufora.view.scene import Scene

_PARAMETERS = (
    "model",
    "wait_for",
    "class_names",
    "fuse",
    "threshold",
    "classes",
    "out",
    "video",
    "viewer",
)
_MAX_WAITING = 8 * KEPT_MESSAGES


@dataclass
class _Open:
    """A frame whose results are coming in."""

    stamp_ns: int
    frame: Frame
    fused: dict[str, Fused] = field(default_factory=dict)
    solids: list[Solid] = field(default_factory=list)
    shown: bool = False


class Fusion(Node):
    NAME = graph.FUSION
    GRACE_S = 1.4

    def start(self) -> None:
        options = self._options = self.options(Options, *_PARAMETERS)
        self._infos: deque[FrameInfo] = deque(maxlen=KEPT_MESSAGES)
        self._waiting: deque[Result] = deque()
        self._viewers, self._drawing = list(self._open_viewers()), Drawing(self)
        self._boxes = self.publisher(topics.DETECTIONS_3D, cdr.DETECTIONS_3D)
        self._ranges: Any = None
        self._open: _Open | None = None
        self._live: LiveRig | None = None
        self._replayed: list[str] | None = None
        """The sensors' topics, once a replay has named them."""
        self._sensors, self._placing = Sensors(self, lambda *_: self._work()), Placing()
        scorable, names = graph.scorable(options), ClassNames(options.source.truth.class_names)
        self._results = Results(self, scorable, scorable, self._placing, self._on_result, names)
        self._has_results = bool(scorable)
        hear_status(self, self._on_status)

    def run(self) -> None:
        self.wait(lambda: self._results.connected)
        # With nothing to range and nobody to show it to, spare the traffic.
        if self._results.scored or self._viewers or self._options.output.viewer == "rviz":
            self.subscribe(topics.CONDITIONS, cdr.DIAGNOSTICS, self._on_info)
            self.wait(self._is_ready)
        # A replay takes this publisher as the sign that we will miss nothing.
        self._ranges = self.publisher(topics.RANGES, cdr.CLOUD, 100)
        self._work()
        super().run()

    def _is_ready(self) -> bool:
        if self._replayed is not None:
            self._sensors.add(*self._replayed)
            return self._sensors.types.keys() >= set(self._replayed)
        if self._waiting and not self.publishers_of(topics.CONDITIONS):
            self._live = LiveRig(
                self, lambda topic: not topic.startswith("/mufora/"), lambda *_: None
            )
        return bool(self._live or self._infos)

    def _open_viewers(self) -> Iterator[Callable[[Scene], None]]:
        output = self._options.output
        if output.video:
            from mufora.view.video import write_video

            yield self.resources.enter_context(write_video(Path(output.video)))
        if output.viewer == "rerun":
            from mufora.view.rerun_view import show_in_rerun

            classes = tuple(map(common_name, self._options.scoring.classes)) or TARGETS
            file = Path(f"{output.out or 'mufora'}.rrd")
            yield self.resources.enter_context(show_in_rerun(classes, file, graph.has_display()))

    def _on_status(self, event: str, facts: dict[str, Any]) -> None:
        if event == "start":
            self._replayed = facts["sensors"]

    def _on_info(self, raw: bytes) -> None:
        info = read_frame_info(raw)
        self._infos.append(info)
        self._placing.add(info)
        if self._replayed is None:  # A bag of ours, played by another tool.
            self._sensors.add(
                *(part.topic for part in info.inputs.values() if part.topic[:1] == "/")
            )
        if not self._has_results:  # Then each frame is shown as it is.
            self._waiting.append(Result("", info.stamp_ns, ""))
        self._work()

    def _on_result(self, result: Result) -> None:
        if result.objects is not None or (
            result.topic == graph.scorable(self._options)[0] and self._sensors.types
        ):
            self._waiting.append(result)
            self._work()

    def _work(self) -> None:
        while self._waiting and self._ranges:
            result = self._waiting[0]
            if self._live:
                fused = self._answer_live(result, self._live)
            else:
                info = self._info_of(result)
                if self._is_early(result, info):
                    return
                fused = self._answer_replayed(result, info) if info else Fused(result.boxes)
            self._waiting.popleft()
            # Last, since the replay goes on once it has the ranges.
            header = cdr.header(result.stamp_ns, result.frame_id)
            if self._boxes.get_subscription_count():
                self._boxes.publish(write_detections_3d(header, fused.detections, fused.boxes))
            self._ranges.publish(write_ranges(header, fused.detections))

    def _info_of(self, result: Result) -> FrameInfo | None:
        """Prefer the frame that holds the very image, and then the one of that time."""
        infos, stamp_ns = list(reversed(self._infos)), result.stamp_ns
        camera = self._camera_of(result, infos[0]) if infos else None
        for fits in (
            lambda info: camera in info.inputs and info.inputs[camera].stamp_ns == stamp_ns,
            lambda info: info.stamp_ns == stamp_ns,
            lambda info: info.owns(stamp_ns),
        ):
            if info := next(filter(fits, infos), None):
                return info
        return None

    def _camera_of(self, result: Result, info: FrameInfo) -> str | None:
        with suppress(InputError):  # The metrics node names the fault.
            return (
                None if result.objects is None or self._results.in_3d else camera_of(result, info)
            )
        return None

    def _is_early(self, result: Result, info: FrameInfo | None) -> bool:
        """Whether its frame, or a part of that, is still on its way."""
        if len(self._waiting) > _MAX_WAITING:
            return False
        if info is None:
            return len(self._waiting) < 2 and (
                not self._infos or result.stamp_ns >= self._infos[-1].until_ns
            )
        parts = (part for part in info.inputs.values() if part.topic in self._sensors.types)
        return any(self._sensors.is_on_its_way(*part) for part in parts)

    def _answer_replayed(self, result: Result, info: FrameInfo) -> Fused:
        if self._open is None or self._open.stamp_ns != info.stamp_ns:
            self._show()
            self._open = _Open(info.stamp_ns, self._filled(info))
        camera = self._camera_of(result, info)
        self._open.solids = self._placing.solids(result, info.stamp_ns) or []
        fused = self._fuse(result, camera, self._open)
        missing = (info.frame.scored.keys() & info.inputs.keys()) - self._open.fused.keys()
        if result.objects is None or self._results.in_3d or not missing:
            self._show(next((info.frame_ids[name][0] for name in info.cameras), ""))
        return fused

    def _answer_live(self, result: Result, live: LiveRig) -> Fused:
        rig = live.rig()
        framed = [
            topic for topic, camera in rig.cameras.items() if camera.frame_id == result.frame_id
        ]
        cameras = sorted(framed, key=lambda topic: "rect" not in topic)[:1]
        partners = [rig.stereo[topic].right for topic in cameras if topic in rig.stereo]
        self._open = _Open(
            result.stamp_ns, live.frame(result.stamp_ns, cameras + partners, live.lidars)
        )
        base_from_result = rig.base_from(result.frame_id, result.stamp_ns, result.stamp_ns)
        if base_from_result is not None:
            self._open.solids = [solid.moved(base_from_result) for solid in result.solids]
        fused = self._fuse(
            result, cameras[0] if cameras and not self._results.in_3d else None, self._open
        )
        self._show(result.frame_id)
        return fused

    def _filled(self, info: FrameInfo) -> Frame:
        """Return a frame with its clouds, and with the images that stereo or a viewer needs."""
        frame, images, clouds = info.frame, {}, {}
        watched = self._viewers or self._drawing.watched
        stereo = {name for left, pair in frame.stereo.items() for name in (left, pair.right)}
        for name, part in info.inputs.items():
            with suppress(InputError):
                if name in frame.scans:
                    clouds[name] = self._sensors.cloud(*part)
                elif watched or name in stereo:
                    images[name] = read_image(self._sensors.message(*part))
        return frame.with_images(images).with_clouds(clouds)

    def _fuse(self, result: Result, camera: str | None, frame: _Open) -> Fused:
        scoring, fused = self._options.scoring, Fused(result.boxes)
        if camera and scoring.fuse:
            fused = fuse(frame.frame, camera, result.boxes, scoring.threshold)
        if camera:
            frame.fused.setdefault(camera, fused)
        return fused

    def _show(self, camera_frame_id: str = "") -> None:
        if self._open is None or self._open.shown:
            return
        self._open = shown = replace(self._open, shown=True)
        scene = Scene(shown.frame, shown.fused, shown.solids, self._options.scoring.threshold)
        for show in self._viewers:
            show(scene)
        self._drawing.show(scene, shown.stamp_ns, camera_frame_id)


def main() -> None:
    run_node(Fusion)


if __name__ == "__main__":
    main()
