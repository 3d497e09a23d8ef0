"""`--labels FILE`: ground truth from an annotation tool's files or a table, for any source."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from mufora.errors import InputError
from mufora.files import read_json
from mufora.frames import Array, Detections
from mufora.frames.classes import ClassNames
from mufora.frames.images import ENDINGS
from mufora.frames.poses import pose, rotations
from mufora.frames.solids import Solid, rectangle
from mufora.frames.transforms import BASE
from mufora.sources import labels, pairing
from mufora.sources.label_sets import finding
from mufora.sources.label_sets.labelled import Labelled
from mufora.sources.label_table import BOX, SOLID, LabelTable, read_label_table
from mufora.sources.sequence import Labels, Sequence, Source
from mufora.sources.stream import Stream

_SWEEP_NS = 95_000_000


def with_label_file(source: Source, path: Path, names: ClassNames) -> Source:
    content = read_json(path) if path.suffix.lower() == ".json" else None
    images = None
    if path.is_dir():
        images = finding.read_each(finding.files_by_image([path]), names)
    elif path.suffix.lower() in (".json", ".xml"):
        images = finding.read_set(path, names, content)
    attach: _Images | _Rows
    if images is not None:
        attach = _Images(images, path, source)
    elif content is None or isinstance(content, list):
        attach = _Rows(read_label_table(path, content), source, names)
    else:
        raise InputError(f"--labels {path}: in no format that we know; export it as COCO")
    sequences = [
        replace(sequence, labels=attach.labels_of(sequence)) for sequence in source.sequences
    ]
    if len(attach.unused) == attach.count:
        raise InputError(f"--labels {path}: its frames or stamps match none of {source.name}")
    problems = list(source.problems)
    if attach.unused:
        problems.append(f"{path}: {len(attach.unused)} of {attach.count} entries match no frame")
    return replace(source, sequences=sequences, problems=problems)


def _only_camera(source: Source, path: Path) -> None:
    for sequence in source.sequences:
        if len(sequence.scored) != 1:
            raise InputError(
                f"--labels {path}: does not say which camera it labels; choose one with --cameras"
            )


def _frames_by_name(sequence: Sequence) -> dict[str, int]:
    return {sequence.frame_name(index): index for index in range(len(sequence.stamps_ns))}


class _Images:
    """An image belongs to the frame of its name, which for a bag is its stamp."""

    def __init__(self, images: list[Labelled], path: Path, source: Source) -> None:
        _only_camera(source, path)
        self._images = {_stem(image.image): image for image in images}
        if len(self._images) < len(images):
            raise InputError(f"--labels {path}: two images have one name; keep one")
        self.count, self.unused = len(images), set(self._images)

    def labels_of(self, sequence: Sequence) -> Labels | None:
        by_index, camera = {}, sequence.scored[0]
        for name, index in _frames_by_name(sequence).items():
            for key in (name, f"{sequence.name}_{name}"):
                if key in self._images:
                    by_index[index] = self._images[key]
                    self.unused.discard(key)

        def load(sequence: Sequence, index: int, sensor: str) -> Detections | None:
            image = by_index.get(index)
            if sensor != camera or image is None or image.boxes is None:
                return None
            stream, position = sequence.images[camera], int(sequence.pairs[camera][index])
            return image.boxes().upright(f"frame {_stem(image.image)}", stream.layout(position))

        return Labels(load) if by_index else None


def _stem(image: str) -> str:
    return Path(image).stem if Path(image).suffix.lower() in ENDINGS else Path(image).name


class _Rows:
    """A moment that the table names is labelled, for each camera that it names anywhere."""

    def __init__(self, table: LabelTable, source: Source, names: ClassNames) -> None:
        self._table = table
        self._names = [
            names.read(text, table.path) if text else "" for text in table.texts("label")
        ]
        self._ids, self._sequences = table.texts("id"), table.texts("sequence")
        cameras = {name.lower(): name for sequence in source.sequences for name in sequence.images}
        self._cameras = [cameras.get(name.lower(), name) for name in table.texts("camera")]
        self._frame_ids = table.texts("frame_id", BASE)
        self._frames = table.texts("frame")
        self._stamps_ns = table.stamps_ns() if "stamp" in table else None
        self._numbers = table.numbers(*(SOLID if table.in_3d else BOX))
        self._range_m, self._occlusion, self._counts = (
            table.numbers(column).ravel() for column in ("range_m", "occlusion", "counts")
        )
        self._require_sound()
        if not table.in_3d and not any(self._cameras):
            _only_camera(source, table.path)
        elif not table.in_3d and (unknown := set(self._cameras) - set(cameras.values())):
            cause = f"camera {min(unknown)!r} is none of {', '.join(sorted(cameras.values()))}"
            raise table.fault(self._cameras.index(min(unknown)), cause)
        self.count = len(self._names)
        self.unused: set[int] = set(range(self.count))

    def _require_sound(self) -> None:
        numbers, named = self._numbers, np.array(self._names) != ""
        extents = numbers[:, 3:6] if self._table.in_3d else numbers[:, 2:] - numbers[:, :2]
        faults = {
            "has a box but no label": ~named & np.isfinite(numbers).any(axis=1),
            "lacks a number of its box": named & np.isnan(numbers).any(axis=1),
            "has a box without a positive size": (extents <= 0).any(axis=1),
            "has an occlusion outside 0 to 1": (self._occlusion < 0) | (self._occlusion > 1),
        }
        if self._table.in_3d:
            faults["has a yaw that is not in radians"] = np.abs(numbers[:, 6]) > 2.01 * np.pi
        for cause, rows in faults.items():
            if rows.any():
                raise self._table.fault(int(rows.argmax()), f"{cause}; fix it")

    def labels_of(self, sequence: Sequence) -> Labels | None:
        moments = self._moments(sequence)
        if not moments:
            return None
        self.unused -= {row for rows in moments.values() for row in rows}
        if self._table.in_3d and self._stamps_ns is not None:
            moments = self._gathered(moments)
        stamps_ns = np.array(sorted(moments), np.int64)
        rows = [moments[stamp_ns] for stamp_ns in stamps_ns.tolist()]
        if self._table.in_3d:
            return labels.solids_by_time(Stream(stamps_ns, lambda i: self._scene(rows[i])))
        return self._boxes_by_frame(sequence, stamps_ns, rows)

    def _moments(self, sequence: Sequence) -> dict[int, list[int]]:
        """Return the rows that belong to this sequence, by stamp."""
        if self._stamps_ns is None:
            frames = _frames_by_name(sequence)
            indices = np.array([frames.get(n, frames.get(Path(n).stem, -1)) for n in self._frames])
            stamps_ns = sequence.stamps_ns[indices]
        else:
            stamps_ns = self._stamps_ns
            indices = pairing.nearest(sequence.stamps_ns, stamps_ns, 2 * labels.SOLID_TOLERANCE_NS)
        moments = defaultdict(list)
        for row in np.flatnonzero(indices >= 0).tolist():
            if self._sequences[row] in ("", sequence.name):
                moments[int(stamps_ns[row])].append(row)
        return moments

    def _gathered(self, moments: dict[int, list[int]]) -> dict[int, list[int]]:
        """Objects of one sweep may each have their own stamp. A repeated id starts the next."""
        groups: list[list[int]] = []
        seen: set[str] = set()
        for stamp_ns in sorted(moments):
            ids = {self._ids[row] for row in moments[stamp_ns]}
            apart_ns = stamp_ns - groups[-1][0] if groups else _SWEEP_NS
            if "" in ids | seen and apart_ns < labels.BOX_TOLERANCE_NS:
                cause = (
                    f"is {apart_ns / 1e6:g} ms after another row, so it may be of the same moment"
                )
                raise self._table.fault(moments[stamp_ns][0], f"{cause}; give each object an id")
            if apart_ns >= _SWEEP_NS or "" in ids | seen or ids & seen:
                groups.append([])
                seen = set()
            groups[-1].append(stamp_ns)
            seen |= ids
        return {(g[0] + g[-1]) // 2: [row for ns in g for row in moments[ns]] for g in groups}

    def _boxes_by_frame(
        self, sequence: Sequence, stamps_ns: Array, rows: list[list[int]]
    ) -> Labels:
        by_camera: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for stamp_ns, own in zip(stamps_ns.tolist(), rows, strict=True):
            for row in own:
                by_camera[self._cameras[row] or sequence.scored[0]][stamp_ns].append(row)
        labelled: dict[tuple[str, int], list[int]] = defaultdict(list)
        for camera in by_camera.keys() & sequence.images.keys():
            moments = by_camera[camera]
            for stamp_ns, index in self._frames_at(sequence, camera, list(moments)).items():
                if index == pairing.NONE:
                    self.unused |= set(moments[stamp_ns])
                else:
                    labelled[camera, index] += moments[stamp_ns]
        named = {index for _, index in labelled}

        def stream(camera: str) -> Stream[Detections]:
            frames = [i for i in sorted(named) if sequence.stamp_of(camera, i) is not None]
            own_ns = np.array([sequence.stamp_of(camera, index) for index in frames], np.int64)

            def load(position: int) -> Detections:
                index = frames[position]
                return self._boxes(labelled.get((camera, index), []), sequence, index, camera)

            return Stream(own_ns, load)

        return labels.boxes_by_time(
            {name: stream(name) for name in by_camera if name in sequence.images}
        )

    def _frames_at(self, sequence: Sequence, camera: str, stamps_ns: list[int]) -> dict[int, int]:
        """Return the frame that holds the camera's image of each stamp."""
        wanted_ns = np.array(stamps_ns)
        if self._stamps_ns is None:
            indices = pairing.nearest(sequence.stamps_ns, wanted_ns, 0)
        else:
            pairs = sequence.pairs[camera]
            frames = np.flatnonzero(pairs != pairing.NONE)
            own_ns = sequence.images[camera].stamps_ns[pairs[frames]]
            found = pairing.nearest(own_ns, wanted_ns, labels.BOX_TOLERANCE_NS)
            indices = np.append(frames, pairing.NONE)[found]
        return dict(zip(stamps_ns, indices.tolist(), strict=True))

    def _boxes(self, rows: list[int], sequence: Sequence, index: int, camera: str) -> Detections:
        rows = [row for row in rows if self._names[row]]
        xyxy, lens = self._numbers[rows], sequence.rig(index).camera(camera).lens
        rays = np.tile([[0.0], [0.0], [1.0]], len(rows))
        if lens and rows:
            rays = lens.rays(*((xyxy[:, :2] + xyxy[:, 2:]) / 2 - 0.5).T)
        return Detections.of(
            xyxy,
            self._counts[rows] != 0,
            [self._names[row] for row in rows],
            (rays / np.linalg.norm(rays, axis=0) * self._range_m[rows]).T,
            labels.distinct_ids([self._ids[row] for row in rows]),
            self._occlusion[rows],
        )

    def _scene(self, rows: list[int]) -> labels.Scene:
        frame_ids = {self._frame_ids[row].lstrip("/") for row in rows}
        if len(frame_ids) > 1:
            raise self._table.fault(rows[0], "its moment has several frame ids; use one")
        rows, solids = [row for row in rows if self._names[row]], []
        for row, name in zip(rows, labels.distinct_ids([self._ids[r] for r in rows]), strict=True):
            x, y, z, length, width, height, yaw = self._numbers[row]
            placed = pose(rotations().from_euler("z", yaw).as_matrix(), (x, y, z))
            counts, outline = float(self._counts[row] != 0), rectangle(length, width)
            solids.append(
                Solid(self._names[row], counts, placed, outline, height, name, self._occlusion[row])
            )
        return labels.Scene(frame_ids.pop(), solids)
