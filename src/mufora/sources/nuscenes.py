"""nuScenes, and Autoware's T4 datasets, which have the same tables in `annotation/`."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.files import read_bytes, read_json
from mufora.frames import Cloud, Detections, Lens
from mufora.frames.arrays import MAX_POINTS
from mufora.frames.classes import class_of
from mufora.frames.images import layout_of, read_image
from mufora.frames.poses import from_numbers, shifted
from mufora.frames.rig import Camera, Rig, optical_frame
from mufora.frames.sensor_names import distinct_names
from mufora.frames.solids import Solid, rectangle
from mufora.frames.transforms import BASE, Transforms
from mufora.options import SourceOptions
from mufora.sources import labels
from mufora.sources.cameras import usual_cameras
from mufora.sources.pairing import NONE
from mufora.sources.pcd import read_pcd
from mufora.sources.sequence import Labels, Sequence, Source, files_in
from mufora.sources.stream import Stream

MAP = "map"
_POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity", "ring")])
# The middle of each level's range, as the share that is hidden.
_OCCLUSION = {
    "v80-100": 0.1,
    "v60-80": 0.3,
    "v40-60": 0.5,
    "v0-40": 0.8,
    "full": 0.0,
    "most": 0.25,
    "partial": 0.7,
    "none": 0.95,
}
Record = dict[str, Any]


def open_path(path: Path, options: SourceOptions) -> Source | None:
    places = ("", "annotation/", "v1.0*/", "*/annotation/", "*/*/annotation/")
    found = (sorted(path.glob(f"{place}sample_data.json")) for place in places)
    folders = [file.absolute().parent for file in next(filter(None, found), [])]
    if not folders:
        return None
    problems: list[str] = []
    sequences, files = list[Sequence](), files_in(*folders)
    for folder in folders:
        try:
            tables = _Tables(folder, problems)
            sequences += filter(None, map(tables.sequence, tables.scenes))
        except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
            cause = f"no {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"{folder}: not nuScenes tables ({cause}); export them again"
            ) from error
        files += tables.files
    if not sequences:
        raise InputError(
            f"{path}: no scene has its images or clouds; unpack them beside the tables"
        )
    if len({sequence.name for sequence in sequences}) < len(sequences):
        raise InputError(f"{path}: holds the same scene twice; give one folder of tables")
    return Source(str(path), "nuscenes", sequences, list(dict.fromkeys(problems)), lambda: files)


def read_points(path: Path) -> Cloud:
    if path.suffix == ".pcd":
        return read_pcd(path)
    content = read_bytes(path, MAX_POINTS * _POINT.itemsize)
    if len(content) % _POINT.itemsize:
        raise InputError(f"{path}: cut off within a point; copy it again")
    return np.frombuffer(content, _POINT)


def _numbers(record: Record) -> tuple[float, ...]:
    w, x, y, z = record["rotation"]
    return tuple(
        np.asarray_chkfinite([*record["translation"], x, y, z, w], float).reshape(7).tolist()
    )


def _stamp_ns(record: Record) -> int:
    return int(record["timestamp"]) * 1000


class _Tables:
    def __init__(self, folder: Path, problems: list[str]) -> None:
        self._folder, self._problems = folder, problems
        self.files: list[Path] = []
        self.scenes = self._read("scene")
        self._samples = self._grouped("sample", "scene_token")
        self._data = self._grouped("sample_data", "sample_token")
        self._solids = self._grouped("sample_annotation", "sample_token", needed=False)
        self._boxes = self._grouped("object_ann", "sample_data_token", needed=False)
        self._poses, self._mounts, self._sensors = (
            {record["token"]: record for record in self._read(name)}
            for name in ("ego_pose", "calibrated_sensor", "sensor")
        )
        self._classes = {r["token"]: class_of(r["name"]) for r in self._read("category", False)}
        self._categories = {r["token"]: r["category_token"] for r in self._read("instance", False)}
        levels = self._read("visibility", needed=False)
        self._occlusion = {r["token"]: _OCCLUSION.get(r["level"], np.nan) for r in levels}

    def _read(self, table: str, needed: bool = True) -> list[Record]:
        file = self._folder / f"{table}.json"
        return list(read_json(file)) if needed or file.exists() else []

    def _grouped(self, table: str, key: str, needed: bool = True) -> dict[str, list[Record]]:
        groups = defaultdict(list)
        for record in self._read(table, needed):
            groups[record[key]].append(record)
        return dict(groups)

    def _sensor(self, record: Record) -> Record:
        return self._sensors[self._mounts[record["calibrated_sensor_token"]]["sensor_token"]]

    def sequence(self, scene: Record) -> Sequence | None:
        """A frame is a sample. The sweeps between samples are played too."""
        samples = sorted(self._samples.get(scene["token"], ()), key=_stamp_ns)
        cameras, lidars = self._channels(samples)
        if not cameras and not lidars:
            self._problems.append(f"{scene['name']}: left out, since its files are not there")
            return None
        root, channels = self._folder.parent, cameras | lidars
        self.files += [root / r["filename"] for records in channels.values() for r in records]

        def stream(records: list[Record], read: Any) -> Stream[Any]:
            stamps_ns = np.array([_stamp_ns(record) for record in records], np.int64)
            return Stream.of_files(stamps_ns, root, [r["filename"] for r in records], read)

        def key_frames(records: list[Record]) -> Any:
            keys = {r["sample_token"]: i for i, r in enumerate(records) if r["is_key_frame"]}
            return np.array([keys.get(sample["token"], NONE) for sample in samples])

        rig = self._rig(cameras, lidars)
        stamps_ns = np.array([_stamp_ns(sample) for sample in samples], np.int64)
        sequence = Sequence(
            scene["name"],
            stamps_ns,
            {name: stream(records, read_image) for name, records in cameras.items()},
            {name: stream(records, read_points) for name, records in lidars.items()},
            rig_at=lambda stamp_ns: rig,
            labels=self._labels(samples, cameras),
            names=list(map(str, stamps_ns)),
            stated_pairs={name: key_frames(records) for name, records in channels.items()},
        )
        return replace(sequence, scored=usual_cameras(sequence))

    def _channels(self, samples: list[Record]) -> tuple[dict[str, list[Record]], ...]:
        """Return each camera's and each LiDAR's records in time, by our names."""
        by_kind: dict[str, dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
        for record in (r for sample in samples for r in self._data.get(sample["token"], ())):
            sensor = self._sensor(record)
            by_kind[sensor["modality"]][sensor["channel"]].append(record)
        if by_kind["radar"]:
            self._problems.append("its radars are not played")
        cameras, lidars = (self._present(by_kind[kind]) for kind in ("camera", "lidar"))
        names = distinct_names([f"/{channel.lower()}" for channel in cameras]) if cameras else []
        return (
            dict(zip((name.removeprefix("cam_") for name in names), cameras.values(), strict=True)),
            {f"lidar{number}": records for number, records in enumerate(lidars.values())},
        )

    def _present(self, channels: dict[str, list[Record]]) -> dict[str, list[Record]]:
        """Sweeps and whole sensors are separate downloads. A missing key frame is unreadable."""
        present = {}
        for channel, records in sorted(channels.items()):
            there = [os.path.exists(self._folder.parent / r["filename"]) for r in records]
            if any(there):
                kept = [
                    r
                    for r, on_disk in zip(records, there, strict=True)
                    if on_disk or r["is_key_frame"]
                ]
                present[channel] = sorted(kept, key=_stamp_ns)
            else:
                self._problems.append(f"{channel}: left out where its files are not there")
        return present

    def _rig(self, cameras: dict[str, list[Record]], lidars: dict[str, list[Record]]) -> Rig:
        transforms, described = Transforms(), {}
        for name, records in (cameras | lidars).items():
            mount = self._mounts[records[0]["calibrated_sensor_token"]]
            transforms.fix(name, BASE, from_numbers(_numbers(mount)))
            for ego in (self._poses[record["ego_pose_token"]] for record in records):
                transforms.add(BASE, MAP, _stamp_ns(ego), _numbers(ego))
            if name in cameras:
                turned = optical_frame(transforms, name, BASE)
                if turned is not None:
                    self._problems.append(
                        f"camera {name} has x forward and z up; it was turned into an optical frame"
                    )
                lens = self._lens(mount, records[0])
                described[name] = Camera(name, lens, shifted() if turned is None else turned)
        return Rig(described, {name: name for name in lidars}, {}, transforms)

    def _lens(self, mount: Record, image: Record) -> Lens | None:
        if not mount.get("camera_intrinsic"):
            return None
        (fx, _, cx), (_, fy, cy), _ = np.asarray_chkfinite(
            mount["camera_intrinsic"], float
        ).tolist()
        size = int(image["width"]), int(image["height"])
        size = size if min(size) else layout_of(self._folder.parent / image["filename"]).size
        return Lens(*size, fx, fy, cx, cy).with_distortion(mount.get("camera_distortion") or ())

    def _labels(self, samples: list[Record], cameras: dict[str, list[Record]]) -> Labels | None:
        if self._solids:
            scenes = [
                labels.Scene(MAP, [self._solid(r) for r in self._solids.get(sample["token"], ())])
                for sample in samples
            ]
            stamps_ns = np.array([_stamp_ns(sample) for sample in samples], np.int64)
            return labels.solids_by_time(Stream(stamps_ns, scenes.__getitem__))
        streams = {}
        for name, records in cameras.items():
            keys = [record for record in records if record["is_key_frame"]]
            if any(record["token"] in self._boxes for record in keys):
                boxes = [self._image_labels(record) for record in keys]
                streams[name] = Stream(np.array(list(map(_stamp_ns, keys))), boxes.__getitem__)
        return labels.boxes_by_time(streams) if streams else None

    def _solid(self, record: Record) -> Solid:
        label, counts = self._classes[self._categories[record["instance_token"]]]
        width_m, length_m, height_m = record["size"]
        return Solid(
            label,
            float(counts),
            from_numbers(_numbers(record)),
            rectangle(length_m, width_m),
            height_m,
            record["instance_token"],
            self._occlusion.get(record.get("visibility_token"), np.nan),
        )

    def _image_labels(self, image: Record) -> Detections:
        records = self._boxes.get(image["token"], ())
        classes = [self._classes[record["category_token"]] for record in records]
        return Detections.of(
            [record["bbox"] for record in records],
            [counts for _, counts in classes],
            [label for label, _ in classes],
            ids=labels.distinct_ids([record.get("instance_token", "") for record in records]),
        )
