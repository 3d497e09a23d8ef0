"""FiftyOne's own JSON: a detection dataset's `labels.json`, or a whole dataset's `samples.json`."""

from pathlib import Path
from typing import Any

from mufora.errors import InputError
from mufora.frames.classes import ClassNames
from mufora.sources.label_sets.labelled import Box, Boxes, Labelled, is_set


def read(content: Any, path: Path, names: ClassNames) -> list[Labelled] | None:
    if not isinstance(content, dict):
        return None
    if isinstance(content.get("labels"), dict):
        by_image = content["labels"]
    elif isinstance(content.get("samples"), list):
        field = _field(content["samples"], path)
        by_image = {
            s["filepath"]: (s.get(field) or {}).get("detections") for s in content["samples"]
        }
    else:
        return None

    def box(note: dict[str, Any]) -> Box:
        x, y, width, height = map(float, note["bounding_box"])
        label, more = note["label"], (note.get("attributes") or {}) | note
        if isinstance(label, int) and content.get("classes"):
            label = content["classes"][label]
        counts = not is_set(more.get("iscrowd"))
        return Box((x, y, x + width, y + height), counts, names.read(str(label), path))

    return [
        Labelled.of(image, None if own is None else Boxes(list(map(box, own)), path, relative=True))
        for image, own in sorted(by_image.items())
    ]


def _is_predicted(key: str, value: dict[str, Any]) -> bool:
    scores = (note.get("confidence") for note in value.get("detections") or ())
    return "pred" in key.lower() or any(score not in (None, 1) for score in scores)


def _field(samples: list[dict[str, Any]], path: Path) -> str:
    fields = {
        key
        for sample in samples
        for key, value in sample.items()
        if isinstance(value, dict)
        and value.get("_cls") == "Detections"
        and (key == "ground_truth" or not _is_predicted(key, value))
    }
    if "ground_truth" not in fields and len(fields) > 1:
        raise InputError(f"{path}: has {', '.join(sorted(fields))}; name the true one ground_truth")
    return "ground_truth" if "ground_truth" in fields else next(iter(fields), "")
