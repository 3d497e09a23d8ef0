from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from mufora.frames.arrays import Array

ANY_CLASS = "*"
"""The label of a region that is ignored for every class."""


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects that one sensor shows. As labels, a score of 0 marks one to ignore."""

    xyxy: Array
    """Boxes in the published image's pixels; NaN for objects around the vehicle."""
    score: Array
    label: Array
    nearest_xyz: Array
    """N x 3: its nearest surface in its camera's axes or in `base_link`, NaN if unknown."""
    lidar_points: Array
    """Points on the object: NaN before fusion, 0 where the range is from stereo."""
    id: Array
    """Text that lasts while an object is in view, or is empty."""
    occlusion: Array
    """The share of the object that is hidden, NaN if unknown."""

    @classmethod
    def of(
        cls,
        xyxy: Any = (),
        score: Any = (),
        label: Iterable[str] = (),
        nearest_xyz: Any = None,
        ids: Iterable[str] | None = None,
        occlusion: Any = None,
    ) -> "Detections":
        boxes = np.asarray(xyxy, float).reshape(-1, 4)
        if nearest_xyz is None:
            nearest_xyz = np.full((len(boxes), 3), np.nan)
        found = cls(
            boxes,
            np.asarray(score, float).reshape(-1),
            np.array(list(label), object),
            np.asarray(nearest_xyz, float).reshape(-1, 3),
            np.full(len(boxes), np.nan),
            np.array([""] * len(boxes) if ids is None else list(ids), object),
            np.full(len(boxes), np.nan) if occlusion is None else np.asarray(occlusion, float),
        )
        if not len(boxes) == len(found.score) == len(found.label) == len(found.nearest_xyz):
            raise ValueError("detections need one score and one label per box")
        return found

    @classmethod
    def join(cls, parts: list["Detections"]) -> "Detections":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, chosen: Array | slice) -> "Detections":
        return Detections(*(getattr(self, f.name)[chosen] for f in fields(self)))

    def renamed(self, rename: Callable[[str], str]) -> "Detections":
        return replace(self, label=np.array([rename(label) for label in self.label], object))

    @property
    def range_m(self) -> Array:
        return np.asarray(np.linalg.norm(self.nearest_xyz, axis=1))


def area(xyxy: Array) -> Array:
    return np.asarray((xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1]))


def intersection(a: Array, b: Array) -> Array:
    """Return the shared area of boxes, which broadcast against each other."""
    sides = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0)
    return np.asarray(sides[..., 0] * sides[..., 1])


def iou(a: Array, b: Array) -> Array:
    shared = intersection(a, b)
    return np.asarray(shared / np.maximum(area(a) + area(b) - shared, 1e-12))
