"""How weather degrades each sensor, measured on the ball as in the MuFoRa authors' analysis."""

import cv2
import numpy as np

from mufora.frames import Array, Frame, Image
from mufora.frames.arrays import columns, lengths
from mufora.frames.mufora_rig import BALL_RADIUS_M
from mufora.sources.ball_labels import Ball

INLIER_M = 0.03
_TRIALS = 400
_MAX_SCORED_POINTS = 300


def measure(frame: Frame, ball: Ball) -> dict[tuple[str, str], float]:
    values = {}
    for sensor, place in sorted(ball.items()):
        if sensor in frame.views:
            values[sensor, "entropy"] = entropy(frame.views[sensor].image, place)
        elif sensor in frame.scans:
            values[sensor, "inlier_ratio"] = inlier_ratio(columns(frame.scans[sensor].cloud), place)
    return {name: value for name, value in values.items() if np.isfinite(value)}


def entropy(image: Image, box: Array) -> float:
    """Return the grey levels' entropy in the ball's disc, as a share of the most it could be."""
    centre, radius = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]).mean() / 2
    disc = cv2.circle(
        np.zeros(image.shape[:2], np.uint8),
        np.rint(centre).astype(int).tolist(),
        round(radius),
        (1,),
        -1,
    )
    counts = cv2.calcHist([cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)], [0], disc, [256], [0, 256])
    pixels = float(counts.sum())
    if pixels < 2:
        return np.nan
    shares = counts[counts > 0] / pixels
    return abs(float((shares * np.log2(shares)).sum() / np.log2(min(256, pixels))))


def inlier_ratio(xyz: Array, centre: Array) -> float:
    """Return the share of the points in the ball's cone of view that lie on a fitted sphere.

    It is 0 if the beams came back from elsewhere or not at all, and NaN if too few hit the ball.
    """
    cone = _in_cone(xyz, centre, 2 * BALL_RADIUS_M)
    near = (cone.T - centre)[lengths(cone - centre[:, None]) < 2 * BALL_RADIUS_M]
    if len(near) < 4:
        return np.nan if len(near) else 0.0
    rng = np.random.default_rng(0)
    # Each trial's sphere passes through four points: |p|^2 = 2 c.p + (r^2 - |c|^2).
    picks = near[rng.integers(len(near), size=(_TRIALS, 4))]
    design = np.concatenate([2 * picks, np.ones((_TRIALS, 4, 1))], axis=2)
    sound = np.abs(np.linalg.det(design)) > 1e-9
    solved = np.linalg.solve(design[sound], (picks[sound] ** 2).sum(axis=2, keepdims=True))[..., 0]
    radii = np.sqrt(solved[:, 3] + (solved[:, :3] ** 2).sum(axis=1))
    fitting = np.abs(radii - BALL_RADIUS_M) <= INLIER_M
    if not fitting.any():
        return 0.0
    centres, radii = solved[fitting, :3], radii[fitting]
    sample = near[:: len(near) // _MAX_SCORED_POINTS + 1]
    off_m = np.abs(np.linalg.norm(sample - centres[:, None], axis=2) - radii[:, None])
    best = int(off_m.clip(None, INLIER_M).sum(axis=1).argmin())
    seen = _in_cone(cone, centre + centres[best], radii[best] + INLIER_M)
    off_m = np.abs(lengths(seen - (centre + centres[best])[:, None]) - radii[best])
    return float((off_m < INLIER_M).mean()) if len(off_m) else 0.0


def _in_cone(xyz: Array, centre: Array, radius_m: float) -> Array:
    least_cosine = 1 / np.hypot(np.linalg.norm(centre), radius_m) * (centre @ centre)
    return xyz.compress(centre.astype(xyz.dtype) @ xyz > least_cosine * lengths(xyz), axis=1)
