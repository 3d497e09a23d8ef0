"""Where each of KITTI's sets keeps its files."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import timezone
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.files import read_text
from mufora.frames import Array, Conditions, Detections
from mufora.frames.images import layout_of, read_image
from mufora.frames.poses import pose, shifted, to_numbers
from mufora.frames.rig import LEFT, RIGHT, Rig
from mufora.frames.transforms import BASE
from mufora.options import SourceOptions
from mufora.sources import cells
from mufora.sources.kitti import files
from mufora.sources.kitti.files import LIDAR, Calibration
from mufora.sources.labels import by_frame
from mufora.sources.sequence import Sequence, Source, files_in
from mufora.sources.stream import Stream, unstamped

_CLEAR_DAY = Conditions("dry", "light", rain_rate_mmh=0.0)
_READ = ("image_*", "velodyne*", "label_*", "calib", "oxts")


def open_path(path: Path, options: SourceOptions) -> Source | None:
    if path.name in ("image_2", "image_02") and path.is_dir():
        return None  # Asked for as a plain image folder.

    def holding(name: str, depths: int) -> list[Path]:
        return [p.parent for depth in range(depths) for p in sorted(path.glob("*/" * depth + name))]

    splits, others = holding("image_2", 4), holding("image_02", 3)
    drives = [folder for folder in others if (folder / "image_02/data").is_dir()]
    sequences = [
        *(_odometry(f) if (f / "times.txt").exists() else _object_split(f) for f in splits),
        *map(_drive, drives),
        *(
            _tracking(folder, own.name, several=len(others) > 1)
            for folder in others
            for own in sorted(folder.glob("image_02/[0-9]*/"))
            if own.is_dir()
        ),
    ]

    def read() -> list[Path]:
        patterns = [*_READ, *(f"{pattern}/*/" for pattern in _READ)]
        folders = [f for place in (*splits, *others) for p in patterns for f in place.glob(p)]
        days = sorted({*(drive.absolute().parent for drive in drives), *splits})
        return [*files_in(*folders), *(f for day in days for f in sorted(day.glob("*.txt")))]

    return Source(str(path), "kitti", sequences, [], read) if sequences else None


def _ending(folder: Path) -> str:
    """Tools that export in KITTI's layout keep JPEG files as they are."""
    return next((e for e in (".png", ".jpg", ".jpeg") if any(folder.glob(f"[!.]*{e}"))), ".png")


def _size(folder: Path, name: str) -> tuple[int, int]:
    return layout_of(folder / f"{name}{_ending(folder)}").size


def _names(folder: Path) -> list[str]:
    names = sorted(file.stem for file in folder.glob(f"[!.]*{_ending(folder)}"))
    if not names:
        raise InputError(
            f"{folder}: no PNG or JPEG images; unpack KITTI's left colour images there"
        )
    return names


def _numbered(name: str, places: list[Path], names: list[str], stamps_ns: Array) -> Sequence:
    """The left images, right images and clouds in `places` belong together by their names."""

    def stream(folder: Path, ending: str, read: Any) -> Stream[Any]:
        return Stream.of_files(stamps_ns, folder, [own + ending for own in names], read)

    cameras = zip((LEFT, RIGHT), places, strict=False)
    return Sequence(
        name,
        stamps_ns,
        {
            side: stream(folder, _ending(folder), read_image)
            for side, folder in cameras
            if folder.is_dir()
        },
        {LIDAR: stream(places[2], ".bin", files.read_velodyne)} if places[2].is_dir() else {},
        (LEFT,),
        conditions=_CLEAR_DAY,
        names=names,
    )


def _object_split(folder: Path) -> Sequence:
    names = _names(folder / "image_2")
    stamps_ns, ending = unstamped(len(names)), _ending(folder / "image_2")

    @lru_cache(maxsize=8)
    def geometry(index: int) -> tuple[Rig, Array]:
        if not (folder / "calib").is_dir():
            return Rig(), np.zeros(3)
        size = layout_of(folder / "image_2" / f"{names[index]}{ending}").size
        return files.benchmark_rig(folder / "calib" / f"{names[index]}.txt", size)

    def labels(index: int) -> Detections:
        file = folder / "label_2" / f"{names[index]}.txt"
        return files.read_labels(list(files.lines_of(file)), file, geometry(index)[1])

    places = [folder / name for name in ("image_2", "image_3", "velodyne")]
    return replace(
        _numbered(folder.absolute().name, places, names, stamps_ns),
        rig_at=lambda stamp_ns: geometry(int(np.searchsorted(stamps_ns, stamp_ns)))[0],
        labels=by_frame(LEFT, labels) if (folder / "label_2").is_dir() else None,
        stamped=False,
    )


