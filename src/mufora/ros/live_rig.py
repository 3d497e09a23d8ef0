"""Frames from a vehicle's drivers, which come without a replay's frame info."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from mufora.errors import InputError
from mufora.frames import Frame
from mufora.frames.rig import Rig
from mufora.frames.transforms import Transforms
from mufora.messages import cdr
from mufora.messages.rig import CameraTopic, build_rig, info_topic_of, is_named_rectified
from mufora.messages.sensor_kinds import is_camera, is_lidar
from mufora.ros.live_images import LiveImages
from mufora.ros.node import Node
from mufora.ros.results import follow_transforms
from mufora.ros.sensors import Sensors
from mufora.sources.pairing import LIDAR_TOLERANCE_NS, STEREO_TOLERANCE_NS

_POSES_KEPT_NS = 30 * 10**9
_FOLLOWED = (cdr.IMAGE, cdr.COMPRESSED_IMAGE, cdr.CLOUD, cdr.CAMERA_INFO)


class LiveRig:
    """Follows every image, camera info and cloud among the topics that `wanted` picks.

    In its frames, cameras and LiDARs go by their topics.
    """

    def __init__(
        self, node: Node, wanted: Callable[[str], bool], on_message: Callable[[str, int], None]
    ) -> None:
        self._node, self._wanted = node, wanted
        self.sensors, self._transforms = Sensors(node, on_message), Transforms()
        self._sizes: dict[str, tuple[int, int]] = {}
        self._images = LiveImages(node)
        follow_transforms(node, self._transforms)
        node.polls.append(self._discover)

    def _discover(self) -> None:
        for topic, types in self._node.ros.get_topic_names_and_types():
            if self._wanted(topic) and types[0] in _FOLLOWED:
                self.sensors.add(topic)

    def _topics(self, *types: str) -> list[str]:
        return sorted(topic for topic, kind in self.sensors.types.items() if kind in types)

    @property
    def cameras(self) -> list[str]:
        return [topic for topic in self._topics(*cdr.IMAGES) if is_camera(topic)]

    @property
    def lidars(self) -> list[str]:
        return [topic for topic in self._topics(cdr.CLOUD) if is_lidar(topic)]

    def awaits_info(self, camera: str) -> bool:
        """Whether a camera has an info topic that has not spoken yet."""
        info = info_topic_of(camera, self._topics(cdr.CAMERA_INFO))
        return info is not None and self.sensors.newest(info) is None

    def rig(self) -> Rig:
        cameras, infos = {}, self._topics(cdr.CAMERA_INFO)
        for topic in self.cameras:
            info_topic, raw = info_topic_of(topic, infos), self.sensors.newest(topic)
            with suppress(InputError):
                raw_info = self.sensors.newest(info_topic) if info_topic else None
                info = cdr.load(raw_info, cdr.CAMERA_INFO) if raw_info else None
                size = self._sizes.get(topic) or (info and (info.width, info.height))
                if frame_id := cdr.peek_frame_id(raw or raw_info or b""):
                    cameras[topic] = CameraTopic(
                        topic, frame_id, size, info, is_named_rectified(topic)
                    )
        newest = {topic: self.sensors.newest(topic) for topic in self.lidars}
        lidars = {topic: cdr.peek_frame_id(raw) for topic, raw in newest.items() if raw}
        return build_rig(cameras, lidars, self._transforms)

    def frame(self, stamp_ns: int, cameras: list[str], lidars: list[str]) -> Frame:
        """Return what these sensors saw nearest to a moment. What is broken is left out."""
        sensors, images, problems = self.sensors, {}, list[str]()
        for track in self._transforms.tracks.values():
            track.forget(stamp_ns - _POSES_KEPT_NS)
        for topic in cameras:
            if (own_ns := sensors.nearest_ns(topic, stamp_ns, STEREO_TOLERANCE_NS)) is not None:
                try:
                    message = sensors.message(topic, own_ns)
                    image = self._images.read(topic, message)
                except InputError as error:
                    logger = self._node.ros.get_logger()
                    logger.warning(f"{topic}: {error}", throttle_duration_sec=5)
                    continue
                images[topic], self._sizes[topic] = (own_ns, image, message), image.shape[1::-1]
        rig, scans = self.rig(), {}
        views = {
            topic: replace(
                rig.view(topic, own_ns, image, stamp_ns, problems),
                message=message,
                bits=self._images.bits[topic],
            )
            for topic, (own_ns, image, message) in images.items()
        }
        for topic in lidars:
            if (own_ns := sensors.nearest_ns(topic, stamp_ns, LIDAR_TOLERANCE_NS)) is not None:
                with suppress(InputError):
                    scans[topic] = rig.scan(
                        topic, own_ns, sensors.cloud(topic, own_ns), stamp_ns, problems
                    )
        scored = {topic: views[topic].stamp_ns for topic in cameras[:1] if topic in views}
        return Frame(
            "live",
            str(stamp_ns),
            stamp_ns,
            views=views,
            scans=scans,
            stereo=rig.stereo,
            scored=scored,
        )
