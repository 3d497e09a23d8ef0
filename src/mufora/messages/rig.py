"""A rig from what ROS publishes about it: frame ids, camera infos and transforms."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.frames import Lens
from mufora.frames.frame import Stereo
from mufora.frames.poses import mounted, shifted
from mufora.frames.rig import WORLD_FRAME, Camera, Rig, optical_frame
from mufora.frames.transforms import BASE, Transforms
from mufora.messages.camera_info import read_lens, stereo_offset_m

_BASE_NAMES = (r".*/base_link", r"(.*/)?base_footprint", r"(.*/)?(base|vehicle|ego|ego_vehicle)")
_MAX_BASELINE_M = 1.5


@dataclass(frozen=True, eq=False)
class CameraTopic:
    topic: str
    frame_id: str
    size: tuple[int, int] | None
    """None if no image is readable."""
    info: Any = None
    rectified: bool = True
    copy_of: str | None = None


def is_named_rectified(topic: str) -> bool:
    return bool(re.search(r"(?<!un)(?<!di)(?<!cor)rect|undist", topic.lower()))


def info_topic_of(image_topic: str, info_topics: Iterable[str]) -> str | None:
    """A camera's info lies in its namespace, or the nearest one around it."""

    def closeness(info: str) -> tuple[int, int]:
        words = set(re.split("[/_]", info)) - {"camera", "info"}
        own = set(re.split("[/_]", image_topic))
        return len(os.path.dirname(info)), len(words & own) - len(words - own)

    around = [
        t for t in info_topics if image_topic.startswith(os.path.dirname(t).rstrip("/") + "/")
    ]
    return max(around, key=closeness, default=None)


def build_rig(
    cameras: Mapping[str, CameraTopic],
    lidars: Mapping[str, str],
    recorded: Transforms,
    stated_pair: tuple[str, str] | None = None,
) -> Rig:
    """`lidars` gives the frame of each."""
    transforms, problems = recorded.copy(), list[str]()
    base = _base_frame(transforms)
    level = base or next((f for f in lidars.values() if f in transforms.frames), None)
    described = {}
    for name, camera in cameras.items():
        frame_id = camera.frame_id
        if camera.info and frame_id not in transforms.frames:
            stated = camera.info.header.frame_id.lstrip("/")
            frame_id = stated if stated in transforms.frames else frame_id
        lens = _lens(camera, problems)
        correction = optical_frame(transforms, frame_id, level) if level and lens else None
        if correction is not None:
            problems.append(
                f"{camera.topic}: its frame {frame_id} has x forward and z up, so it was turned "
                "into an optical frame"
            )
        turned = shifted() if correction is None else correction
        described[name] = Camera(frame_id or name, lens, turned, camera.copy_of)
    _place_base(transforms, base, described, lidars)
    stereo = _stereo_pairs(cameras, described, transforms, stated_pair)
    for left, pair in stereo.items():
        own, right = described[left], described[pair.right]
        # By ROS's convention both halves have the left one's frame, and P holds the offset.
        placed = right.frame_id != own.frame_id and transforms.joined(right.frame_id, own.frame_id)
        if pair.baseline_m and not placed:
            moved = own.frame_from_camera @ shifted(pair.baseline_m)
            for name, form in described.items():
                if pair.right in (name, form.copy_of):
                    described[name] = replace(form, frame_id=own.frame_id, frame_from_camera=moved)
    return Rig(described, lidars, stereo, transforms, tuple(problems))


def _lens(camera: CameraTopic, problems: list[str]) -> Lens | None:
    if camera.info is None or camera.size is None:
        return None
    try:
        return read_lens(camera.info, camera.size, camera.rectified)
    except InputError as error:
        problems.append(f"{camera.topic}: {error}; it is taken as uncalibrated")
        return None


def _base_frame(transforms: Transforms) -> str | None:
    frames = sorted(transforms.frames)
    named = (f for pattern in (BASE, *_BASE_NAMES) for f in frames if re.fullmatch(pattern, f))
    return next(named, None)


def _place_base(
    transforms: Transforms,
    base: str | None,
    cameras: Mapping[str, Camera],
    lidars: Mapping[str, str],
) -> None:
    """Without a frame for the vehicle, `base_link` is level at its first camera or LiDAR."""
    if base is not None:
        if base != BASE:
            transforms.fix(BASE, base, shifted())
        return
    calibrated = [camera for camera in cameras.values() if camera.lens]
    mounts = [frame for frame in lidars.values() if not WORLD_FRAME.fullmatch(frame)]
    if BASE in mounts:
        return
    if calibrated:
        first = calibrated[0]
        transforms.fix(BASE, first.frame_id, first.frame_from_camera @ np.linalg.inv(mounted()))
    elif mounts:
        transforms.fix(BASE, mounts[0], shifted())


def _stereo_pairs(
    topics: Mapping[str, CameraTopic],
    cameras: Mapping[str, Camera],
    transforms: Transforms,
    stated: tuple[str, str] | None,
) -> dict[str, Stereo]:
    """Names alone make no pair: `left` and `right` may as well look to the sides."""

    def baseline_m(left: str, right: str) -> float | None:
        one, other = cameras[left], cameras[right]
        if not (one.lens and other.lens):
            return 0.0 if (left, right) == stated else None
        infos = topics[left].info, topics[right].info
        by_info_m = stereo_offset_m(infos[1]) - stereo_offset_m(infos[0])
        if not (one.lens.is_pinhole and one.lens == other.lens):
            alike = np.allclose(infos[0].p[[0, 2, 5, 6]], infos[1].p[[0, 2, 5, 6]])
            return 0.0 if (left, right) == stated or (alike and by_info_m > 0.01) else None
        apart = transforms.lookup(one.frame_id, other.frame_id)
        if apart is not None and one.frame_id != other.frame_id:
            apart = np.linalg.inv(one.frame_from_camera) @ apart @ other.frame_from_camera
            if not np.allclose(apart, shifted(apart[0, 3]), atol=0.02):
                return None
        by_frames_m = float(apart[0, 3]) if apart is not None and named_pair(left, right) else 0
        sound = (m for m in (by_info_m, by_frames_m) if 0.01 < m < _MAX_BASELINE_M)
        return next(sound, 0.0 if (left, right) == stated else None)

    def named_pair(left: str, right: str) -> bool:
        swapped = topics[left].topic.replace("left", "right")
        return (left, right) == stated or swapped == topics[right].topic

    names = [name for name, camera in cameras.items() if camera.copy_of is None]
    candidates = [(left, right) for left in names for right in names if left != right]
    candidates.sort(key=lambda pair: (pair != stated, not named_pair(*pair)))
    pairs: dict[str, Stereo] = {}
    taken: set[str] = set()
    for left, right in candidates:
        if not taken & {left, right} and (found_m := baseline_m(left, right)) is not None:
            pairs[left] = Stereo(right, found_m)
            taken |= {left, right}
    return pairs
