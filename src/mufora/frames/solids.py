"""Objects in 3D, and what they look like from the vehicle and from a camera."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from mufora.frames.arrays import Array, transform
from mufora.frames.detections import Detections, area
from mufora.frames.lens import Lens

_EDGE_STEPS = np.linspace(0, 1, 17)
"""A lens bends an edge, and the image's border cuts it."""
_NEAREST_DEPTH_M = 0.1
_FILLS_IMAGE = 0.1
_COVER_GRID = (np.indices((8, 8)).reshape(2, -1).T + 0.5) / 8


@dataclass(frozen=True, eq=False)
class Solid:
    """An upright prism: a box, a cylinder, or any outline with a height."""

    label: str
    score: float
    pose: Array
    """Of its middle, with z up."""
    outline: Array
    """K x 2 corners in its own x and y."""
    height_m: float
    id: str = ""
    occlusion: float = np.nan

    def moved(self, target_from_source: Array) -> "Solid":
        return replace(self, pose=target_from_source @ self.pose)

    @property
    def size_m(self) -> Array:
        return np.append(np.ptp(self.outline, axis=0), self.height_m)

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.pose.sum() + self.outline.sum() + self.height_m + self.score))

    def corners(self) -> Array:
        """Return 3 x 2K corners, the lower ones first."""
        heights = np.repeat([-self.height_m / 2, self.height_m / 2], len(self.outline))
        return transform(self.pose, np.vstack([np.tile(self.outline.T, 2), heights]))

    def edges(self) -> Array:
        """Return 3 x 3K x 2: the ends of each edge."""
        low = np.arange(len(self.outline))
        high, after = low + len(low), np.roll(low, -1)
        ends = np.hstack([[low, after], [high, after + len(low)], [low, high]])
        return np.asarray(self.corners()[:, ends.T])

    def nearest_point(self) -> Array:
        """Return the point of it that is nearest to the origin."""
        axes, middle = self.pose[:3, :3], self.pose[:3, 3]
        origin = -middle @ axes
        place = origin[:2]
        if cv2.pointPolygonTest(self.outline.astype("f4"), place.tolist(), False) < 0:
            sides = np.roll(self.outline, -1, axis=0) - self.outline
            along = ((place - self.outline) * sides).sum(1) / (sides * sides).sum(1).clip(1e-12)
            feet = self.outline + along.clip(0, 1)[:, None] * sides
            place = feet[np.linalg.norm(feet - place, axis=1).argmin()]
        level = np.clip(origin[2], -self.height_m / 2, self.height_m / 2)
        return np.asarray(middle + axes @ np.append(place, level))


def rectangle(length_m: float, width_m: float) -> Array:
    return np.multiply([(-1, -1), (1, -1), (1, 1), (-1, 1)], (length_m / 2, width_m / 2))


def circle(diameter_m: float) -> Array:
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    return np.asarray(np.column_stack([np.cos(angles), np.sin(angles)]) * diameter_m / 2)


def all_round(solids: Sequence[Solid]) -> Detections:
    """Describe solids by their nearest points, without any image."""
    return _described(solids, np.full((len(solids), 4), np.nan))


def in_view(solids: Iterable[Solid], lens: Lens) -> Detections:
    """Describe the solids that a camera shows, given in its axes, with the box around each."""
    boxes = [(solid, box) for solid in solids if (box := _box_in_image(solid, lens)) is not None]
    return _described([solid for solid, _ in boxes], [box for _, box in boxes])


def labels_in_view(solids: Iterable[Solid], lens: Lens) -> Detections:
    """As `in_view`. One that is mostly out of view is neither a hit nor a miss."""
    rows = []
    for solid in solids:
        if (box := _box_in_image(solid, lens)) is not None:
            centred = len(lens.pixels(solid.pose[:3, 3:])[0]) > 0
            large = area(box) > _FILLS_IMAGE * lens.width * lens.height
            rows.append((solid if centred or large else replace(solid, score=0.0), box))
    labels = _described([solid for solid, _ in rows], [box for _, box in rows])
    stated = np.isfinite(labels.occlusion)
    return replace(labels, occlusion=np.where(stated, labels.occlusion, _covered(labels)))


def _described(solids: Sequence[Solid], boxes: Array | list[Array]) -> Detections:
    return Detections.of(
        boxes,
        [solid.score for solid in solids],
        [solid.label for solid in solids],
        [solid.nearest_point() for solid in solids],
        [solid.id for solid in solids],
        [solid.occlusion for solid in solids],
    )


def _box_in_image(solid: Solid, lens: Lens) -> Array | None:
    if solid.pose[2, 3] + np.linalg.norm(solid.size_m) < 0:
        return None
    ends = solid.edges()
    points = (ends[..., :1] + (ends[..., 1:] - ends[..., :1]) * _EDGE_STEPS).reshape(3, -1)
    pixels = np.column_stack(lens.project(points[:, points[2] > _NEAREST_DEPTH_M])) + 0.5
    pixels = pixels[np.isfinite(pixels[:, 0])]
    if not len(pixels):
        return None
    if (pixels < 0).any() or (pixels > lens.size).any():
        image = (rectangle(*lens.size) + np.array(lens.size) / 2).astype("f4")
        shared, outline = cv2.intersectConvexConvex(cv2.convexHull(pixels.astype("f4")), image)
        if shared <= 0:
            return None
        pixels = outline.reshape(-1, 2).astype(float)
    return np.concatenate([pixels.min(axis=0), pixels.max(axis=0)]).clip(0, lens.size * 2)


def _covered(labels: Detections) -> Array:
    """Return the share of each box that the boxes of nearer labels hide."""
    low, high, range_m = labels.xyxy[:, :2], labels.xyxy[:, 2:], labels.range_m
    shares = np.zeros(len(labels))
    for i in range(len(labels)):
        spots, nearer = low[i] + _COVER_GRID * (high[i] - low[i]), range_m < range_m[i]
        inside = (spots[:, None] >= low[nearer]) & (spots[:, None] <= high[nearer])
        shares[i] = inside.all(axis=2).any(axis=1).mean()
    return shares
