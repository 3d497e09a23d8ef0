"""Gives detections their range, and draws the fused scene for whoever is listening."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mufora.errors import InputError
from mufora.evaluate.rows import scored_targets
from mufora.frames import Detections, Frame
from mufora.frames.classes import TARGETS, common_name
from mufora.frames.solids import Solid
from mufora.fuse.fusion import Fused, fuse
from mufora.messages import cdr, topics
from mufora.messages.answers import AnsweredFrame, Parts, from_parts, range_parts, write_parts
from mufora.messages.detections import write_detections_3d, write_ranges
from mufora.messages.frame_info import FrameInfo
from mufora.messages.images import read_image
from mufora.options import Options, ScoringOptions
from mufora.playback.outcomes import outcomes_of
from mufora.playback.results import Result, read_result
from mufora.ros import answers, graph
from mufora.ros.answers import Answers
from mufora.ros.drawing import Drawing
from mufora.ros.live_rig import LiveRig
from mufora.ros.live_weather import LiveWeather
from mufora.ros.node import Node, run_node
from mufora.ros.sensors import Sensors
from mufora.ros.status import hear_status
from mufora.view.scene import Scene

_PARAMETERS = (
    "model",
    "wait_for",
    "max_lag",
    "max_age",
    "class_names",
    *ScoringOptions.names(),
    "visibility_topic",
    "rain_topic",
    "out",
    "video",
    "viewer",
)
_KEPT_MESSAGES, _SENSOR_WAIT_S = 256, 5.0


class Fusion(Node):
    NAME = graph.FUSION
    GRACE_S = 1.4

    def start(self) -> None:
        options = self._options = self.options(Options, *_PARAMETERS)
        self._waiting: deque[tuple[Parts, AnsweredFrame, float]] = deque()
        self._viewers, self._drawing = list(self._open_viewers()), Drawing(self)
        self._boxes = self.publisher(topics.DETECTIONS_3D, cdr.DETECTIONS_3D)
        self._fused = self.publisher(topics.FUSED_ANSWERS, cdr.BYTES, answers.DEPTH, latched=True)
        self._ranges: Any = None
        self._unsettled: dict[int, dict[str, bytes]] = {}
        """The ranges of frames that will come again, by their stamp."""
        self._last: dict[str, tuple[bytes, Fused]] = {}
        """Each camera's newest result, which may stand in for later frames."""
        self._live: LiveRig | None = None
        self._replayed: list[str] | None = None
        """The sensors' topics, once a replay has named them."""
        self._sensors = Sensors(self, lambda *_: self._work(), _KEPT_MESSAGES)
        self._answers = Answers(self, options, topics.ANSWERS, self._on_frame, self._on_live_result)
        self._answers.on_info = self._follow_inputs
        self._weather = LiveWeather(self, options.source.readings)
        hear_status(self, self._on_status)
        self.polls.append(self._work)

    def run(self) -> None:
        results, options = self._answers.results, self._options
        if self._answers.replayed:
            own = {topics.RANGES, topics.DETECTIONS_3D}.intersection(options.stack.wait_for)
            self.wait(lambda: (own or results.connected) and self._replayed is not None)
            # With nothing to range and nobody to show it to, spare the traffic.
            if results.matcher.scored or self._viewers or options.output.viewer == "rviz" or own:
                self._sensors.add(*self._replayed or ())
                self.wait(lambda: self._sensors.types.keys() >= set(self._replayed or ()))
        else:
            self.polls.append(self._follow_player)
        # A replay takes this publisher as the sign that we will miss nothing.
        self._ranges = self.publisher(topics.RANGES, cdr.CLOUD, 100)
        super().run()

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
        if event == "state":
            self._drawing.show_state(facts["state"])
        if event == "start":
            self._replayed = facts["sensors"]
            if self._ranges:  # We were started alone, and before the replay.
                self._sensors.add(*facts["sensors"])

    def _follow_player(self) -> None:
        """Its first frame's clouds come right behind the message that names them."""
        if not self._answers.replayed and self.publishers_of(topics.CONDITIONS):
            self._sensors.add_all((*cdr.IMAGES, cdr.CLOUD))

    def _follow_inputs(self, info: FrameInfo) -> None:
        """For a bag of ours that another tool plays."""
        self._sensors.add(*(part.topic for part in info.inputs.values() if part.topic[:1] == "/"))

    def _on_frame(self, parts: Parts) -> None:
        self._waiting.append((parts, from_parts(parts), time.monotonic()))
        self._work()

    def _work(self) -> None:
        while self._waiting and self._ranges:
            parts, answered, came_s = self._waiting[0]
            info, sensors = answered.info, self._sensors
            inputs = (part for part in info.inputs.values() if part.topic in sensors.types)
            is_early = any(sensors.is_on_its_way(*part) for part in inputs)
            if is_early and time.monotonic() - came_s < _SENSOR_WAIT_S:
                return
            self._waiting.popleft()
            ranges = self._unsettled.pop(info.stamp_ns, None)
            if ranges is None:
                ranges = self._answer(answered) if answered.control_s is None else {}
                sensors.forget(min([info.stamp_ns, *info.input_stamps_ns]))
            if answered.settled:
                self._fused.publish(write_parts(parts | range_parts(ranges)))
            else:
                self._unsettled[info.stamp_ns] = ranges

    def _answer(self, answered: AnsweredFrame) -> dict[str, bytes]:
        """Fuse and show a frame. Return the ranges of each camera's detections."""
        info, placing, names = answered.info, self._answers.placing, self._answers.results.names
        frame, fused, solids, ranges = self._filled(info), {}, list[Solid](), {}
        placing.add(info)
        for sensor, answer in answered.answers.items():
            if answer is None or not answered.result_type:
                continue
            result = read_result(answer.topic, answer.raw, answered.result_type, names)
            if answered.in_3d:
                solids = placing.solids(result, info.stamp_ns) or []
                break
            if sensor not in self._last or self._last[sensor][0] != answer.raw:
                self._last[sensor] = answer.raw, self._fuse(frame, sensor, result)
            fused[sensor] = self._last[sensor][1]
            ranges[sensor] = write_ranges(cdr.header(0), fused[sensor].detections)
        frame_id = next((info.frame_ids[name][0] for name in info.cameras), "")
        targets = self._targets(replace(answered, ranges=ranges))
        scene = Scene(frame, fused, solids, self._threshold, targets, bool(answered.result_type))
        self._show(scene, info.stamp_ns, frame_id)
        return ranges

    def _targets(self, answered: AnsweredFrame) -> dict[str, Detections]:
        names, placing = self._answers.results.names, self._answers.placing
        if answered.result_type and (self._viewers or self._drawing.watched):
            with suppress(InputError):  # The metrics node says what is wrong.
                outcomes = outcomes_of(answered, "", names, placing, realtime=False)
                return scored_targets(outcomes, self._options.scoring, names)
        return {}

    def _on_live_result(self, result: Result) -> None:
        live = self._live = self._live or LiveRig(
            self, lambda topic: not topic.startswith("/mufora/"), lambda *_: None
        )
        rig, in_3d = live.rig(), self._answers.results.matcher.in_3d
        framed = [
            topic for topic, camera in rig.cameras.items() if camera.frame_id == result.frame_id
        ]
        cameras = sorted(framed, key=lambda topic: "rect" not in topic)[:1]
        partners = [rig.stereo[topic].right for topic in cameras if topic in rig.stereo]
        frame = live.frame(result.stamp_ns, cameras + partners, live.lidars)
        base_from_result = rig.base_from(result.frame_id, result.stamp_ns, result.stamp_ns)
        solids = (
            [] if base_from_result is None else [s.moved(base_from_result) for s in result.solids]
        )
        camera = cameras[0] if cameras and not in_3d else ""
        fused = self._fuse(frame, camera, result)
        scene = Scene(frame, {camera: fused} if camera else {}, solids, self._threshold)
        self._show(scene, result.stamp_ns, result.frame_id)

    def _filled(self, info: FrameInfo) -> Frame:
        """Return a frame with its clouds, and with the images that stereo or a viewer needs."""
        frame, images, clouds = info.frame, {}, {}
        watched = self._viewers or self._drawing.shows_images
        stereo = {name for left, pair in frame.stereo.items() for name in (left, pair.right)}
        for name, part in info.inputs.items():
            with suppress(InputError):
                if name in frame.scans:
                    clouds[name] = self._sensors.cloud(*part)
                elif watched or name in stereo:
                    images[name] = read_image(self._sensors.message(*part))
        return frame.with_images(images).with_clouds(clouds)

    @property
    def _threshold(self) -> float:
        return self._options.scoring.threshold

    def _fuse(self, frame: Frame, camera: str, result: Result) -> Fused:
        fused = Fused(result.boxes)
        if camera and self._options.scoring.fuse:
            fused = fuse(frame, camera, result.boxes, self._threshold)
        header = cdr.header(result.stamp_ns, result.frame_id)
        if self._boxes.get_subscription_count():
            self._boxes.publish(write_detections_3d(header, fused.detections, fused.boxes))
        if self._ranges and self._ranges.get_subscription_count():
            self._ranges.publish(write_ranges(header, fused.detections))
        return fused

    def _show(self, scene: Scene, stamp_ns: int, camera_frame_id: str) -> None:
        self._weather.now_ns = stamp_ns
        scene = replace(scene, frame=self._weather.with_newest(scene.frame, stamp_ns))
        scene = scene.renamed(self._answers.results.names.rename)
        for show in self._viewers:
            show(scene)
        self._drawing.show(scene, stamp_ns, camera_frame_id)


def main() -> None:
    run_node(Fusion)


if __name__ == "__main__":
    main()
