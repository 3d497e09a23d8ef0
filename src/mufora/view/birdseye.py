"""The clouds, boxes and visibility from above."""

import cv2
import numpy as np

from mufora.frames import Array, Image
from mufora.frames.arrays import transform
from mufora.frames.floor import fit_floor
from mufora.frames.poses import shifted
from mufora.view.overlay import INK, MISSED, class_bgr, tag
from mufora.view.scene import Scene

REACH_M, CEILING_M = 55, 4
_GRID, _TEXT, _RING = (62, 56, 52), (170, 165, 160), (235, 235, 235)
_FLOOR, _ABOVE, _CLUTTER_HEIGHT_M = (120, 95, 70), (170, 240, 190), 0.15


def draw_birdseye(scene: Scene, side: int) -> Image:
    """The vehicle is at the bottom if it looks only ahead, and else in the middle."""
    image, xyz = np.full((side, side, 3), INK, np.uint8), scene.points
    all_round = scene.all_round
    per_m = side / (2 * REACH_M if all_round else REACH_M + 3)
    origin = side // 2, side // 2 if all_round else side - side // 30
    scale = 0.9 * max(1.0, side / 500)

    def pixels(base_xyz: Array) -> Array:
        places = [origin[0] - base_xyz[1] * per_m, origin[1] - base_xyz[0] * per_m]
        return np.rint(places).clip(-1e5, 1e5).astype(np.int32)

    for radius_m in range(10, REACH_M, 10):
        cv2.circle(image, origin, round(radius_m * per_m), _GRID, 1, cv2.LINE_AA)
    height_m, (u, v) = _above_floor_m(xyz), pixels(xyz)
    inside = (u >= 0) & (u < side) & (v >= 0) & (v < side) & (height_m < CEILING_M)
    raised = height_m > _CLUTTER_HEIGHT_M
    for chosen, colour in ((inside & ~raised, _FLOOR), (inside & raised, _ABOVE)):
        image[v[chosen], u[chosen]] = colour
    for box, _ in scene.boxes():
        outline = np.ascontiguousarray(pixels(box.corners())[:, : len(box.outline)].T)
        cv2.polylines(image, [outline], True, class_bgr(box.label), 2, cv2.LINE_AA)
    for place, _ in scene.missed_places():
        cv2.drawMarker(image, pixels(place).tolist(), MISSED, cv2.MARKER_TILTED_CROSS, 10, 2)
    for radius_m in range(10, REACH_M, 10):
        x, y = pixels(radius_m * np.array([0.87, -0.5])).tolist()
        tag(image, f"{radius_m} m", x, y, INK, _TEXT, scale)
    visibility_m = scene.frame.conditions.visibility_smoothed_m
    if visibility_m and visibility_m < REACH_M * 1.1:
        cv2.circle(image, origin, round(visibility_m * per_m), _RING, 1, cv2.LINE_AA)
        x, y = pixels(visibility_m * np.array([0.87, 0.5])).tolist()
        tag(image, "visibility", x - round(60 * scale), y - round(15 * scale), INK, _RING, scale)
    return image


def _above_floor_m(base_xyz: Array) -> Array:
    xyz = transform(shifted(z=-1.5), base_xyz)  # The floor is looked for below the viewer.
    floor = fit_floor(xyz, np.array([0.0, 0.0, 1.0]))
    return floor.height_m(xyz) if floor else np.asarray(base_xyz[2])
