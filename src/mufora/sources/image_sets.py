"""Sets of unrelated images: COCO, Pascal VOC, or a plain folder."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from mufora.errors import InputError
from mufora.files import MAX_YAML_BYTES, read_bytes, read_json
from mufora.frames import Conditions, Detections
from mufora.frames.classes import common_name
from mufora.frames.frame import LABELS, LEFT
from mufora.frames.images import ENDINGS, read_image
from mufora.sources.sequence import Sequence, Source, Stream, unstamped

_IMAGE_FOLDERS = ("images", "jpegimages")
_VOC_FOLDERS = ("annotations", "labels")


def open_coco(path: Path) -> Source:
    content = read_json(path)
    try:
        names = {c["id"]: common_name(c["name"]) for c in content["categories"]}
        rows = defaultdict(list)
        for note in content.get("annotations", ()):
            x, y, width, height = np.asarray_chkfinite(note["bbox"], float).tolist()
            counts = not (note.get("iscrowd") or note.get("ignore"))
            nearest = note.get("nearest_xyz") or [np.nan] * 3
            box = x, y, x + width, y + height
            rows[note["image_id"]].append((box, counts, names[note["category_id"]], nearest))
        images = sorted(content["images"], key=lambda image: image["file_name"])
        files = [Path(image["file_name"].replace("\\", "/")) for image in images]
        labels = [
            None
            if image.get("unlabelled")
            else Detections.of(*zip(*rows[image["id"]], strict=True))
            for image in images
        ]
        conditions = [Conditions(**image.get("conditions", {})) for image in images]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: not a COCO detection file ({cause}); export it again") from error
    split, here = path.stem.removeprefix("instances_"), path.absolute().parent
    places = [
        here / "images",
        here.parent / split,
        here.parent / "images" / split,
        here.parent / "images",
        here / split,
        here,
    ]
    folder = next((p for p in places if any((p / file).is_file() for file in files[:50])), None)
    if folder is None:
        raise InputError(f"{path}: its images are not there; put them in {places[0]}")
    load = labels.__getitem__ if "annotations" in content else None
    name = here.name if split == "annotations" else split
    return Source(str(path), "coco", [_sequence(name, folder, files, load, conditions)])


def open_images(path: Path) -> Source | None:
    """Open one image or a folder of them, with VOC labels if there are any."""
    if path.is_file():
        single = [_sequence(path.stem, path.parent, [Path(path.name)], None)]
        return Source(str(path), "images", single) if path.suffix.lower() in ENDINGS else None
    inside = {child.name.lower(): child for child in path.iterdir() if child.is_dir()}
    folder = next((inside[name] for name in _IMAGE_FOLDERS if name in inside), path)
    files = [
        Path(f.name) for f in folder.iterdir() if f.suffix.lower() in ENDINGS and f.name[0] != "."
    ]
    if not files:
        return None
    files.sort(key=lambda file: re.sub(r"\d+", lambda m: m[0].zfill(20), file.name))
    places = [folder, *(inside[name] for name in _VOC_FOLDERS if name in inside)]
    notes = {file.stem: file for place in places for file in place.glob("[!.]*.[xX][mM][lL]")}
    unlabelled = sum(file.stem not in notes for file in files)

    def labels(index: int) -> Detections | None:
        return read_voc(notes[files[index].stem]) if files[index].stem in notes else None

    labelled = unlabelled < len(files)
    sequence = _sequence(path.absolute().name, folder, files, labels if labelled else None)
    problems = (
        [f"{path}: images without a label file: {unlabelled}"] if labelled and unlabelled else []
    )
    return Source(str(path), "voc" if labelled else "images", [sequence], problems)


def read_voc(path: Path) -> Detections:
    rows = []
    try:
        for note in ElementTree.fromstring(read_bytes(path, 16 * MAX_YAML_BYTES)).iterfind(
            "object"
        ):
            sides = [
                note.findtext(f"bndbox/{side}", "") for side in ("xmin", "ymin", "xmax", "ymax")
            ]
            box = np.asarray_chkfinite([side.replace(",", ".") for side in sides], float)
            difficult = note.findtext("difficult", "").strip().lower() in ("1", "true")
            rows.append((box, not difficult, common_name(note.findtext("name", ""))))
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path}: not a VOC label file ({error}); export it again") from error
    return Detections.of(*zip(*rows, strict=True))


def _sequence(
    name: str,
    folder: Path,
    files: list[Path],
    labels: Callable[[int], Detections | None] | None,
    conditions: list[Conditions] | None = None,
) -> Sequence:
    stamps_ns, stems = unstamped(len(files)), Counter(file.stem for file in files)
    names = [file.stem if stems[file.stem] == 1 else str(file) for file in files]
    if len(set(names)) < len(names):
        raise InputError(
            f"{folder}: {Counter(names).most_common(1)[0][0]} is listed twice; keep one"
        )
    streams: dict[str, Stream[Any]] = {
        LEFT: Stream.of_files(stamps_ns, folder, list(map(str, files)), read_image)
    }
    if labels:
        streams[LABELS] = Stream(stamps_ns, labels)
    return Sequence(
        name, stamps_ns, streams, names=names, frame_conditions=conditions, stamped=False
    )
