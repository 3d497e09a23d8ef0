"""KITTI's object benchmark and its raw drives. The left colour camera is number 2."""

from datetime import timezone
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.files import read_bytes, read_text
from mufora.frames import Array, Cloud, Conditions, Detections, Lens
from mufora.frames.arrays import MAX_POINTS
from mufora.frames.classes import common_name
from mufora.frames.detections import ANY_CLASS
from mufora.frames.images import image_size, read_image
from mufora.frames.poses import mounted, pose, rotations, to_numbers
from mufora.frames.rig import LEFT, RIGHT, Rig
from mufora.frames.solids import Solid, rectangle
from mufora.frames.transforms import BASE
from mufora.options import SourceOptions
from mufora.sources import cells
from mufora.sources.labels import by_frame
from mufora.sources.sequence import Sequence, Source, files_in
from mufora.sources.stream import Stream, unstamped

LIDAR = "lidar0"
_CLEAR_DAY = Conditions("dry", "light", rain_rate_mmh=0.0)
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


def open_path(path: Path, options: SourceOptions) -> Source | None:
    if path.name in ("image_2", "image_02") and path.is_dir():
        return None  # Asked for as a plain image folder.
    splits = [p.parent for pattern in ("image_2", "*/image_2") for p in sorted(path.glob(pattern))]
    drives = [p.parent for depth in range(3) for p in sorted(path.glob("*/" * depth + "image_02"))]
    sequences = [
        *map(_split, splits),
        *(_drive(d) for d in drives if (d / "image_02/data").is_dir()),
    ]

    def files() -> list[Path]:
        patterns = (
            "image_*",
            "image_*/data",
            "velodyne*",
            "velodyne*/data",
            "label_2",
            "calib",
            "oxts/data",
        )
        folders = [f for place in (*splits, *drives) for p in patterns for f in place.glob(p)]
        days = {drive.absolute().parent for drive in drives}
        return [
            *files_in(*folders),
            *(f for day in sorted(days) for f in sorted(day.glob("calib_*.txt"))),
        ]

    return Source(str(path), "kitti", sequences, [], files) if sequences else None


def _names(folder: Path) -> list[str]:
    names = sorted(file.stem for file in folder.glob("[!.]*.png"))
    if not names:
        raise InputError(f"{folder}: no PNG images; unpack KITTI's left colour images there")
    return names


def _split(folder: Path) -> Sequence:
    names = _names(folder / "image_2")
    stamps_ns = unstamped(len(names))

    @lru_cache(maxsize=8)
    def geometry(index: int) -> tuple[Rig, Array]:
        file = folder / "calib" / f"{names[index]}.txt"
        if not file.parent.is_dir():
            return Rig(), np.zeros(3)
        values, size = _Values(file), image_size(folder / "image_2" / f"{names[index]}.png")
        from_lidar = values.matrix("R0_rect", 3) @ values.matrix("Tr_velo_to_cam", 4)
        return _rig(values.matrix("P2", 4), values.matrix("P3", 4), from_lidar, size)

    def labels(index: int) -> Detections:
        return _labels(folder / "label_2" / f"{names[index]}.txt", geometry(index)[1])

    def streams(places: dict[str, str], ending: str, read: Any) -> dict[str, Stream[Any]]:
        return {
            name: Stream.of_files(stamps_ns, folder / place, [n + ending for n in names], read)
            for name, place in places.items()
            if (folder / place).is_dir()
        }

    return Sequence(
        folder.absolute().name,
        stamps_ns,
        streams({LEFT: "image_2", RIGHT: "image_3"}, ".png", read_image),
        streams({LIDAR: "velodyne"}, ".bin", read_velodyne),
        (LEFT,),
        lambda stamp_ns: geometry(int(np.searchsorted(stamps_ns, stamp_ns)))[0],
        _CLEAR_DAY,
        by_frame(LEFT, labels) if (folder / "label_2").is_dir() else None,
        names=names,
        stamped=False,
    )


