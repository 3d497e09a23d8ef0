"""KITTI's object benchmark and its raw drives. The left colour camera is number 2."""

from datetime import timezone
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.files import read_bytes, read_text
from mufora.frames import Array, Calibration, Camera, Cloud, Conditions, Detections
from mufora.frames.arrays import MAX_POINTS
from mufora.frames.calibration import mounted, pose
from mufora.frames.classes import common_name
from mufora.frames.detections import ANY_CLASS
from mufora.frames.frame import LABELS, LEFT, RIGHT
from mufora.frames.images import image_size, read_image
from mufora.frames.solids import nearest_point
from mufora.sources import spelling
from mufora.sources.sequence import Sequence, Source, Stream, unstamped

LIDAR = "lidar0"
_CLEAR_DAY = Conditions("dry", "light", rain_rate_mmh=0.0)
_BASE_FROM_CAMERA = mounted(height_m=1.65)
_POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity")])
_EARTH_RADIUS_M = 6378137.0
# Neither a hit nor a false alarm for these classes, as in KITTI's own evaluation.
_IGNORED = {
    "dontcare": (ANY_CLASS,),
    "misc": (ANY_CLASS,),
    "van": ("car", "truck"),
    "person sitting": ("person",),
    "cyclist": ("person", "bicycle"),
}


def open_kitti(path: Path) -> Source | None:
    if path.name in ("image_2", "image_02") and path.is_dir():
        return None  # Asked for as a plain image folder.
    splits = [p.parent for pattern in ("image_2", "*/image_2") for p in sorted(path.glob(pattern))]
    drives = [p.parent for depth in range(3) for p in sorted(path.glob("*/" * depth + "image_02"))]
    sequences = [
        *map(_split, splits),
        *(_drive(d) for d in drives if (d / "image_02/data").is_dir()),
    ]
    return Source(str(path), "kitti", sequences) if sequences else None


def _names(folder: Path) -> list[str]:
    names = sorted(file.stem for file in folder.glob("[!.]*.png"))
    if not names:
        raise InputError(f"{folder}: no PNG images; unpack KITTI's left colour images there")
    return names


def _split(folder: Path) -> Sequence:
    names = _names(folder / "image_2")
    stamps_ns = unstamped(len(names))

    @lru_cache(maxsize=8)
    def geometry(index: int) -> tuple[Calibration, Array] | None:
        file = folder / "calib" / f"{names[index]}.txt"
        if not file.parent.is_dir():
            return None
        values, size = _Values(file), image_size(folder / "image_2" / f"{names[index]}.png")
        from_lidar = values.matrix("R0_rect", 3) @ values.matrix("Tr_velo_to_cam", 4)
        return _calibration(values.matrix("P2", 4), values.matrix("P3", 4), from_lidar, size)

    def labels(file: Path) -> Detections:
        known = geometry(positions[file.stem])
        return _labels(file, known[1] if known else np.zeros(3))

    positions = {name: index for index, name in enumerate(names)}
    kinds = {
        LEFT: ("image_2", ".png", read_image),
        RIGHT: ("image_3", ".png", read_image),
        LIDAR: ("velodyne", ".bin", read_velodyne),
        LABELS: ("label_2", ".txt", labels),
    }
    streams = {
        name: Stream.of_files(stamps_ns, folder / place, [n + ending for n in names], read)
        for name, (place, ending, read) in kinds.items()
        if (folder / place).is_dir()
    }
    return Sequence(
        folder.absolute().name,
        stamps_ns,
        streams,
        _CLEAR_DAY,
        lambda index: known[0] if (known := geometry(index)) else None,
        names,
        stamped=False,
    )


def _drive(folder: Path) -> Sequence:
    names, day = _names(folder / "image_02/data"), folder.absolute().parent
    stamps_ns = _stamps(folder / "image_02", names)
    streams: dict[str, Stream[Any]] = {}
    for name, place in ((LEFT, "image_02"), (RIGHT, "image_03"), (LIDAR, "velodyne_points")):
        files = sorted(f.name for f in (folder / place).glob("data/[0-9]*.[pb][ni][gn]"))
        if files:
            # The files of a synchronised drive belong together by number.
            own_ns = _stamps(folder / "image_02", [Path(file).stem for file in files])
            read = read_velodyne if name == LIDAR else read_image
            streams[name] = Stream.of_files(own_ns, folder / place / "data", files, read)

    @cache
    def calibration() -> Calibration | None:
        if not (day / "calib_cam_to_cam.txt").exists():
            return None
        values = _Values(day / "calib_cam_to_cam.txt")
        from_lidar = (
            values.matrix("R_rect_00", 3) @ _Values(day / "calib_velo_to_cam.txt").rigid()[:3]
        )
        left, right = values.matrix("P_rect_02", 4), values.matrix("P_rect_03", 4)
        size = image_size(folder / "image_02/data" / f"{names[0]}.png")
        return _calibration(left, right, from_lidar, size)[0]

    def world_from_camera(index: int) -> Array | None:
        file, known = folder / "oxts/data" / f"{names[index]}.txt", calibration()
        if known is None or not file.exists():
            return None
        camera_from_imu = (
            known.camera_from_lidar[LIDAR] @ _Values(day / "calib_imu_to_velo.txt").rigid()
        )
        return np.asarray(
            _world_from_imu(file, min(file.parent.glob("*.txt"))) @ np.linalg.inv(camera_from_imu)
        )

    return Sequence(
        folder.absolute().name,
        stamps_ns,
        streams,
        _CLEAR_DAY,
        lambda index: calibration(),
        stamped=(folder / "image_02/timestamps.txt").exists(),
        poses=world_from_camera,
        moving=True,
    )


