"""KITTI's files: calibration, labels, clouds and poses. The left colour camera is number 2."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mufora.errors import InputError
from mufora.files import read_bytes, read_text
from mufora.frames import Array, Cloud, Detections, Lens
from mufora.frames.arrays import MAX_POINTS
from mufora.frames.classes import common_name
from mufora.frames.detections import ANY_CLASS
from mufora.frames.frame import Stereo
from mufora.frames.poses import mounted, pose, rotations
from mufora.frames.rig import LEFT, RIGHT, Camera, Rig
from mufora.frames.solids import Solid, rectangle
from mufora.frames.transforms import BASE

LIDAR = "lidar0"
_BASE_FROM_CAMERA = mounted(height_m=1.65)
_POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity")])
_EARTH_RADIUS_M = 6378137.0
_OCCLUSION = {"0": 0.0, "1": 0.25, "2": 0.65}  # Fully visible, partly and largely hidden.
# Neither a hit nor a false alarm for these classes, as in KITTI's own evaluation.
_IGNORED = {
    "dontcare": (ANY_CLASS,),
    "misc": (ANY_CLASS,),
    "van": ("car", "truck"),
    "person sitting": ("person",),
    "cyclist": ("person", "bicycle"),
}


_OTHER_NAMES = {
    "r0_rect": ("r_rect", "r_rect_00"),
    "tr_velo_to_cam": ("tr_velo_cam", "tr"),
    "tr_imu_to_velo": ("tr_imu_velo",),
}
Line = tuple[int, list[str]]


def read_velodyne(path: Path) -> Cloud:
    if path.suffix == ".txt":  # In an unrectified drive.
        try:
            numbers = np.array(read_text(path).split(), "<f4")
            return numbers.reshape(-1, 4).view(_POINT).ravel()
        except ValueError as error:
            raise InputError(f"{path}: not rows of four numbers; copy it again") from error
    content = read_bytes(path, MAX_POINTS * _POINT.itemsize)
    if len(content) % _POINT.itemsize:
        raise InputError(f"{path}: cut off within a point; copy it again")
    return np.frombuffer(content, _POINT)


class Calibration:
    """A file of `name: numbers` lines."""

    def __init__(self, path: Path) -> None:
        rows = (line.replace(":", " ", 1).split() for line in read_text(path).splitlines())
        self._path, self._rows = path, {row[0].lower(): row[1:] for row in rows if row}
        for name, others in _OTHER_NAMES.items():
            for other in self._rows.keys() & others:
                self._rows.setdefault(name, self._rows[other])

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._rows

    def numbers(self, name: str, *shape: int) -> Array:
        try:
            return np.asarray_chkfinite(self._rows[name.lower()], float).reshape(shape)
        except (KeyError, ValueError) as error:
            cause = f"no line {name} with {np.prod(shape)} numbers"
            raise InputError(f"{self._path}: {cause}; use KITTI's own file") from error

    def rigid(self, ending: str = "") -> Array:
        return pose(self.numbers(f"R{ending}", 3, 3), self.numbers(f"T{ending}", 3))


def benchmark_rig(file: Path, size: tuple[int, int]) -> tuple[Rig, Array]:
    """Of the object, tracking and odometry sets. The last has its LiDAR's pose rectified."""
    values = Calibration(file)
    from_lidar = values.numbers("Tr_velo_to_cam", 3, 4)
    if "Tr" not in values:
        from_lidar = values.numbers("R0_rect", 3, 3) @ from_lidar
    return _rectified_rig(values.numbers("P2", 3, 4), values.numbers("P3", 3, 4), from_lidar, size)