def _tracking(split: Path, number: str, several: bool) -> Sequence:
    places = [split / name / number for name in ("image_02", "image_03", "velodyne")]
    names = _names(places[0])
    calibration, label_file, gps = (
        split / f"{n}/{number}.txt" for n in ("calib", "label_02", "oxts")
    )
    every_ns = unstamped(_numbers(names, places[0]).max() + 1)

    @cache
    def geometry() -> tuple[Rig, Array]:
        if not calibration.exists():
            return Rig(), np.zeros(3)
        rig, offset = files.benchmark_rig(calibration, _size(places[0], names[0]))
        if gps.exists():
            lidar_from_imu = Calibration(calibration).numbers("Tr_imu_to_velo", 3, 4)
            imu = rig.transforms.fixed[LIDAR] @ pose(lidar_from_imu[:, :3], lidar_from_imu[:, 3])
            records = [" ".join(words) for _, words in files.lines_of(gps)]
            _add_poses(rig, every_ns, files.gps_poses(records, gps), imu)
        return rig, offset

    @cache
    def by_number() -> dict[str, list[files.Line]]:
        lines = defaultdict(list)
        for line in files.lines_of(label_file):
            lines[line[1][0].lstrip("0")].append(line)
        return lines

    def labels(index: int) -> Detections:
        lines = by_number()[names[index].lstrip("0")]
        return files.read_labels(lines, label_file, geometry()[1], tracked=True)

    name = f"{split.name}_{number}" if several else number
    return replace(
        _numbered(name, places, names, every_ns[_numbers(names, places[0])]),
        rig_at=lambda stamp_ns: geometry()[0],
        labels=by_frame(LEFT, labels) if label_file.exists() else None,
    )


def _odometry(folder: Path) -> Sequence:
    places, whole = [folder / n for n in ("image_2", "image_3", "velodyne")], folder.absolute()
    names, poses = _names(places[0]), whole.parent.parent / "poses" / f"{whole.name}.txt"
    every_ns = unstamped(1)[0] + (_table(folder / "times.txt", 1).ravel() * 1e9).astype(np.int64)
    if (numbers := _numbers(names, places[0])).max() >= len(every_ns):
        raise InputError(f"{folder / 'times.txt'}: has no time for each image; unpack it again")

    @cache
    def rig() -> Rig:
        size = _size(places[0], names[0])
        own, offset = files.benchmark_rig(folder / "calib.txt", size)
        if poses.exists():  # Of the reference camera, from where that started.
            camera = own.transforms.fixed[LEFT] @ shifted(*offset)
            rows = _table(poses, 12).reshape(-1, 3, 4)
            _add_poses(own, every_ns, (camera @ pose(r[:, :3], r[:, 3]) for r in rows), camera)
        return own

    return replace(_numbered(whole.name, places, names, every_ns[numbers]), rig_at=lambda ns: rig())


def _drive(folder: Path) -> Sequence:
    names, day = _names(folder / "image_02/data"), folder.absolute().parent
    # The files of a synchronised drive belong together by number. The others have their own times.
    is_synced = not any(folder.glob("velodyne_points/data/*.txt")) and "extract" not in folder.name

    def stamps(place: str, found: list[Path]) -> Array:
        return _stamps(folder / ("image_02" if is_synced else place), [f.stem for f in found])

    def streams(places: dict[str, str], read: Any) -> dict[str, Stream[Any]]:
        found = {name: sorted((folder / p).glob("data/[0-9]*.???")) for name, p in places.items()}
        return {
            name: Stream.of_files(
                stamps(places[name], own), own[0].parent, [f.name for f in own], read
            )
            for name, own in found.items()
            if own
        }

    @cache
    def rig() -> Rig:
        if not (day / "calib_cam_to_cam.txt").exists():
            return Rig()
        own = files.drive_rig(day, _size(folder / "image_02/data", names[0]))
        if records := sorted(folder.glob("oxts/data/[0-9]*.txt")):
            imu = own.transforms.fixed[LIDAR] @ Calibration(day / "calib_imu_to_velo.txt").rigid()
            poses = files.gps_poses(list(map(read_text, records)), folder / "oxts")
            _add_poses(own, stamps("oxts", records), poses, imu)
        return own

    return Sequence(
        folder.absolute().name,
        _stamps(folder / "image_02", names),
        streams({LEFT: "image_02", RIGHT: "image_03"}, read_image),
        streams({LIDAR: "velodyne_points"}, files.read_velodyne),
        (LEFT,),
        lambda stamp_ns: rig(),
        _CLEAR_DAY,
        stamped=(folder / "image_02/timestamps.txt").exists(),
    )


def _add_poses(rig: Rig, stamps_ns: Array, poses: Iterable[Array], base_from_posed: Array) -> None:
    posed_from_base = np.linalg.inv(base_from_posed)
    for stamp_ns, map_from_posed in zip(stamps_ns.tolist(), poses, strict=False):
        rig.transforms.add(BASE, "map", stamp_ns, to_numbers(map_from_posed @ posed_from_base))


def _numbers(names: list[str], folder: Path) -> Array:
    if not all(name.isdecimal() and len(name.lstrip("0")) < 8 for name in names):
        raise InputError(f"{folder}: its files are not numbered; keep KITTI's own names")
    return np.array(names, int)


def _table(file: Path, columns: int) -> Array:
    try:
        return np.asarray_chkfinite(read_text(file).split(), float).reshape(-1, columns)
    except ValueError as error:
        raise InputError(f"{file}: not rows of {columns} numbers; unpack it again") from error


def _stamps(folder: Path, names: list[str]) -> Array:
    file = folder / "timestamps.txt"
    numbers = _numbers(names, folder)
    try:
        if not file.exists():
            return np.asarray(unstamped(numbers.max() + 1)[numbers])
        lines = [line.strip() for line in read_text(file).splitlines() if line.strip()]
        stamps_ns = cells.stamps_ns(lines, ",", timezone.utc, "")
        return np.array([stamps_ns[number] for number in numbers], np.int64)
    except (ValueError, IndexError) as error:
        raise InputError(f"{file}: has no time for each numbered file; unpack it again") from error
