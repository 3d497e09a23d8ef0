"""Class names. COCO's are the common language of models and labels."""

from collections.abc import Iterable, Mapping
from typing import Any

from mufora.errors import InputError

COCO91 = [
    "",
    "person",
    "bicycle",
    "car",
    "motorcycle",
    "airplane",
    "bus",
    "train",
    "truck",
    "boat",
    "traffic light",
    "fire hydrant",
    "",
    "stop sign",
    "parking meter",
    "bench",
    "bird",
    "cat",
    "dog",
    "horse",
    "sheep",
    "cow",
    "elephant",
    "bear",
    "zebra",
    "giraffe",
    "",
    "backpack",
    "umbrella",
    "",
    "",
    "handbag",
    "tie",
    "suitcase",
    "frisbee",
    "skis",
    "snowboard",
    "sports ball",
    "kite",
    "baseball bat",
    "baseball glove",
    "skateboard",
    "surfboard",
    "tennis racket",
    "bottle",
    "",
    "wine glass",
    "cup",
    "fork",
    "knife",
    "spoon",
    "bowl",
    "banana",
    "apple",
    "sandwich",
    "orange",
    "broccoli",
    "carrot",
    "hot dog",
    "pizza",
    "donut",
    "cake",
    "chair",
    "couch",
    "potted plant",
    "bed",
    "",
    "dining table",
    "",
    "",
    "toilet",
    "",
    "tv",
    "laptop",
    "mouse",
    "remote",
    "keyboard",
    "cell phone",
    "microwave",
    "oven",
    "toaster",
    "sink",
    "refrigerator",
    "",
    "book",
    "clock",
    "vase",
    "scissors",
    "teddy bear",
    "hair drier",
    "toothbrush",
]
COCO80 = [name for name in COCO91 if name]
BALL = "sports ball"
TARGETS = ("person", "car", BALL)
"""What stands in front of the sensors in MuFoRa."""

_SYNONYMS = {
    "pedestrian": "person",
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "tram": "train",
    "sofa": "couch",
    "tvmonitor": "tv",
    "pottedplant": "potted plant",
    "diningtable": "dining table",
    "ball": BALL,
    "calib target": BALL,
}


# By any part of a dotted name. With False, it is neither a hit nor a false alarm.
_NUSCENES = {
    **dict.fromkeys(("stroller", "wheelchair", "personal_mobility"), ("person", False)),
    **dict.fromkeys(("construction", "ambulance"), ("truck", False)),
    "bicycle_rack": ("bicycle", False),
    "pedestrian": ("person", True),
    "police": ("car", True),
    "trailer": ("truck", True),
    "bus": ("bus", True),
}


def common_name(name: str) -> str:
    plain = " ".join(name.lower().replace("_", " ").split())
    return _SYNONYMS.get(plain, plain)


def class_of(category: str) -> tuple[str, bool]:
    """Return our name for a nuScenes category, and whether its objects count."""
    parts = category.lower().split(".")
    for part, named in _NUSCENES.items():
        if part in parts:
            return named
    return common_name(parts[-1]), True


def plain_name(text: str) -> str:
    """Return our name for a class as any tool spells it. transformers calls a bare id LABEL_7."""
    if text.lower().startswith(("human.", "vehicle.")):
        return class_of(text)[0]
    name = common_name(text)
    return name.removeprefix("label ") if name.removeprefix("label ").isdecimal() else name


class ClassNames:
    """`--class-names`: coco80, coco91, OLD=NEW pairs, or names in the order of their ids."""

    def __init__(self, entries: tuple[str, ...] = ()) -> None:
        self._table: dict[str, str] = {}
        self.listed = 0
        """How many ids are named by their order."""
        for position, entry in enumerate(entries):
            old, equals, new = entry.partition("=")
            if scheme := {"coco80": COCO80, "coco91": COCO91}.get(entry.lower()):
                self._table |= {str(i): name or str(i) for i, name in enumerate(scheme)}
                self.listed = len(scheme)
            elif equals:
                self._table[plain_name(old)] = plain_name(new)
            else:
                self._table[str(position)] = plain_name(entry)
                self.listed = position + 1

    @property
    def ids(self) -> list[str]:
        return [old for old in self._table if old.isdecimal()]

    def read(self, text: str, origin: object) -> str:
        """Return the name for a class as a message or file gives it, which may be a number."""
        name = plain_name(text)
        if not name.isdecimal():
            return name
        self.require_ids(origin, f"class id {name} is a number")
        return self._table.get(name, name)

    def require_ids(self, origin: object, cause: str = "its classes are numbers") -> None:
        if not self.ids:
            raise InputError(
                f"{origin}: {cause}, and schemes differ; "
                "give --class-names coco80, coco91 or ID=NAME pairs"
            )

    def rename(self, name: str) -> str:
        """Apply the pairs of names. That happens once, when results meet labels."""
        if name.isdecimal():  # From a model without names.
            name = self._table.get(name, name)
        return self._table.get(name, name)

    def renamed(self, typed: Iterable[str]) -> list[str]:
        """Return classes that a user has asked for, as the run folder has them."""
        return list(dict.fromkeys(self.rename(plain_name(name)) for name in typed))


def emitted(facts: Mapping[str, Any], names: ClassNames) -> list[str] | None:
    """Return the classes that a model of run.json can give, or None if only its results tell."""
    if "classes" not in facts:
        return None
    return list(dict.fromkeys(map(names.rename, facts["classes"] or names.ids)))


def not_emitted(models: Mapping[str, Any], classes: Iterable[str], names: ClassNames) -> list[str]:
    """Return those of `classes` that any of the models cannot give."""
    known = [own for facts in models.values() if (own := emitted(facts, names)) is not None]
    return sorted(name for name in classes if any(name not in own for own in known))


def lacking_note(classes: list[str]) -> str:
    names = ", ".join(f'"{name}"' for name in classes)
    return f"Not tested, as a model has no such class: {names}. --class-names renames classes."