def drive_rig(day: Path, size: tuple[int, int]) -> Rig:
    """The images' size tells whether they are rectified."""
    values = Calibration(day / "calib_cam_to_cam.txt")
    from_lidar = Calibration(day / "calib_velo_to_cam.txt").rigid()
    if "S_02" not in values or size != tuple(values.numbers("S_02", 2)):
        left, right = values.numbers("P_rect_02", 3, 4), values.numbers("P_rect_03", 3, 4)
        return _rectified_rig(left, right, values.numbers("R0_rect", 3, 3) @ from_lidar[:3], size)[
            0
        ]
    first, second = (
        _lens(values.numbers(f"K_{n}", 3, 3), size).with_distortion(
            values.numbers(f"D_{n}", 5).tolist()
        )
        for n in ("02", "03")
    )
    level = _BASE_FROM_CAMERA @ pose(values.numbers("R_rect_02", 3, 3), (0, 0, 0))
    rig = Rig.around_camera(first, level, None, {LIDAR: values.rigid("_02") @ from_lidar})
    rig.transforms.fix(
        RIGHT, BASE, level @ values.rigid("_02") @ np.linalg.inv(values.rigid("_03"))
    )
    cameras = {**rig.cameras, RIGHT: Camera(RIGHT, second)}
    return Rig(cameras, rig.lidars, {LEFT: Stereo(RIGHT, 0.0)}, rig.transforms)


def _lens(matrix: Array, size: tuple[int, int]) -> Lens:
    return Lens(*size, *matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist())


def _rectified_rig(
    left: Array, right: Array, rectified_from_lidar: Array, size: tuple[int, int]
) -> tuple[Rig, Array]:
    """Also return the offset from the rectified reference camera, in which labels are given."""
    offset, other = (np.linalg.lstsq(p[:, :3], p[:, 3], rcond=None)[0] for p in (left, right))
    from_lidar = pose(rectified_from_lidar[:, :3], rectified_from_lidar[:, 3] + offset)
    lens = _lens(left, size)
    baseline_m = float(offset[0] - other[0])
    return Rig.around_camera(lens, _BASE_FROM_CAMERA, baseline_m, {LIDAR: from_lidar}), offset


def lines_of(path: Path) -> Iterator[Line]:
    rows = enumerate(map(str.split, read_text(path).splitlines()), 1)
    return ((number, words) for number, words in rows if words)


def read_labels(lines: list[Line], path: Path, offset: Array, tracked: bool = False) -> Detections:
    """A line of the tracking set starts with its frame and its track."""
    rows = []
    for number, whole in lines:
        words, track = (whole[2:], "".join(whole[1:2])) if tracked else (whole, "")
        try:
            *box, height, width, length, x, y, z, yaw = np.asarray_chkfinite(
                words[4:15], float
            ).reshape(11)
        except ValueError as error:
            raise InputError(
                f"{path}, line {number}: not a class and 14 numbers; fix it"
            ) from error
        sin, cos = np.sin(yaw), np.cos(yaw)
        upright = np.array([[cos, sin, 0], [0, 0, -1], [-sin, cos, 0]])
        placed = pose(upright, np.array([x, y - height / 2, z]) + offset)
        solid = Solid("", 1, placed, rectangle(length, width), height)
        nearest = solid.nearest_point() if height > 0 else np.full(3, np.nan)
        name, occlusion = common_name(words[0]), _OCCLUSION.get(words[2], np.nan)
        if tracked and words[0].lower() == "person":  # One who sits.
            name = "person sitting"
        for label in _IGNORED.get(name, (name,)):
            rows.append(
                (
                    box,
                    name not in _IGNORED,
                    label,
                    nearest,
                    "" if track == "-1" else track,
                    occlusion,
                )
            )
    return Detections.of(*zip(*rows, strict=True))


def gps_poses(records: list[str], origin: Path) -> Iterator[Array]:
    """Yield the IMU's poses in metres east, north and up of the first."""
    try:
        rows = np.asarray_chkfinite([record.split()[:6] for record in records], float).reshape(
            -1, 6
        )
    except ValueError as error:
        raise InputError(f"{origin}: not GPS and IMU records; copy them again") from error
    for here in rows:  # Latitude, longitude, altitude, roll, pitch and yaw.
        north, east = np.radians(here[:2] - rows[0, :2]) * _EARTH_RADIUS_M
        position = east * np.cos(np.radians(rows[0, 0])), north, here[2] - rows[0, 2]
        yield pose(rotations().from_euler("xyz", here[3:]).as_matrix(), position)
