"""A vehicle's sensors, and where they are."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mufora.frames.arrays import Array, Cloud, Image
from mufora.frames.frame import Scan, Stereo, Undecoded, View
from mufora.frames.lens import Lens
from mufora.frames.poses import mounted, shifted
from mufora.frames.transforms import BASE, Transforms

LEFT, RIGHT = "left", "right"
VEHICLE = "vehicle"
"""Takes a camera's place for objects in 3D, which lie all round in `base_link`."""
WORLD_FRAME = re.compile(r"(.*/)?(map|odom|world|earth|utm)(_\w+)?")
_LIDAR_FRAME = re.compile(r"lidar|velo|laser|livox|ouster|os\d?_|hesai|pandar", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Camera:
    frame_id: str
    lens: Lens | None = None
    frame_from_camera: Array = field(default_factory=shifted)
    """Where the frame is not the camera's own optical one."""
    copy_of: str | None = None
    """The camera whose picture this is in another form, as raw beside rectified."""


@dataclass(frozen=True, eq=False)
class Rig:
    cameras: Mapping[str, Camera] = field(default_factory=dict)
    lidars: Mapping[str, str] = field(default_factory=dict)
    """The frame of each one's clouds."""
    stereo: Mapping[str, Stereo] = field(default_factory=dict)
    transforms: Transforms = field(default_factory=Transforms)
    problems: tuple[str, ...] = ()

    @classmethod
    def around_camera(
        cls,
        lens: Lens,
        base_from_camera: Array,
        baseline_m: float | None = None,
        camera_from_lidar: Mapping[str, Array | None] | None = None,
    ) -> "Rig":
        """Build a rig as datasets describe theirs: everything relative to the left camera."""
        transforms, cameras, stereo = Transforms(), {LEFT: Camera(LEFT, lens)}, {}
        transforms.fix(LEFT, BASE, base_from_camera)
        if baseline_m:
            transforms.fix(RIGHT, BASE, base_from_camera @ shifted(baseline_m))
            cameras[RIGHT], stereo[LEFT] = Camera(RIGHT, lens), Stereo(RIGHT, baseline_m)
        for name, matrix in (camera_from_lidar or {}).items():
            if matrix is not None:
                transforms.fix(name, BASE, base_from_camera @ matrix)
        return cls(cameras, {name: name for name in camera_from_lidar or ()}, stereo, transforms)

    def camera(self, name: str) -> Camera:
        """One that the rig does not describe is uncalibrated."""
        return self.cameras.get(name) or Camera(name)

    def base_from(self, frame_id: str, stamp_ns: int, base_ns: int) -> Array | None:
        """Return the pose of a frame at one time, in `base_link` at another."""
        return self.transforms.lookup_across(BASE, base_ns, frame_id, stamp_ns)

    def base_from_camera(self, name: str, stamp_ns: int, base_ns: int) -> Array | None:
        camera = self.camera(name)
        base_from_frame = self.base_from(camera.frame_id, stamp_ns, base_ns)
        return None if base_from_frame is None else base_from_frame @ camera.frame_from_camera

    def view(
        self, name: str, stamp_ns: int, image: Image | Undecoded, base_ns: int, problems: list[str]
    ) -> View:
        """Return an image with its geometry, for a frame at `base_ns`."""
        camera = self.camera(name)
        lens = camera.lens and camera.lens.fitted_to(image.shape[1], image.shape[0])
        if camera.lens and not lens:
            problems.append(f"camera {name}: some images do not have the size of its calibration")
        base_from_frame = self._placed(camera.frame_id, stamp_ns, base_ns, problems)
        placed = None if base_from_frame is None else base_from_frame @ camera.frame_from_camera
        return View(stamp_ns, image, lens, placed, copy_of=camera.copy_of)

    def scan(
        self, name: str, stamp_ns: int, cloud: Cloud, base_ns: int, problems: list[str]
    ) -> Scan:
        """Return a cloud with its geometry, for a frame at `base_ns`."""
        frame_id = self.lidars.get(name, name)
        placed = self._placed(frame_id, stamp_ns, base_ns, problems)
        return Scan(stamp_ns, cloud, placed, self.beam_origin(frame_id, stamp_ns))

    def _placed(
        self, frame_id: str, stamp_ns: int, base_ns: int, problems: list[str]
    ) -> Array | None:
        placed = self.base_from(frame_id, stamp_ns, base_ns)
        if placed is None and self.transforms.joined(BASE, frame_id):
            problems.append(
                f"some data in frame {frame_id} is not fused, as no transform covers its time"
            )
        return placed

    def beam_origin(self, frame_id: str, stamp_ns: int) -> Array | None:
        """Return where the beams of a cloud in this frame start, or None if that is unknown.

        A cloud in `odom` or `base_link` does not have its sensor at zero.
        """
        transforms = self.transforms
        if frame_id not in transforms.ancestry(BASE) and not WORLD_FRAME.fullmatch(frame_id):
            return np.zeros(3)
        if _LIDAR_FRAME.search(frame_id):
            return np.zeros(3)
        mounts = sorted(
            filter(_LIDAR_FRAME.search, transforms.frames), key=lambda f: "top" not in f
        )
        for mount in (*mounts, *(camera.frame_id for camera in self.cameras.values()), BASE):
            if (placed := transforms.lookup(frame_id, mount, stamp_ns)) is not None:
                return np.asarray(placed[:3, 3])
        return None

    def companions(self, cameras: Sequence[str]) -> list[str]:
        """Return these cameras with those that give them depth: originals and stereo partners."""
        names = [*cameras, *filter(None, (self.camera(name).copy_of for name in cameras))]
        for left, pair in self.stereo.items():
            if left in names or pair.right in names:
                names += [left, pair.right]
        return list(dict.fromkeys(names))


def optical_frame(transforms: Transforms, frame_id: str, level_frame: str) -> Array | None:
    """Return `frame_from_camera` if the frame is x-forward and z-up in place of optical.

    `level_frame` is one whose z points up.
    """
    level_from_frame = transforms.lookup(level_frame, frame_id, _any_stamp(transforms))
    if "optical" in frame_id or level_from_frame is None or level_from_frame[2, 2] < 0.7:
        return None
    children = (c for c, p in transforms.parents.items() if p == frame_id and "optical" in c)
    poses = [transforms.fixed[child] for child in children if child in transforms.fixed]
    return poses[0] if len(poses) == 1 else mounted()


def _any_stamp(transforms: Transforms) -> int:
    """Return a time at which the tree is most likely whole."""
    starts = (track.stamps_ns[0] for track in transforms.tracks.values() if track.moves)
    return max(starts, default=0)
