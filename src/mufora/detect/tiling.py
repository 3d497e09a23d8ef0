"""Finds small objects in overlapping tiles, which the model scales up, beside the whole frame."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mufora.frames import Array, Detections, Image
from mufora.frames.detections import area, intersection

Detect = Callable[[list[Image]], list[Detections]]
OVERLAP = 0.2
MERGE_FROM = 0.5
"""Of the smaller box's area."""
_EDGE_PX = 2.0
_LARGE = 0.5
"""Of a tile's side. The whole frame shows such an object well, and with its context."""


def tiles(height: int, width: int, size: int) -> Array:
    """Return xyxy tiles of one size. The last of a row or column ends at the image's edge."""

    def starts(length: int) -> list[int]:
        step = size - int(size * OVERLAP)
        count = max(math.ceil((length - size) / step), 0) + 1
        return [max(min(i * step, length - size), 0) for i in range(count)]

    boxes = [(x, y, x + size, y + size) for y in starts(height) for x in starts(width)]
    return np.minimum(boxes, [width, height] * 2)


def detect_tiled(detect: Detect, image: Image, size: int) -> Detections:
    height, width = image.shape[:2]
    if size >= max(height, width):
        return detect([image])[0]
    regions = tiles(height, width, size)
    whole, *parts = detect([image, *(image[y1:y2, x1:x2] for x1, y1, x2, y2 in regions)])
    views = [whole]
    for region, found in zip(regions, parts, strict=True):
        xyxy = found.xyxy + np.tile(region[:2], 2)
        # A box that a tile cuts is whole in a neighbour if small, and in the full frame if large.
        inner_edges = region != (0, 0, width, height)
        cut = ((np.abs(xyxy - region) < _EDGE_PX) & inner_edges).any(axis=1)
        large = (xyxy[:, 2:] - xyxy[:, :2]).max(axis=1, initial=0) > _LARGE * size
        views.append(replace(found, xyxy=xyxy)[~cut & ~large])
    return merge(views)


def merge(views: list[Detections]) -> Detections:
    """Greedily keep one box per object. The first view is the whole frame."""
    found = Detections.join(views)
    view = np.repeat(np.arange(len(views)), [len(part) for part in views])
    order = np.argsort(-found.score, kind="stable")
    found, view = found[order], view[order]
    areas, free = area(found.xyxy).clip(1e-9), np.ones(len(found), bool)
    kept, label = [], np.unique(found.label.astype(str), return_inverse=True)[1]
    for i in range(len(found)):
        if not free[i]:
            continue
        kept.append(i)
        shared = intersection(found.xyxy[i], found.xyxy) / np.minimum(areas[i], areas)
        # Within one view the model has already told overlapping objects apart.
        free &= ~((shared >= MERGE_FROM) & (label == label[i]) & (view != view[i]))
    return found[np.array(kept, int)]
