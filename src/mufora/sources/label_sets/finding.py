"""Which label files there are, and in which format."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.files import read_json
from mufora.frames.classes import ClassNames
from mufora.sources.kitti.files import lines_of, read_labels
from mufora.sources.label_sets import coco, fiftyone, label_studio, xml_files, yolo
from mufora.sources.label_sets.labelled import Box, Boxes, Labelled

JSON_FORMATS = (coco.read, fiftyone.read, label_studio.read)
"""Each returns None for content that is not in its format."""


def read_set(path: Path, names: ClassNames, content: Any = None) -> list[Labelled] | None:
    """Read a file that labels many images. None if it is no such file."""
    if path.suffix.lower() == ".xml":
        return xml_files.read_cvat(path, names)
    content = read_json(path) if content is None else content
    try:
        found = (read(content, path, names) for read in JSON_FORMATS)
        return next((images for images in found if images is not None), None)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: not a sound label file ({cause}); export it again") from error


def files_by_image(folders: list[Path]) -> dict[str, Path]:
    """Return the files that may each label one image, by its stem. VOC's win over YOLO's."""
    return {
        file.stem: file
        for ending in (".txt", ".xml")
        for folder in folders
        if folder.is_dir()
        for file in sorted(folder.iterdir())
        if file.suffix.lower() == ending
        and file.name[0] != "."
        and file.name not in yolo.NAME_FILES
    }


def read_each(
    files: dict[str, Path], names: ClassNames, scheme: yolo.Scheme | None = None
) -> list[Labelled]:
    """They are read when they are needed, but for one that shows whether ids have names."""
    texts = [file for file in files.values() if file.suffix.lower() == ".txt"]
    if _are_kittis(texts):
        return [Labelled(image, partial(_kitti_boxes, file)) for image, file in files.items()]
    if texts and not (scheme := scheme or yolo.scheme_around(texts[0].parent)).classes:
        names.require_ids(texts[0])
    return [
        Labelled(
            image,
            partial(yolo.read_boxes, file, scheme, names)
            if scheme and file.suffix.lower() == ".txt"
            else partial(xml_files.read_voc, file, names),
        )
        for image, file in files.items()
    ]


def _are_kittis(files: list[Path]) -> bool:
    first = next((words for file in files for _, words in lines_of(file)), [])
    return len(first) in (15, 16) and first[0][0].isalpha()


def _kitti_boxes(path: Path) -> Boxes:
    """As FiftyOne and NVIDIA's TAO write them, without a calibration for their part in 3D."""
    own = read_labels(list(lines_of(path)), path, np.zeros(3))
    return Boxes([Box(*box) for box in zip(own.xyxy, own.score > 0, own.label, strict=True)], path)
