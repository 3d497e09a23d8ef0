"""A node between live drivers and a stack: in under `/mufora/raw`, out under the public names."""

from dataclasses import replace
from typing import Any

from mufora.errors import InputError
from mufora.frames import Conditions, Frame
from mufora.frames.frame import LEFT, LIDARS, RIGHT
from mufora.messages import cdr, topics
from mufora.messages.clouds import write_cloud
from mufora.messages.images import write_image_like
from mufora.pipeline.stages import Stages
from mufora.pipeline.variants import Variant, variants
from mufora.playback.outlets import own_topics
from mufora.playback.profile import load_profile
from mufora.ros.node import Node
from mufora.ros.sensors import Sensors
from mufora.settings import Settings


class Relay(Node):
    PARAMETERS: tuple[str, ...] = ()
    """Those that it acts on. They may change while it runs."""

    def start(self) -> None:
        self.conditions = Conditions()
        self._configure(self.settings, {})
        self.on_change(self.PARAMETERS, self._configure)
        self._out = {
            part: self.advertise(own_topics()[part], cdr.CLOUD if part in LIDARS else cdr.IMAGE)
            for part in (LEFT, RIGHT, *LIDARS[:2])
        }
        infos = {
            side: self.advertise(camera.info[0], cdr.CAMERA_INFO)
            for side, camera in load_profile().cameras.items()
        }
        self._sensors = Sensors(self, self._on_message, topics.RAW)
        self._sensors.follow_calibration(lambda side, raw: infos[side].publish(raw))

    def _configure(self, settings: Settings, changed: dict[str, Any]) -> None:
        own = Settings.load(
            **{
                name: getattr(settings, name)
                for name in (*self.PARAMETERS, "device", "depth_model")
            }
        )
        if any(len(several) > 1 for several in (own.fog, own.rain, own.snow, own.dehaze)):
            raise InputError(
                f"{self.NAME} takes one value per parameter; `mufora benchmark` sweeps"
            )
        fog, rain, snow = (next(iter(given), None) for given in (own.fog, own.rain, own.snow))
        self._variant: Variant = replace(variants(own)[0], fog=fog, rain=rain, snow=snow)  # type: ignore[arg-type]
        self._stages = Stages(own)

    def published(self, frame: Frame) -> None:
        """Called with each changed frame, before its messages go out."""

    def _on_message(self, part: str, stamp_ns: int) -> None:
        sensors, wanted = self._sensors, {part: stamp_ns}
        if part not in LIDARS:
            wanted = {
                side: stamp_ns for side in (LEFT, RIGHT) if side == LEFT or sensors.connected(side)
            }
            if not all(sensors.raw(side, stamp_ns) for side in wanted):
                return  # The cameras share their drops, so they go through as a pair.
        around = (
            {}
            if part in LIDARS
            else {p: ns for p, ns in sensors.nearest(stamp_ns).items() if p in LIDARS}
        )
        frame = replace(sensors.live_frame(stamp_ns, around | wanted), conditions=self.conditions)
        (frame,) = self._stages.apply(frame, [self._variant])
        self.published(frame)
        for name, changed in frame.parts().items():
            if name in wanted and (raw := sensors.raw(name, stamp_ns)):
                header = cdr.header(stamp_ns, cdr.peek_frame_id(raw))
                original = None if name in LIDARS else cdr.load(raw, cdr.IMAGE)
                self._out[name].publish(
                    write_image_like(original, header, changed)
                    if original
                    else write_cloud(header, changed)
                )
