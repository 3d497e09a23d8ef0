"""YOLO's text file for each image, and the files that name its classes and splits."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.files import read_text, read_yaml
from mufora.frames.classes import ClassNames
from mufora.sources.label_sets.labelled import Box, Boxes, around, number

NAME_FILES = ("classes.txt", "obj.names", "_darknet.labels", "classes.names", "labelmap.txt")
_SPLITS = ("val", "valid", "validation", "test")


@dataclass(frozen=True)
class Scheme:
    classes: dict[str, str]
    """By id. Empty if no file names them."""
    has_keypoints: bool = False
    origin: Path | None = None


def description_in(folder: Path) -> Path | None:
    files = [f for f in sorted(folder.glob("[!.]*.y*ml")) if re.search("(?m)^names:", read_text(f))]
    if len(files) > 1:
        raise InputError(f"{folder}: has {files[0].name} and {files[1].name}; give one of them")
    return next(iter(files), None)


def scheme_of(path: Path) -> Scheme:
    if path.name in NAME_FILES:
        lines = (line.strip() for line in read_text(path).strip().splitlines())
        return Scheme({str(i): name for i, name in enumerate(lines)}, origin=path)
    content = read_yaml(path)
    names: Any = content.get("names") or {}
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return Scheme({str(i): str(name) for i, name in pairs}, "kpt_shape" in content, path)


def scheme_around(folder: Path) -> Scheme:
    """From the nearest file that names classes."""
    for place in (folder, *folder.absolute().parents[:3]):
        files = [place / name for name in NAME_FILES if (place / name).is_file()]
        if file := next(iter(files), None) or description_in(place):
            return scheme_of(file)
    return Scheme({})


def splits(path: Path) -> dict[str, list[Path]]:
    """Return the folders or lists of images to test on. The training split only if it is all."""
    content, found = read_yaml(path), dict[str, list[Path]]()
    here = path.absolute().parent
    root = here / Path(str(content.get("path") or ".")).expanduser()
    for name in [n for n in _SPLITS if content.get(n) not in (None, "", "null")] or ["train"]:
        entries = content.get(name) or []
        for entry in [entries] if isinstance(entries, str) else entries:
            # Roboflow's start with ../, and `path` is often that of another machine.
            plain = str(entry).replace("\\", "/")
            places = (root / plain, here / plain, here / plain.removeprefix("../"))
            inside = [place for place in places[::-1] if place.exists() and ".." not in place.parts]
            if place := next(iter(inside + [place for place in places if place.exists()]), None):
                found.setdefault(name, []).append(place)
            elif name != "test":
                raise InputError(f"{path}: its {name} images are not in {places[0]}; fix the path")
    return found


def read_boxes(path: Path, scheme: Scheme, names: ClassNames) -> Boxes:
    boxes = []
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if words := line.split():
            where = f"{path}, line {line_number}"
            try:
                key, values = str(int(number(words[0]))), np.array(list(map(number, words[1:])))
                if len(values) in (4, 5) or (scheme.has_keypoints and len(values) > 4):
                    middle, size = values[:2], values[2:4]
                    xyxy = np.concatenate([middle - size / 2, middle + size / 2])
                elif len(values) >= 6:
                    xyxy = around(values)  # An outline, or a turned box's corners.
                else:
                    raise ValueError(line)
            except (ValueError, OverflowError) as error:
                raise InputError(f"{where}: not a class id and a box or outline; fix it") from error
            if np.abs(xyxy - 0.5).max() > 1.05:
                raise InputError(f"{where}: not in shares of the image's sides; export it again")
            if scheme.classes and key not in scheme.classes:
                raise InputError(f"{where}: {scheme.origin} names no class {key}; add it")
            boxes.append(Box(xyxy, True, names.read(scheme.classes.get(key, key), path)))
    # A line that is there twice counts once, as in Ultralytics.
    distinct = {(box.label, *box.xyxy): box for box in boxes}
    return Boxes(list(distinct.values()), path, relative=True)
