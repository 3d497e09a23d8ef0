"""What a rig saw around one moment, each part under its own stamp."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mufora.frames.arrays import Array, Cloud, Image, columns, transform
from mufora.frames.conditions import Conditions
from mufora.frames.detections import Detections
from mufora.frames.lens import Lens
from mufora.frames.poses import mounted

RECORDED = "recorded"


class Stereo(NamedTuple):
    """A pair of cameras, by its left half."""

    right: str
    baseline_m: float
    """0 if their images cannot be matched, as they are not rectified."""


class Undecoded:
    """An image that is decoded only if someone looks at it. Most just pass its message on."""

    def __init__(self, size: tuple[int, int], decode: Callable[[], Image]) -> None:
        self.shape, self.image = (size[1], size[0], 3), cache(decode)


@dataclass(frozen=True, eq=False)
class View:
    """One camera's image."""

    stamp_ns: int
    pixels: Image | Undecoded
    lens: Lens | None = None
    base_from_camera: Array | None = None
    """From the camera at its own stamp to `base_link` at the frame's."""
    depth_m: Array | None = None
    copy_of: str | None = None
    message: Any = None
    """The image as a ROS message, if it came as one. It holds what `image` shows."""
    bits: int = 16
    """How many are used, if that message has 16."""

    @property
    def image(self) -> Image:
        return self.pixels.image() if isinstance(self.pixels, Undecoded) else self.pixels

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def up(self) -> Array:
        """In the camera's axes. A camera that is not placed is taken as level."""
        return (mounted() if self.base_from_camera is None else self.base_from_camera)[2, :3]


@dataclass(frozen=True, eq=False)
class Scan:
    """One LiDAR's cloud."""

    stamp_ns: int
    cloud: Cloud
    base_from_cloud: Array | None = None
    """From the cloud at its own stamp to `base_link` at the frame's."""
    origin: Array | None = field(default_factory=lambda: np.zeros(3))
    """Where the beams start, in the cloud's axes; None if that is unknown."""


@dataclass(frozen=True, eq=False)
class Frame:
    sequence: str
    name: str
    stamp_ns: int
    conditions: Conditions = field(default_factory=Conditions)
    variant: str = RECORDED
    views: Mapping[str, View] = field(default_factory=dict)
    scans: Mapping[str, Scan] = field(default_factory=dict)
    stereo: Mapping[str, Stereo] = field(default_factory=dict)
    scored: Mapping[str, int] = field(default_factory=dict)
    """The stamp of each camera to score. One that has no view is unreadable."""
    labels: Mapping[str, Detections] = field(default_factory=dict)
    """By camera, or `vehicle`. A sensor that is missing here is unlabelled."""
    labels_are_regions: bool = False
    """The labels are only a user's regions around some targets."""
    vehicle_ns: int | None = None
    """When results in 3D are judged all round. None where labels cover only the cameras' views."""
    world_from_base: Array | None = None
    stamped: bool = True
    """False for one of a set of unrelated images."""
    problems: tuple[str, ...] = ()
    restore_ms: float = 0.0
    """The time that remedies took, which a vehicle would spend too."""

    def points(self, camera: str | None = None) -> Array:
        """Return the finite points of all placed scans, 3 x N, in a camera's axes or base_link."""
        base_from_target = np.eye(4) if camera is None else self.views[camera].base_from_camera
        parts = [
            transform(np.linalg.inv(base_from_target) @ scan.base_from_cloud, columns(scan.cloud))
            for scan in self.scans.values()
            if scan.base_from_cloud is not None and base_from_target is not None
        ]
        xyz = np.concatenate(parts, axis=1) if parts else np.empty((3, 0), np.float32)
        finite = np.isfinite(xyz[2])
        return xyz if finite.all() else xyz[:, finite]

    def partner(self, left: str) -> tuple[View, float] | None:
        """Return a camera's right half and their baseline, if this frame has both."""
        pair = self.stereo.get(left)
        if (
            pair is None
            or not pair.baseline_m
            or left not in self.views
            or pair.right not in self.views
        ):
            return None
        right = self.views[pair.right]
        return (right, pair.baseline_m) if right.size == self.views[left].size else None

    def with_images(self, images: Mapping[str, Image]) -> "Frame":
        changed = {name: replace(self.views[name], pixels=image) for name, image in images.items()}
        return replace(self, views={**self.views, **changed})

    def with_clouds(self, clouds: Mapping[str, Cloud]) -> "Frame":
        changed = {name: replace(self.scans[name], cloud=cloud) for name, cloud in clouds.items()}
        return replace(self, scans={**self.scans, **changed})
