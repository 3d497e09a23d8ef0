"""The topics on which each part of a frame goes out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from mufora.frames import Array, Calibration, Frame
from mufora.frames.arrays import columns, transform
from mufora.frames.calibration import pose
from mufora.frames.frame import DEPTH, LABELS, LIDARS, RIGHT
from mufora.messages import cdr, topics
from mufora.messages.clouds import with_layout, write_cloud
from mufora.messages.detections import write_detections
from mufora.messages.images import write_camera_info, write_depth, write_image
from mufora.messages.weather import RAIN, VISIBILITY, write_reading
from mufora.playback.profile import Profile, load_profile

MERGED = "merged"
"""All clouds in one."""
Write = Callable[[Any, Any, Frame], bytes | None]
"""From a header, the part and its frame."""


@dataclass(frozen=True)
class Outlet:
    part: str
    topic: str
    type: str
    frame_id: str
    write: Write


def outlets(profile: Profile, lidars: list[str]) -> Iterator[Outlet]:
    for side, camera in profile.cameras.items():
        for topic in camera.info:  # First, so that it is there when its image arrives.
            yield Outlet(side, topic, cdr.CAMERA_INFO, camera.frame, partial(_info, side))
        yield Outlet(side, camera.topic, cdr.IMAGE, camera.frame, partial(_image, profile.encoding))
    if profile.lidar.merge_in:
        topic, frame_id = profile.lidar.names(LIDARS[0])
        yield Outlet(MERGED, topic, cdr.CLOUD, frame_id, partial(_merged, profile))
    for lidar in () if profile.lidar.merge_in else lidars:
        topic, frame_id = profile.lidar.names(lidar)
        yield Outlet(lidar, topic, cdr.CLOUD, frame_id, partial(_cloud, profile.lidar.layout))
    left = load_profile().left.frame
    yield Outlet(
        LABELS, topics.LABELS, cdr.DETECTIONS_2D, left, lambda h, part, _: write_detections(h, part)
    )
    yield Outlet(DEPTH, topics.DEPTH, cdr.IMAGE, left, lambda h, part, _: write_depth(h, part))
    for kind, topic, name in (
        (VISIBILITY, topics.VISIBILITY, cdr.RANGE),
        (RAIN, topics.RAIN, cdr.VECTOR),
    ):
        yield Outlet(kind, topic, name, topics.BASE_FRAME, partial(_reading, kind))


@cache
def own_topics() -> dict[str, str]:
    """The topic on which our own nodes read each part."""
    return {
        o.part: o.topic for o in outlets(load_profile(), list(LIDARS)) if o.type != cdr.CAMERA_INFO
    }


def frames_in_camera(profile: Profile, calibration: Calibration) -> dict[str, Array]:
    """Return `camera_from_frame` for each of the profile's frames that is calibrated."""
    frames = {
        topics.BASE_FRAME: np.linalg.inv(calibration.base_from_camera),
        profile.left.frame: np.eye(4),
    }
    if calibration.baseline_m:
        frames[profile.right.frame] = pose(np.eye(3), (calibration.baseline_m, 0, 0))
    for lidar, camera_from_lidar in sorted(calibration.camera_from_lidar.items()):
        frames.setdefault(profile.lidar.names(lidar)[1], camera_from_lidar)
    return frames


def _image(encoding: str, header: Any, image: Array, frame: Frame) -> bytes:
    return write_image(header, image, encoding)


def _info(side: str, header: Any, image: Array, frame: Frame) -> bytes | None:
    if frame.calibration is None:
        return None
    offset_m = frame.calibration.baseline_m if side == RIGHT else None
    return write_camera_info(header, frame.calibration.camera, offset_m or 0.0)


def _cloud(layout: np.dtype[Any] | None, header: Any, cloud: Array, frame: Frame) -> bytes:
    return write_cloud(header, cloud if layout is None else with_layout(cloud, layout))


def _reading(kind: str, header: Any, value: float, frame: Frame) -> bytes:
    return write_reading(kind, header, value)


def _merged(profile: Profile, header: Any, clouds: dict[str, Array], frame: Frame) -> bytes | None:
    calibration, layout = frame.calibration, profile.lidar.layout
    if calibration is None or not calibration.camera_from_lidar or layout is None:
        return None
    from_camera = np.linalg.inv(frames_in_camera(profile, calibration)[header.frame_id])
    parts = []
    for name in sorted(clouds.keys() & calibration.camera_from_lidar.keys()):
        part = with_layout(clouds[name], layout, LIDARS.index(name))
        xyz = transform(from_camera @ calibration.camera_from_lidar[name], columns(part))
        part["x"], part["y"], part["z"] = xyz
        parts.append(part[np.isfinite(xyz[0])])
    if not parts:
        return None
    return write_cloud(header, np.concatenate(parts))
