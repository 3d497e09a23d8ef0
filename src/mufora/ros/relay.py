"""A node between live drivers and a stack: in under `/mufora/raw`, out under the public names."""

import time
from dataclasses import replace
from typing import Any

from mufora.errors import InputError
from mufora.frames import Conditions, Frame
from mufora.messages import cdr, topics
from mufora.messages.clouds import rewrite_cloud
from mufora.messages.sensor_kinds import is_radar
from mufora.options import Options
from mufora.pipeline.stages import Stages
from mufora.pipeline.variants import Variant
from mufora.ros.live_rig import LiveRig
from mufora.ros.node import Node
from mufora.sources.pairing import STEREO_TOLERANCE_NS

_DEPTH_WAIT_S = 5.0


def _has_lidar_depth(frame: Frame, camera: str) -> bool:
    return frame.views[camera].lens is not None and bool(frame.points(camera).size)


class Relay(Node):
    PARAMETERS: tuple[str, ...] = ()
    """Those that it acts on. They may change while it runs."""

    def start(self) -> None:
        self.conditions = Conditions()
        self._options = self.options(Options, *self.PARAMETERS, "device", "depth_model")
        self._configure({})
        self._publishers: dict[str, Any] = {}
        self._first_image_s: dict[str, float] = {}
        self._with_depth: set[str] = set()
        """The cameras that have had a LiDAR's or a partner's."""
        self._live = LiveRig(
            self, lambda topic: topic.startswith(f"{topics.RAW}/"), self._on_message
        )
        self.on_change(self.PARAMETERS, self._configure)
        self.polls.append(self._advertise)

    def _configure(self, changed: dict[str, Any]) -> None:
        options = Options.load(**self._options.as_parameters() | changed)
        weather, remedies = options.weather, options.remedies
        choices: list[Any] = [
            weather.fog,
            weather.rain,
            weather.snow,
            weather.leaves,
            remedies.dehaze,
        ]
        if any(len(several) > 1 for several in choices):
            raise InputError(
                f"{self.NAME} takes one value per parameter; `mufora benchmark` sweeps"
            )
        fog, rain, snow, leaves, dehaze = (next(iter(several), None) for several in choices)
        self._stages = Stages.of(options)
        self._options, self._variant = (
            options,
            Variant(fog, rain, snow, leaves, dehaze, remedies.lidar_filter),
        )

    def published(self, frame: Frame) -> None:
        """Called with each changed frame, before its messages go out."""

    def _advertise(self) -> None:
        for topic, type_name in self._live.sensors.types.items():
            if topic not in self._publishers:
                self._publishers[topic] = self.publisher(topic.removeprefix(topics.RAW), type_name)

    def _on_message(self, topic: str, stamp_ns: int) -> None:
        live = self._live
        self._advertise()
        if topic in live.lidars:
            self._pass_on(live.frame(stamp_ns, [], [topic]), [topic])
        elif topic in live.cameras:
            cameras = [name for name in live.rig().companions([topic]) if name in live.cameras]
            # A stereo pair shares its drops, so it goes through as one.
            arrived = (
                live.sensors.nearest_ns(name, stamp_ns, STEREO_TOLERANCE_NS) for name in cameras
            )
            if None not in arrived and not live.awaits_info(topic):
                self._pass_on_images(live.frame(stamp_ns, cameras, live.lidars), cameras)
        elif (
            live.sensors.types[topic] == cdr.CAMERA_INFO
            or is_radar(topic)
            or not self._variant.adds_weather
        ):
            self._publishers[topic].publish(live.sensors.raw(topic, stamp_ns))
        else:
            self.ros.get_logger().warning(
                f"{topic} is withheld: it cannot be given weather", once=True
            )

    def _pass_on_images(self, frame: Frame, cameras: list[str]) -> None:
        """Calibration and clouds come on other topics, so the first images may be without."""
        camera, weather = cameras[0], self._options.weather
        first_s = self._first_image_s.setdefault(camera, time.monotonic())
        needs_depth = self._variant.adds_weather or self._variant.dehaze == "physical"
        if frame.partner(camera) or (camera in frame.views and _has_lidar_depth(frame, camera)):
            self._with_depth.add(camera)
        elif needs_depth and not weather.depth_model:
            if camera in self._with_depth:
                logger = self.ros.get_logger()
                logger.warning(
                    f"{camera}: images without depth are withheld", throttle_duration_sec=5
                )
            if camera in self._with_depth or time.monotonic() - first_s < _DEPTH_WAIT_S:
                return
        self._pass_on(frame, cameras)

    def _pass_on(self, recorded: Frame, sensors: list[str]) -> None:
        (frame,) = self._stages.apply(
            replace(recorded, conditions=self.conditions), [self._variant]
        )
        self.published(frame)
        for topic in sensors:
            if topic in frame.views:
                self._publishers[topic].publish(cdr.dump(frame.views[topic].message))
            elif (scan := frame.scans.get(topic)) and (
                raw := self._live.sensors.raw(topic, scan.stamp_ns)
            ):
                self._publishers[topic].publish(
                    rewrite_cloud(raw, cdr.CLOUD, scan.stamp_ns, scan.cloud)
                )
