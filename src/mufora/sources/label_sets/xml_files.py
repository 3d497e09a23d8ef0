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
    is_set,
    number,
    rotated,
    size_of,
)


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
        boxes = [
            Box(
                [
                    number(note.findtext(f"bndbox/{s}", ""))
                    for s in ("xmin", "ymin", "xmax", "ymax")
                ],
                not is_set(note.findtext("difficult")),
                names.read(note.findtext("name", ""), path),
            )
            for note in root.iterfind("object")
        ]
        return Boxes(
            boxes, path, size_of(root.findtext("size/width"), root.findtext("size/height"))
        )


def read_cvat(path: Path, names: ClassNames) -> list[Labelled] | None:
    with _parsed(path) as root:
        if root.tag != "annotations":
            return None
        images = [
            Labelled.of(
                image.attrib["name"],
                Boxes(
                    [box for shape in image for box in _shape(shape, shape, path, names)],
                    path,
                    size_of(image.get("width"), image.get("height")),
                ),
            )
            for image in root.iterfind("image")
        ]
        return images or _video(root, path, names)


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
    values = shape.attrib
    if shape.tag == "box":
        xyxy = np.array([number(values[side]) for side in ("xtl", "ytl", "xbr", "ybr")])
    elif shape.tag == "polygon":
        xyxy = around(point.split(",") for point in values["points"].split(";"))
    elif shape.tag == "mask":
        x, y, width, height = (number(values[k]) for k in ("left", "top", "width", "height"))
        xyxy = np.array([x, y, x + width, y + height])
    elif shape.tag == "ellipse":
        x, y, across, down = (number(values[key]) for key in ("cx", "cy", "rx", "ry"))
        xyxy = np.array([x - across, y - down, x + across, y + down])
    else:
        return []
    xyxy = rotated(xyxy, number(values.get("rotation", 0)), (xyxy[:2] + xyxy[2:]) / 2)
    return [Box(xyxy, True, names.read(owner.attrib["label"], path))]
