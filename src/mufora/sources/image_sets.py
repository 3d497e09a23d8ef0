"""Sets of unrelated images: COCO, Pascal VOC, or a plain folder."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from mufora.errors import InputError
from mufora.files import MAX_YAML_BYTES, read_bytes, read_json
from mufora.frames import Conditions, Detections
from mufora.frames.classes import common_name
from mufora.frames.images import ENDINGS, read_image
from mufora.options import SourceOptions
from mufora.sources.labels import by_frame
from mufora.sources.sequence import Sequence, Source
from mufora.sources.stream import Stream, unstamped

CAMERA = "camera"
_IMAGE_FOLDERS = ("images", "jpegimages")
_VOC_FOLDERS = ("annotations", "labels")


@dataclass(frozen=True)
class CocoImage:
    file: Path
    labels: Detections | None
    conditions: Conditions


def open_path(path: Path, options: SourceOptions) -> Source | None:
    if path.suffix.lower() == ".json":
        return open_coco(path)
    notes = [*path.glob("*.json"), *path.glob("annotations/instances_*.json")]
    if len(notes) == 1 and "annotations" in str(notes[0].relative_to(path)):
        return open_coco(notes[0])
    return open_images(path)


def read_coco(path: Path) -> list[CocoImage]:
    content = read_json(path)
    try:
        names = {c["id"]: common_name(c["name"]) for c in content["categories"]}
        rows = defaultdict(list)
        for note in content.get("annotations", ()):
            x, y, width, height = np.asarray_chkfinite(note["bbox"], float).tolist()
            counts = not (note.get("iscrowd") or note.get("ignore"))
            nearest = note.get("nearest_xyz") or [np.nan] * 3
            box, track = (x, y, x + width, y + height), str(note.get("track_id", ""))
            rows[note["image_id"]].append((box, counts, names[note["category_id"]], nearest, track))
        images = []
        for image in sorted(content["images"], key=lambda image: image["file_name"]):
            labelled = "annotations" in content and not image.get("unlabelled")
            labels = Detections.of(*zip(*rows[image["id"]], strict=True)) if labelled else None
            file = Path(image["file_name"].replace("\\", "/"))
            images.append(CocoImage(file, labels, Conditions(**image.get("conditions", {}))))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: not a COCO detection file ({cause}); export it again") from error
    return images


def open_coco(path: Path) -> Source:
    images = read_coco(path)
    files = [image.file for image in images]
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
    labelled = any(image.labels is not None for image in images)
    sequence = _sequence(
        here.name if split == "annotations" else split,
        folder,
        files,
        (lambda index: images[index].labels) if labelled else None,
        [image.conditions for image in images],
    )
    return Source(str(path), "coco", [sequence], [], lambda: [path, *(folder / f for f in files)])


def open_images(path: Path) -> Source | None:
    """Open one image or a folder of them, with VOC labels if there are any."""
    if path.is_file():
        single = [_sequence(path.stem, path.parent, [Path(path.name)], None)]
        source = Source(str(path), "images", single, [], lambda: [path])
        return source if path.suffix.lower() in ENDINGS else None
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
    return Source(
        str(path),
        "voc" if labelled else "images",
        [sequence],
        problems,
        lambda: [*(folder / f for f in files), *sorted(notes.values())],
    )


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
    return Sequence(
        name,
        stamps_ns,
        {CAMERA: Stream.of_files(stamps_ns, folder, list(map(str, files)), read_image)},
        scored=(CAMERA,),
        labels=by_frame(CAMERA, labels) if labels else None,
        names=names,
        frame_conditions=conditions,
        stamped=False,
    )
