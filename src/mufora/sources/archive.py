"""The MuFoRa archive: the whole tree, a part of it, or one sequence folder."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.frames import Conditions, mufora_rig
from mufora.frames.images import read_image
from mufora.frames.rig import LEFT, RIGHT, Rig
from mufora.options import SourceOptions
from mufora.sources.archive_calibration import CAMERA_ONLY, read_calibration
from mufora.sources.pcd import read_pcd
from mufora.sources.readings import Readings
from mufora.sources.sequence import Sequence, Source, files_in
from mufora.sources.stream import Stream
from mufora.sources.weather_log import read_weather_log

AUTHORS_REPOSITORY = "https://github.com/hmcvlab/analysis-mufora-sensor-data"
EMPTY_CLOUD_BYTES = 100
_MAX_DEPTH = 6
_FOLDER = re.compile(r"\d{4}-\d\d-\d\d_.*raw_(dry|rain|fog|calib)", re.IGNORECASE)
_SETUP = re.compile(
    r"raw_(?:dry_(?P<lighting>light|dark_with_car_light|dark)|rain_(?P<rate>\d+)mm|fog)"
    r"_(?P<distance>\d+)m"
)
_LIGHTING = {"dark_with_car_light": "dim", None: "light"}
_FILES = {
    "zed_zed_node_left_image_rect_color.png": LEFT,
    "zed_zed_node_right_image_rect_color.png": RIGHT,
    **{f"qb2_{unit}_point_cloud.pcd": name for unit, name in enumerate(mufora_rig.LIDARS)},
}


def sequence_folders(path: Path, depth: int = 0) -> Iterator[Path]:
    if _FOLDER.match(path.name):
        yield path
    elif depth < _MAX_DEPTH and path.is_dir() and os.access(path, os.R_OK):
        for entry in os.scandir(path):
            if entry.is_dir() and not entry.name.startswith((".", "__MACOSX")):
                yield from sequence_folders(Path(entry.path), depth + 1)


def parse_name(name: str) -> Conditions | None:
    """Return what a sequence's name says, or None if it names no target distance."""
    setup = _SETUP.search(name.lower())
    if not setup:
        return None
    return Conditions(
        weather="dry" if setup["lighting"] else "rain" if setup["rate"] else "fog",
        lighting=_LIGHTING.get(setup["lighting"], setup["lighting"]),
        rain_rate_mmh=float(setup["rate"] or 0),
        distance_m=float(setup["distance"]),
    )


def find_beside(path: Path, name: str, pattern: str) -> Path | None:
    """Return the nearest folder `name` with such files, in or above `path` or at MUFORA_ROOT."""
    roots = [path, path / "data", *path.absolute().parents[:_MAX_DEPTH]]
    if root := os.environ.get("MUFORA_ROOT"):
        roots.append(Path(root))
    return next((root / name for root in roots if any((root / name).glob(pattern))), None)


def open_path(path: Path, options: SourceOptions) -> Source | None:
    folders = sorted(sequence_folders(path.absolute()))
    if not folders:
        return None
    problems: list[str] = []
    calib_folder = _side_folder(path, options.archive.calib, "calib", "????-??-??.json")
    log_folder = _side_folder(path, options.archive.fog_logs, "fog", "*_fog.csv")
    calibration = cache(lambda day: _calibration(calib_folder, day, problems))
    visibility = cache(lambda: _visibility(log_folder, problems))
    sequences: dict[str, Sequence] = {}
    empty: list[str] = []
    for folder in folders:
        conditions = parse_name(folder.name)
        if conditions is None:
            if "raw_calib" not in folder.name.lower():
                problems.append(f"{folder}: left out, since its name gives no target distance")
            continue
        streams = _streams(folder, empty)
        if LEFT not in streams:
            problems.append(f"{folder}: left out, since it has no left images")
            continue
        if folder.name in sequences:
            raise InputError(f"{folder}: a second sequence of this name; give one copy's folder")
        sequences[folder.name] = Sequence(
            folder.name,
            streams[LEFT].stamps_ns,
            {name: streams[name] for name in (LEFT, RIGHT) if name in streams},
            {name: streams[name] for name in mufora_rig.LIDARS if name in streams},
            (LEFT,),
            calibration(folder.name[:10]),
            conditions,
            visibility=visibility() if conditions.weather == "fog" else None,
        )
    if empty:
        problems.append(f"empty cloud files left out: {len(empty)}, such as {empty[0]}")
    if not sequences:
        raise InputError(f"{path}: no sequence with a distance and left images; unpack it again")
    in_order = sorted(sequences.values(), key=lambda sequence: sequence.stamps_ns[0])
    return Source(
        str(path),
        "mufora",
        in_order,
        problems,
        lambda: files_in(*folders, calib_folder, log_folder),
    )


def _side_folder(path: Path, given: str, name: str, pattern: str) -> Path | None:
    if given and not any(Path(given).glob(pattern)):
        raise InputError(f"{given}: no {pattern} files; give data/{name} of {AUTHORS_REPOSITORY}")
    return Path(given) if given else find_beside(path, name, pattern)


def _calibration(folder: Path | None, day: str, problems: list[str]) -> Callable[[int], Rig]:
    # The LiDARs moved by up to 20 degrees between days, so no other day's file will do.
    if folder and (folder / f"{day}.json").exists():
        calibration = read_calibration(folder / f"{day}.json")
        for name in sorted(set(mufora_rig.LIDARS) - calibration.transforms.frames):
            problems.append(f"{folder / day}.json: no transform for {name}; use the authors' file")
        return lambda stamp_ns: calibration
    problem = (
        f"no calibration{f' for {day} in {folder}' if folder else ''}, so the LiDARs have no "
        f"transforms; put data/calib of {AUTHORS_REPOSITORY} beside the dataset, or use --calib"
    )
    if problem not in problems:
        problems.append(problem)
    return lambda stamp_ns: CAMERA_ONLY


def _visibility(folder: Path | None, problems: list[str]) -> Readings | None:
    if folder is None:
        problems.append(
            f"no visibility logs, so visibility is unknown; put data/fog of {AUTHORS_REPOSITORY} "
            "beside the dataset, or use --fog-logs"
        )
        return None
    logs = [read_weather_log(path, units=("m",)) for path in sorted(folder.glob("[!.]*_fog.csv"))]
    problems += [problem for log in logs for problem in log.problems]
    return Readings.join([log.visibility for log in logs if log.visibility])


def _streams(folder: Path, empty: list[str]) -> dict[str, Stream[Any]]:
    files = defaultdict(list)
    for entry in os.scandir(folder):
        stamp, _, ending = entry.name.partition("_")
        name = _FILES.get(ending)
        if name is None or not stamp.isdecimal() or int(stamp) >= 2**63:
            continue
        if (
            name in mufora_rig.LIDARS
            and entry.is_file()
            and entry.stat().st_size < EMPTY_CLOUD_BYTES
        ):
            empty.append(entry.path)
        else:
            files[name].append((int(stamp), entry.name))
    return {
        name: _stream(
            folder, sorted(files[name]), read_pcd if name in mufora_rig.LIDARS else read_image
        )
        for name in _FILES.values()
        if name in files
    }


def _stream(folder: Path, files: list[tuple[int, str]], read: Callable[[Path], Any]) -> Stream[Any]:
    stamps_ns = np.array([stamp for stamp, _ in files], np.int64)
    return Stream.of_files(stamps_ns, folder, [name for _, name in files], read)
