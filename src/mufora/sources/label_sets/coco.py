"""COCO's JSON, which CVAT, Label Studio, FiftyOne and Roboflow also write."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from mufora.errors import InputError
from mufora.frames import Conditions
from mufora.frames.classes import ClassNames
from mufora.sources.label_sets.labelled import (
    Box,
    Boxes,
    Labelled,
    is_set,
    number,
    rotated,
    size_of,
)


def read(content: Any, path: Path, names: ClassNames) -> list[Labelled] | None:
    if not (isinstance(content, dict) and "images" in content):
        return None
    images = _by_id(content["images"], "file_name", path)
    classes = _by_id(content["categories"], "name", path)
    boxes, seen = defaultdict(list), set()
    for note in content.get("annotations", ()):
        image, category = _id(note["image_id"]), _id(note["category_id"])
        for key, known, kind in ((image, images, "image"), (category, classes, "category")):
            if key not in known:
                raise InputError(f"{path}: a box has the {kind} id {key}, which it does not list")
        x, y, width, height = map(number, note["bbox"])
        if "id" in note and (key := repr((_id(note["id"]), image, x, y, width, height))) in seen:
            raise InputError(f"{path}: lists box {note['id']} twice; keep one")
        seen.add(key)
        more = note["attributes"] if isinstance(note.get("attributes"), dict) else {}
        track = note.get("track_id", more.get("track_id", ""))
        box = Box(
            rotated((x, y, x + width, y + height), number(more.get("rotation") or 0)),
            not (is_set(note.get("iscrowd")) or is_set(note.get("ignore"))),
            names.read(str(classes[category]["name"]), path),
            track=str(track),
        )
        boxes[image].append(box._replace(nearest_xyz=note.get("nearest_xyz") or box.nearest_xyz))
    return [
        Labelled.of(
            image["file_name"],
            Boxes(boxes[key], path, size_of(image.get("width"), image.get("height")))
            if "annotations" in content and not is_set(image.get("unlabelled"))
            else None,
            conditions=Conditions(**image.get("conditions", {})),
        )
        for key, image in sorted(images.items(), key=lambda item: item[1]["file_name"])
    ]


def _id(value: Any) -> str:
    """1, 1.0 and "1" are one id."""
    text = str(value).strip().removesuffix(".0")
    return str(int(text)) if text.isdecimal() else text


def _by_id(entries: list[Any], name: str, path: Path) -> dict[str, Any]:
    by_id: dict[str, Any] = {}
    for entry in entries:
        if (first := by_id.setdefault(_id(entry["id"]), entry))[name] != entry[name]:
            raise InputError(
                f"{path}: {first[name]} and {entry[name]} both have the id {entry['id']}; "
                "give each its own"
            )
    return by_id