def _stamps(folder: Path, names: list[str]) -> Array:
    file = folder / "timestamps.txt"
    try:
        numbers = np.array(names, int)
        if not file.exists():
            return np.asarray(unstamped(numbers.max() + 1)[numbers])
        lines = [line.strip() for line in read_text(file).splitlines() if line.strip()]
        stamps_ns = spelling.stamps_ns(lines, ",", timezone.utc, "")
        return np.array([stamps_ns[number] for number in numbers], np.int64)
    except (ValueError, IndexError) as error:
        raise InputError(f"{file}: has no time for each numbered file; unpack it again") from error


def read_velodyne(path: Path) -> Cloud:
    content = read_bytes(path, MAX_POINTS * _POINT.itemsize)
    if len(content) % _POINT.itemsize:
        raise InputError(f"{path}: cut off within a point; copy it again")
    return np.frombuffer(content, _POINT)


class _Values:
    """A file of `name: numbers` lines."""

    def __init__(self, path: Path) -> None:
        rows = (line.replace(":", " ", 1).split() for line in read_text(path).splitlines())
        self._path, self._rows = path, {row[0].lower(): row[1:] for row in rows if row}

    def matrix(self, name: str, columns: int) -> Array:
        try:
            return np.asarray_chkfinite(self._rows[name.lower()], float).reshape(3, columns)
        except (KeyError, ValueError) as error:
            cause = f"no line {name} with {3 * columns} numbers"
            raise InputError(f"{self._path}: {cause}; use KITTI's own file") from error

    def rigid(self) -> Array:
        return pose(self.matrix("R", 3), self.matrix("T", 1).ravel())


def _calibration(
    left: Array, right: Array, rectified_from_lidar: Array, size: tuple[int, int]
) -> tuple[Calibration, Array]:
    """Also return the offset from the rectified reference camera, in which labels are given."""
    offset, other = (np.linalg.lstsq(p[:, :3], p[:, 3], rcond=None)[0] for p in (left, right))
    from_lidar = pose(rectified_from_lidar[:, :3], rectified_from_lidar[:, 3] + offset)
    camera = Camera(*size, *left[[0, 1, 0, 1], [0, 1, 2, 2]].tolist())
    return Calibration(
        camera, float(offset[0] - other[0]), {LIDAR: from_lidar}, _BASE_FROM_CAMERA
    ), offset


def _labels(path: Path, offset: Array) -> Detections:
    rows = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (words := line.split()):
            continue
        try:
            *box, height, width, length, x, y, z, yaw = np.asarray_chkfinite(
                words[4:15], float
            ).reshape(11)
        except ValueError as error:
            raise InputError(
                f"{path}, line {number}: not a class and 14 numbers; fix it"
            ) from error
        sin, cos = np.sin(yaw), np.cos(yaw)
        axes = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
        placed = pose(axes, np.array([x, y - height / 2, z]) + offset)
        size_m = np.array([length, height, width])
        nearest = nearest_point(placed, size_m) if height > 0 else np.full(3, np.nan)
        name = common_name(words[0])
        rows += [
            (box, name not in _IGNORED, label, nearest) for label in _IGNORED.get(name, (name,))
        ]
    return Detections.of(*zip(*rows, strict=True))


def _world_from_imu(file: Path, first: Path) -> Array:
    """Return the pose in metres east, north and up of the drive's start."""
    from scipy.spatial.transform import Rotation

    try:
        here, start = (np.array(read_text(f).split()[:6], float).reshape(6) for f in (file, first))
    except ValueError as error:
        raise InputError(f"{file}: not a GPS and IMU record; copy it again") from error
    north, east = np.radians(here[:2] - start[:2]) * _EARTH_RADIUS_M
    position = east * np.cos(np.radians(start[0])), north, here[2] - start[2]
    return pose(Rotation.from_euler("xyz", here[3:]).as_matrix(), position)