def _drive(folder: Path) -> Sequence:
    names = _names(folder / "image_02/data")

    def streams(places: dict[str, str], read: Any) -> dict[str, Stream[Any]]:
        found = {}
        for name, place in places.items():
            if files := sorted(f.name for f in (folder / place).glob("data/[0-9]*.[pb][ni][gn]")):
                # The files of a synchronised drive belong together by number.
                stamps_ns = _stamps(folder / "image_02", [Path(file).stem for file in files])
                found[name] = Stream.of_files(stamps_ns, folder / place / "data", files, read)
        return found

    rig = cache(lambda: _drive_rig(folder, names[0]))
    return Sequence(
        folder.absolute().name,
        _stamps(folder / "image_02", names),
        streams({LEFT: "image_02", RIGHT: "image_03"}, read_image),
        streams({LIDAR: "velodyne_points"}, read_velodyne),
        (LEFT,),
        lambda stamp_ns: rig(),
        _CLEAR_DAY,
        stamped=(folder / "image_02/timestamps.txt").exists(),
    )


def _drive_rig(folder: Path, first_image: str) -> Rig:
    day = folder.absolute().parent
    if not (day / "calib_cam_to_cam.txt").exists():
        return Rig()
    values = _Values(day / "calib_cam_to_cam.txt")
    from_lidar = values.matrix("R_rect_00", 3) @ _Values(day / "calib_velo_to_cam.txt").rigid()[:3]
    left, right = values.matrix("P_rect_02", 4), values.matrix("P_rect_03", 4)
    rig = _rig(left, right, from_lidar, image_size(folder / f"image_02/data/{first_image}.png"))[0]
    if records := sorted(folder.glob("oxts/data/[0-9]*.txt")):
        lidar_from_imu = _Values(day / "calib_imu_to_velo.txt").rigid()
        imu_from_base = np.linalg.inv(rig.transforms.fixed[LIDAR] @ lidar_from_imu)
        stamps_ns = _stamps(folder / "image_02", [file.stem for file in records])
        start = _gps_record(records[0])
        for file, stamp_ns in zip(records, stamps_ns.tolist(), strict=True):
            map_from_base = _map_from_imu(_gps_record(file), start) @ imu_from_base
            rig.transforms.add(BASE, "map", stamp_ns, to_numbers(map_from_base))
    return rig


def _stamps(folder: Path, names: list[str]) -> Array:
    file = folder / "timestamps.txt"
    try:
        numbers = np.array(names, int)
        if not file.exists():
            return np.asarray(unstamped(numbers.max() + 1)[numbers])
        lines = [line.strip() for line in read_text(file).splitlines() if line.strip()]
        stamps_ns = cells.stamps_ns(lines, ",", timezone.utc, "")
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


def _rig(
    left: Array, right: Array, rectified_from_lidar: Array, size: tuple[int, int]
) -> tuple[Rig, Array]:
    """Also return the offset from the rectified reference camera, in which labels are given."""
    offset, other = (np.linalg.lstsq(p[:, :3], p[:, 3], rcond=None)[0] for p in (left, right))
    from_lidar = pose(rectified_from_lidar[:, :3], rectified_from_lidar[:, 3] + offset)
    lens = Lens(*size, *left[[0, 1, 0, 1], [0, 1, 2, 2]].tolist())
    baseline_m = float(offset[0] - other[0])
    return Rig.around_camera(lens, _BASE_FROM_CAMERA, baseline_m, {LIDAR: from_lidar}), offset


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
        upright = np.array([[cos, sin, 0], [0, 0, -1], [-sin, cos, 0]])
        placed = pose(upright, np.array([x, y - height / 2, z]) + offset)
        solid = Solid("", 1, placed, rectangle(length, width), height)
        nearest = solid.nearest_point() if height > 0 else np.full(3, np.nan)
        name, occlusion = common_name(words[0]), _OCCLUSION.get(words[2], np.nan)
        for label in _IGNORED.get(name, (name,)):
            rows.append((box, name not in _IGNORED, label, nearest, "", occlusion))
    return Detections.of(*zip(*rows, strict=True))


def _gps_record(file: Path) -> Array:
    """Return latitude, longitude, altitude, roll, pitch and yaw."""
    try:
        return np.asarray_chkfinite(read_text(file).split()[:6], float).reshape(6)
    except ValueError as error:
        raise InputError(f"{file}: not a GPS and IMU record; copy it again") from error


def _map_from_imu(here: Array, start: Array) -> Array:
    """Return the pose in metres east, north and up of the drive's start."""
    north, east = np.radians(here[:2] - start[:2]) * _EARTH_RADIUS_M
    position = east * np.cos(np.radians(start[0])), north, here[2] - start[2]
    return pose(rotations().from_euler("xyz", here[3:]).as_matrix(), position)
