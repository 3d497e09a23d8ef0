"""COCO's matching and average precision, compiled. The tests hold them to pycocotools."""

import numpy as np
from numba import njit

from mufora.frames import Array

MISSED, HIT, IGNORED = range(3)
"""What a detection is, at one threshold and among the objects of one size."""
_MOST_DETECTIONS = 100
_RECALLS = np.linspace(0, 1, 101)
_BOXES, _FLAGS = "f8[:, ::1], b1[::1]", "b1[::1]"
"""With their types stated, the loops are ready once this file is imported."""


@njit(cache=True, inline="always")
def _overlap(found: Array, d: int, labels: Array, g: int, is_crowd: bool) -> float:
    """Of a crowd, only the detection's own area counts."""
    width = min(found[d, 2], labels[g, 2]) - max(found[d, 0], labels[g, 0])
    height = min(found[d, 3], labels[g, 3]) - max(found[d, 1], labels[g, 1])
    if not (width > 0 and height > 0):
        return 0.0
    own = (found[d, 2] - found[d, 0]) * (found[d, 3] - found[d, 1])
    other = (labels[g, 2] - labels[g, 0]) * (labels[g, 3] - labels[g, 1])
    shared: float = width * height
    return float(shared / (own if is_crowd else own + other - shared))


@njit(f"(Tuple(({_BOXES})), Tuple(({_BOXES}, {_FLAGS})), i8[:, :], f8[:])", cache=True)
def match_boxes(
    found: tuple[Array, Array], labels: tuple[Array, Array, Array], spans: Array, ious: Array
) -> Array:
    """Return what each detection is at each IoU.

    Each row of `spans` has the start and stop of one image's detections of one class, best first,
    and then of its labels.
    """
    (boxes, is_other_size), (truths, is_crowd, is_ignored) = found, labels
    outcomes = np.full((len(ious), len(boxes)), IGNORED, np.int8)
    is_taken, overlaps = np.zeros(len(truths), np.int64), np.empty(len(truths))
    for start, stop, first, end in spans:
        for d in range(start, min(stop, start + _MOST_DETECTIONS)):
            for g in range(first, end):
                overlaps[g] = _overlap(boxes, d, truths, g, is_crowd[g])
            for t, least in enumerate(ious):
                best = -1
                for g in range(first, end):
                    if overlaps[g] < least or (is_taken[g] >> t & 1 and not is_crowd[g]):
                        continue
                    # A label that counts goes before one that does not, whatever its overlap.
                    if best < 0 or (not is_ignored[g], overlaps[g]) >= (
                        not is_ignored[best],
                        overlaps[best],
                    ):
                        best = g
                if best >= 0:
                    is_taken[best] |= 1 << t
                    outcomes[t, d] = IGNORED if is_ignored[best] else HIT
                elif not is_other_size[d]:
                    outcomes[t, d] = MISSED
    return outcomes


@njit([f"({_FLAGS}, {group}[::1], {_FLAGS}, i8)" for group in ("i1", "u4")], cache=True)
def precision_at_recalls(is_hit: Array, group: Array, is_chosen: Array, targets: int) -> float:
    """Return the 101-point average precision of the chosen groups' detections, best first."""
    ranks, hits, seen = np.empty(len(is_hit) + 1, np.int32), 0, 0
    for d in range(len(is_hit)):
        chosen = is_chosen[group[d]]
        seen += chosen
        ranks[hits] = seen
        hits += chosen & is_hit[d]
    total, best = 0.0, 0.0
    for recall in _RECALLS[::-1]:
        if hits / targets >= recall:
            best = max(best, hits / ranks[hits - 1]) if hits else best
            while hits > 1 and (hits - 1) / targets >= recall:
                hits -= 1
                best = max(best, hits / ranks[hits - 1])
            total += best
    return total / len(_RECALLS)
