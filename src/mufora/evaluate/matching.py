"""Which of one sensor's detections found which of its labels, and what counts."""

from dataclasses import dataclass

import numpy as np

from mufora.frames import Array, Detections
from mufora.frames.arrays import transform
from mufora.frames.detections import ANY_CLASS, area, intersection, iou
from mufora.options import ScopeOptions

HIT_IOU = 0.5
HIT_DISTANCE_M = 2.0
"""For results in 3D, between the nearest points of the result and of the label."""
REGION_SHARE, REGION_IOU = 0.75, 0.1
"""A user's region may be loose: the box must lie mostly within it, and not be a speck."""
UNMATCHED = -1


@dataclass(frozen=True, eq=False)
class Matching:
    """The best scores choose first, so it holds at any threshold."""

    label_of: Array
    """For each detection, the index of the label that it found, or `UNMATCHED`."""
    judged: Array
    """For each detection, whether it is a hit or a false alarm. Else it is neither."""
    counts: Array
    """For each label, whether it is a target."""


def match(found: Detections, labels: Detections | None, regions: bool, in_3d: bool) -> Matching:
    label_of = np.full(len(found), UNMATCHED)
    if labels is None:
        return Matching(label_of, np.zeros(len(found), bool), np.zeros(0, bool))
    counts = labels.score > 0
    same_class = (found.label[:, None] == labels.label) | (labels.label == ANY_CLASS)
    closeness, inside = _closeness(found, labels, regions, in_3d)
    closeness = np.where(same_class & counts, closeness, 0)
    candidates = np.flatnonzero(closeness.any(axis=1))
    for detection in candidates[np.argsort(-found.score[candidates], kind="stable")]:
        best = closeness[detection].argmax()
        if closeness[detection, best] > 0:
            label_of[detection] = best
            closeness[:, best] = 0
    excused = (same_class & ~counts & inside).any(axis=1)
    # Regions say nothing about the classes that they leave out.
    judged = same_class.any(axis=1) if regions else np.ones(len(found), bool)
    return Matching(label_of, (label_of != UNMATCHED) | (judged & ~excused), counts)


def _closeness(
    found: Detections, labels: Detections, regions: bool, in_3d: bool
) -> tuple[Array, Array]:
    """Return how well each pair matches, 0 if not, and whether the detection lies on the label."""
    boxes = found.xyxy[:, None]
    overlap, share = (
        iou(boxes, labels.xyxy),
        intersection(boxes, labels.xyxy) / area(boxes).clip(1e-9),
    )
    fits = (share >= REGION_SHARE) & (overlap >= REGION_IOU) if regions else overlap >= HIT_IOU
    closeness, inside = np.where(fits, overlap, 0), share >= HIT_IOU
    if in_3d:
        apart_m = np.linalg.norm(found.nearest_xyz[:, None] - labels.nearest_xyz, axis=2)
        closeness = np.where(np.isnan(apart_m), closeness, (1 - apart_m / HIT_DISTANCE_M).clip(0))
        inside |= apart_m < HIT_DISTANCE_M
    return closeness, inside


def within_scope(
    matching: Matching,
    found: Detections,
    labels: Detections,
    base_from_sensor: Array | None,
    scope: ScopeOptions,
) -> tuple[Matching, list[str]]:
    """Leave out what lies outside the region or is too hidden. Also return what could not be told.

    What may lie inside still counts: leaving it out could hide a miss or a false alarm.
    """
    if scope == ScopeOptions():
        return matching, []
    counts = counts_in_scope(labels, base_from_sensor, scope)
    on_target = np.append(counts, False)[matching.label_of]
    astray = matching.judged & ~_outside(found, base_from_sensor, scope)
    judged = np.where(matching.label_of == UNMATCHED, astray, on_target)
    doubts = []
    unplaced = base_from_sensor is None or np.isnan(labels.range_m[counts]).any()
    if (scope.region or scope.corridor) and counts.any() and unplaced:
        doubts.append("some labels have no position, so they count wherever they are")
    if scope.max_occlusion < 1 and np.isnan(labels.occlusion[counts]).any():
        doubts.append("some labels do not say how hidden they are, so they count")
    return Matching(matching.label_of, judged, counts), doubts


def counts_in_scope(
    labels: Detections, base_from_sensor: Array | None, scope: ScopeOptions
) -> Array:
    is_hidden = labels.occlusion > scope.max_occlusion
    return np.asarray((labels.score > 0) & ~is_hidden & ~_outside(labels, base_from_sensor, scope))


def _outside(objects: Detections, base_from_sensor: Array | None, scope: ScopeOptions) -> Array:
    """By each object's nearest point."""
    outside = np.zeros(len(objects), bool)
    if base_from_sensor is None:
        return outside
    x, y, _ = transform(base_from_sensor, objects.nearest_xyz.T)
    if scope.region:
        ahead_m, behind_m, left_m, right_m = scope.region
        outside |= (x > ahead_m) | (x < -behind_m) | (y > left_m) | (y < -right_m)
    if scope.corridor:
        outside |= (x < 0) | (np.abs(y) > scope.corridor / 2)
    return outside
