"""The topics that we write ourselves, from a frame's parts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mufora.frames import Array, Frame
from mufora.frames.arrays import columns, transform
from mufora.messages import cdr, topics
from mufora.messages.camera_info import write_camera_info
from mufora.messages.clouds import with_layout, write_cloud
from mufora.messages.detections import write_detections
from mufora.messages.images import write_depth, write_image
from mufora.playback.profile import CameraTopics, Profile
from mufora.sources.sequence import Sequence

Write = Callable[[Any, Frame], bytes | None]
"""From a header and the frame that holds the sensor. None if there is nothing to send."""


@dataclass(frozen=True)
class Output:
    sensor: str
    topic: str
    type: str
    frame_id: str
    write: Write
    once_a_frame: bool = False
    """Else it follows each of its sensor's messages."""


def camera_topics(
    profile: Profile, sequence: Sequence, all_cameras: bool
) -> dict[str, CameraTopics]:
    """The first scored camera takes the profile's `left`, and its stereo partner `right`."""
    rig = sequence.first_rig
    originals = [name for name in sequence.images if rig.camera(name).copy_of is None]
    ordered = list(dict.fromkeys([*sequence.scored[:1], *originals]))
    if not ordered:
        return {}
    lefts = (
        left for left, pair in rig.stereo.items() if pair.right == ordered[0] and left in originals
    )
    named = {(first := next(lefts, ordered[0])): profile.left}
    if (pair := rig.stereo.get(first)) and pair.right in originals:
        named[pair.right] = profile.right
    for name in ordered if all_cameras else ():
        if name not in named:
            named[name] = profile.others.filled(name, len(named))
    return named


def sensor_outputs(profile: Profile, sequence: Sequence, all_cameras: bool) -> Iterator[Output]:
    for name, camera in camera_topics(profile, sequence, all_cameras).items():
        for topic in camera.info:
            yield Output(name, topic, cdr.CAMERA_INFO, camera.frame, partial(_info, name))
        yield Output(
            name, camera.topic, cdr.IMAGE, camera.frame, partial(_image, name, profile.encoding)
        )
    lidars, layout = sequence.lidars, profile.lidar.layout
    if profile.lidar.merge_in and lidars and layout is not None:
        topic, frame_id = profile.lidar.names(lidars[0])
        within = lidars[0] if profile.lidar.merge_in == "first" else None
        write = partial(_merged, sequence, within, layout)
        yield Output(lidars[0], topic, cdr.CLOUD, frame_id, write, once_a_frame=True)
    else:
        for name in lidars:
            topic, frame_id = profile.lidar.names(name)
            yield Output(name, topic, cdr.CLOUD, frame_id, partial(_cloud, name, layout))


def truth_outputs(sequence: Sequence, frame_ids: dict[str, str]) -> Iterator[Output]:
    """Labels for viewers, and the true depth. `frame_ids` are those of the cameras."""
    for name in sequence.scored if sequence.labels else ():
        write = partial(_labels, name)
        yield Output(
            name, topics.LABELS, cdr.DETECTIONS_2D, frame_ids[name], write, once_a_frame=True
        )
    for name in sequence.depth:
        yield Output(name, topics.DEPTH, cdr.IMAGE, frame_ids[name], partial(_depth, name))


def _image(name: str, encoding: str, header: Any, frame: Frame) -> bytes:
    return write_image(header, frame.views[name].image, encoding)


def _info(name: str, header: Any, frame: Frame) -> bytes | None:
    lens = frame.views[name].lens
    offsets_m = (pair.baseline_m for pair in frame.stereo.values() if pair.right == name)
    return write_camera_info(header, lens, next(offsets_m, 0.0)) if lens else None


def _labels(name: str, header: Any, frame: Frame) -> bytes | None:
    return write_detections(header, frame.labels[name]) if name in frame.labels else None


def _depth(name: str, header: Any, frame: Frame) -> bytes | None:
    depth_m = frame.views[name].depth_m
    return None if depth_m is None else write_depth(header, depth_m)


def _cloud(name: str, layout: np.dtype[Any] | None, header: Any, frame: Frame) -> bytes:
    cloud = frame.scans[name].cloud
    return write_cloud(header, cloud if layout is None else with_layout(cloud, layout))


def _merged(
    sequence: Sequence, within: str | None, layout: np.dtype[Any], header: Any, frame: Frame
) -> bytes | None:
    """All clouds as one, as they lie at the frame's stamp: in a LiDAR's frame or `base_link`."""
    rig = sequence.rig_at(frame.stamp_ns)
    base_from_target: Array | None = np.eye(4)
    if within:
        base_from_target = rig.base_from(
            rig.lidars.get(within, within), frame.stamp_ns, frame.stamp_ns
        )
    parts = []
    for name, scan in frame.scans.items():
        if scan.base_from_cloud is not None and base_from_target is not None:
            part = with_layout(scan.cloud, layout, sequence.lidars.index(name))
            xyz = transform(np.linalg.inv(base_from_target) @ scan.base_from_cloud, columns(part))
            part["x"], part["y"], part["z"] = xyz
            parts.append(part[np.isfinite(xyz[0])])
    return write_cloud(header, np.concatenate(parts)) if parts else None
