"""Pascal VOC's file for each image, and CVAT's for a whole set."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from mufora.errors import InputError
from mufora.files import MAX_TEXT_BYTES, read_bytes
from mufora.frames.classes import ClassNames
from mufora.sources.label_sets.labelled import (
    Box,
    Boxes,
    Labelled,
    around,
    ellipse,
    is_set,
    number,
    rotated,
    size_of,
)

_IGNORING = ("iscrowd", "is_crowd", "difficult", "ignore")


@contextmanager
def _parsed(path: Path) -> Iterator[ElementTree.Element]:
    try:
        yield ElementTree.fromstring(read_bytes(path, MAX_TEXT_BYTES))
    except (ElementTree.ParseError, ValueError, KeyError) as error:
        raise InputError(f"{path}: not a sound label file ({error}); export it again") from error


def read_voc(path: Path, names: ClassNames) -> Boxes:
    with _parsed(path) as root:
        if root.tag.lower() != "annotation":
            raise ValueError(f"it holds <{root.tag}>")
        boxes = [_voc_box(note, path, names) for note in root.iterfind("object")]
        return Boxes(
            boxes, path, size_of(root.findtext("size/width"), root.findtext("size/height"))
        )


def _voc_box(note: ElementTree.Element, path: Path, names: ClassNames) -> Box:
    xyxy = [
        number(note.findtext(f"bndbox/{side}", "")) for side in ("xmin", "ymin", "xmax", "ymax")
    ]
    degrees = note.findtext("attributes/attribute[name='rotation']/value") or 0  # CVAT's.
    counts, label = not is_set(note.findtext("difficult")), note.findtext("name", "")
    return Box(rotated(xyxy, number(degrees)), counts, names.read(label, path))


def read_cvat(path: Path, names: ClassNames) -> list[Labelled] | None:
    with _parsed(path) as root:
        if root.tag != "annotations":
            return None
        images = [
            Labelled.of(
                image.attrib["name"],
                Boxes(
                    _image_boxes(image, path, names),
                    path,
                    size_of(image.get("width"), image.get("height")),
                ),
            )
            for image in root.iterfind("image")
        ]
        return images or _video(root, path, names)


def _image_boxes(image: ElementTree.Element, path: Path, names: ClassNames) -> list[Box]:
    """The outlines of a group are the parts of one object."""
    parts: dict[object, list[Box]] = defaultdict(list)
    for shape in image:
        group = shape.get("group_id", "0") if shape.tag in ("polygon", "mask") else "0"
        for box in _shape(shape, shape, path, names):
            parts[shape if group == "0" else (group, box.label)].append(box)
    return [
        own[0] if len(own) == 1 else own[0]._replace(xyxy=around(box.xyxy for box in own))
        for own in parts.values()
    ]


def _video(root: ElementTree.Element, path: Path, names: ClassNames) -> list[Labelled]:
    """Its frames are saved as frame_000000.PNG and so on."""
    by_frame: dict[int, list[Box]] = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if not is_set(shape.get("outside")):
                boxes = _shape(shape, track, path, names)
                by_frame[int(shape.attrib["frame"])] += [
                    box._replace(track=track.attrib["id"]) for box in boxes
                ]
    size = size_of(*(root.findtext(f".//original_size/{side}") for side in ("width", "height")))
    start = int(root.findtext(".//start_frame") or 0)
    stop = int(root.findtext(".//stop_frame") or max(by_frame, default=-1))
    step = int((root.findtext(".//frame_filter") or "1").removeprefix("step="))
    return [
        Labelled.of(f"frame_{frame:06}", Boxes(by_frame[frame], path, size))
        for frame in range(start, min(stop + 1, start + 10**6), step)
    ]


def _shape(
    shape: ElementTree.Element, owner: ElementTree.Element, path: Path, names: ClassNames
) -> list[Box]:
    """Tags, lines and points are no objects."""
    values, degrees = shape.attrib, number(shape.get("rotation", 0))
    if shape.tag == "box":
        xyxy = np.array([number(values[side]) for side in ("xtl", "ytl", "xbr", "ybr")])
    elif shape.tag == "polygon":
        xyxy = around(point.split(",") for point in values["points"].split(";"))
    elif shape.tag == "mask":
        x, y, width, height = (number(values[k]) for k in ("left", "top", "width", "height"))
        xyxy = np.array([x, y, x + width, y + height])
    elif shape.tag == "ellipse":
        x, y, across, down = (number(values[key]) for key in ("cx", "cy", "rx", "ry"))
        xyxy, degrees = ellipse(np.array([x, y]), np.array([across, down]), degrees), 0
    elif shape.tag == "cuboid":
        corners = [f"{side}{face}" for side in ("tl", "bl", "tr", "br") for face in "12"]
        xyxy = around(number(values[axis + corner]) for corner in corners for axis in "xy")
    else:
        return []
    flags = (own for own in shape.iterfind("attribute") if own.get("name", "").lower() in _IGNORING)
    counts = not any(is_set(flag.text) for flag in flags)
    return [Box(rotated(xyxy, degrees), counts, names.read(owner.attrib["label"], path))]
