"""Label Studio's own JSON, whole or in its short form."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from mufora.errors import InputError
from mufora.frames.classes import ClassNames
from mufora.frames.images import ENDINGS
from mufora.sources.label_sets.labelled import (
    Box,
    Boxes,
    Labelled,
    around,
    ellipse,
    is_set,
    rotated,
    size_of,
)


def read(content: Any, path: Path, names: ClassNames) -> list[Labelled] | None:
    if not (isinstance(content, list) and content and all(isinstance(t, dict) for t in content)):
        return None
    if not any({"annotations", "annotation_id", "annotator"} & task.keys() for task in content):
        return None
    return [_task(task, path, names) for task in content]


def _task(task: dict[str, Any], path: Path, names: ClassNames) -> Labelled:
    texts = (unquote(value) for value in task.get("data", task).values() if isinstance(value, str))
    places = [re.sub(r".*\?d=|\?.*", "", text) for text in texts]
    (image,) = [place for place in places if Path(place).suffix.lower() in ENDINGS]
    if "data" in task:
        done = [own for own in task["annotations"] if not is_set(own.get("was_cancelled"))]
        done = [own for own in done if is_set(own.get("ground_truth"))] or done
        if len(done) > 1:
            raise InputError(f"{path}: {image} has several annotations; mark one as ground truth")
        if not done:
            return Labelled.of(image, None)
        regions = [own | own["value"] for own in done[0]["result"] if "value" in own]
    else:
        regions = [own for value in task.values() if isinstance(value, list) for own in value]
    boxes, size = [], None
    for region in regions:
        if isinstance(region, dict) and "rle" in region:
            raise InputError(f"{path}: {image} has a brush mask, which is not read; export as COCO")
        if isinstance(region, dict) and {"width", "points", "radiusX"} & region.keys():
            size = size_of(region["original_width"], region["original_height"])
            kinds = [own for key, own in region.items() if key.endswith("labels")]
            for label in kinds[0][:1] if kinds else ():  # Else another region holds the label.
                boxes.append(Box(_pixels(region, size), True, names.read(label, path)))
    return Labelled.of(image, Boxes(boxes, path, size))


def _pixels(region: dict[str, Any], size: tuple[int, int]) -> Any:
    scale = np.array(size * 2) / 100
    if "points" in region:
        return around(region["points"]) * scale
    degrees = float(region.get("rotation") or 0)
    if "radiusX" in region:
        middle = np.array([region["x"], region["y"]], float) * scale[:2]
        return ellipse(
            middle, np.array([region["radiusX"], region["radiusY"]], float) * scale[:2], degrees
        )
    x, y, width, height = (float(region[key]) for key in ("x", "y", "width", "height"))
    xyxy = np.array([x, y, x + width, y + height]) * scale
    return rotated(xyxy, degrees, xyxy[:2])
