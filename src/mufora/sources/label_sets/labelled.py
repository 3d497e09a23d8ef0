"""One image's labels, as a file states them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mufora.errors import InputError
from mufora.frames import Array, Conditions, Detections
from mufora.frames.images import Layout

_NOWHERE = (np.nan,) * 3


class Box(NamedTuple):
    xyxy: Any
    counts: bool
    label: str
    nearest_xyz: Any = _NOWHERE
    track: str = ""


@dataclass(frozen=True)
class Boxes:
    boxes: list[Box]
    origin: Path
    size: tuple[int, int] | None = None
    """Of the image in which they were drawn."""
    relative: bool = False
    """Whether they are in shares of the image's sides."""

    def upright(self, image: str, layout: Layout) -> Detections:
        """Return them in the pixels of the image as it is shown."""
        labels = Detections.of(*zip(*self.boxes, strict=True))
        drawn, xyxy = self.size if self.size and all(self.size) else layout.size, labels.xyxy
        if not np.isfinite(xyxy).all() or (xyxy[:, 2:] < xyxy[:, :2]).any():
            raise InputError(f"{self.origin}: a box of {image} is inverted or no number; fix it")
        if not all(layout.size):  # The image is broken, which is said elsewhere.
            return labels
        if drawn not in (layout.size, layout.stored):
            raise InputError(
                f"{self.origin}: its boxes are for {drawn[0]}x{drawn[1]} pixels, but {image} has "
                f"{layout.size[0]}x{layout.size[1]}; export the labels with these images"
            )
        if not self.relative and (xyxy % 1).any() and xyxy.max() <= 1.001:
            raise InputError(f"{self.origin}: the boxes of {image} are shares; give them in pixels")
        xyxy = xyxy * (drawn * 2 if self.relative else 1)
        if drawn != layout.size:
            xyxy = _turned(xyxy, layout)
        # Nothing can be found in a box without an area.
        return replace(labels, xyxy=xyxy, score=labels.score * (xyxy[:, 2:] > xyxy[:, :2]).all(1))


@dataclass(frozen=True)
class Labelled:
    image: str
    """Its path as the file gives it, perhaps without an ending."""
    boxes: Callable[[], Boxes] | None
    """None if it is not labelled."""
    conditions: Conditions = field(default_factory=Conditions)

    @classmethod
    def of(cls, image: str, boxes: Boxes | None, **more: Any) -> "Labelled":
        if boxes:  # A file that is read whole is refused at once.
            boxes.upright(image, Layout((0, 0)))
        return cls(image.replace("\\", "/"), (lambda: boxes) if boxes else None, **more)


def _turned(xyxy: Array, layout: Layout) -> Array:
    """From stored pixels, for the orientations 5 to 8, which swap the sides."""
    corners = xyxy.reshape(-1, 2, 2)[..., ::-1]
    mirrored = layout.orientation in (6, 7), layout.orientation in (7, 8)
    return np.sort(np.where(mirrored, layout.size - corners, corners), axis=1).reshape(-1, 4)


def number(value: Any) -> float:
    return float(value.replace(",", ".") if isinstance(value, str) else value)


def is_set(flag: Any) -> bool:
    """Tools save flags as numbers, words or either in quotes."""
    word = str(flag).strip().lower()
    if word not in (
        "1",
        "1.0",
        "true",
        "yes",
        "0",
        "0.0",
        "false",
        "no",
        "none",
        "",
        "unspecified",
    ):
        raise ValueError(f"the flag {flag!r} is neither true nor false")
    return word in ("1", "1.0", "true", "yes")


def size_of(width: Any, height: Any) -> tuple[int, int]:
    return round(number(width or 0)), round(number(height or 0))


def around(points: Iterable[Any]) -> Array:
    corners = np.array(list(points), float).reshape(-1, 2)
    return np.concatenate([corners.min(axis=0), corners.max(axis=0)])


def ellipse(middle: Array, radii: Array, degrees: float) -> Array:
    sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    reach = np.hypot(radii[0] * np.array([cos, sin]), radii[1] * np.array([sin, cos]))
    return np.concatenate([middle - reach, middle + reach])


def rotated(xyxy: Any, degrees: float, pivot: Any = None) -> Any:
    """Return the upright box around one that is turned clockwise, by default about its middle."""
    if not degrees % 360:
        return xyxy
    pivot = np.reshape(xyxy, (2, 2)).mean(axis=0) if pivot is None else pivot
    sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    corners = np.array(xyxy)[[[0, 1], [2, 1], [2, 3], [0, 3]]] - pivot
    return around(corners @ [[cos, sin], [-sin, cos]] + pivot)
