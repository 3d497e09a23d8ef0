"""The clouds, boxes and visibility from above."""

import cv2
import numpy as np

from mufora.frames import Array, Frame, Image
from mufora.frames.arrays import transform
from mufora.fuse.fusion import Fused
from mufora.view.overlay import INK, class_bgr, tag

AHEAD_M, CEILING_M = 55, 4
_GRID, _TEXT, _RING = (62, 56, 52), (170, 165, 160), (235, 235, 235)
_FLOOR, _ABOVE, _CLUTTER_HEIGHT_M = (120, 95, 70), (170, 240, 190), 0.15


def draw_birdseye(frame: Frame, fused: Fused, side: int) -> Image:
    image = np.full((side, side, 3), INK, np.uint8)
    per_m, origin, scale = (
        side / (AHEAD_M + 3),
        (side // 2, side - side // 30),
        max(1.0, side / 500),
    )

    def pixels(base_xyz: Array) -> Array:
        return np.rint([origin[0] - base_xyz[1] * per_m, origin[1] - base_xyz[0] * per_m]).astype(
            int
        )

    for radius_m in range(10, AHEAD_M, 10):
        cv2.circle(image, origin, round(radius_m * per_m), _GRID, 1, cv2.LINE_AA)
    if calibration := frame.calibration:
        xyz = calibration.merge(frame.clouds)
        base_xyz = transform(calibration.base_from_camera, xyz)
        height_m = fused.floor.height_m(xyz) if fused.floor else base_xyz[2]
        raised = height_m > _CLUTTER_HEIGHT_M
        u, v = pixels(base_xyz)
        inside = (u >= 0) & (u < side) & (v >= 0) & (v < side) & (height_m < CEILING_M)
        for chosen, colour in ((inside & ~raised, _FLOOR), (inside & raised, _ABOVE)):
            image[v[chosen], u[chosen]] = colour
        for box in fused.boxes:
            corners = pixels(transform(calibration.base_from_camera, box.corners()))[
                :, [0, 1, 3, 2]
            ]
            cv2.polylines(
                image,
                [corners.T.astype(np.int32)],
                True,
                class_bgr(fused.detections.label[box.detection]),
                2,
                cv2.LINE_AA,
            )
    for radius_m in range(10, AHEAD_M, 10):
        x, y = pixels(radius_m * np.array([0.87, -0.5]))
        tag(image, f"{radius_m} m", int(x), int(y), INK, _TEXT, scale * 0.9)
    if (visibility_m := frame.conditions.visibility_smoothed_m) and visibility_m < AHEAD_M * 1.1:
        cv2.circle(image, origin, round(visibility_m * per_m), _RING, 1, cv2.LINE_AA)
        x, y = pixels(visibility_m * np.array([0.87, 0.5]))
        tag(
            image,
            "visibility",
            int(x) - round(55 * scale),
            int(y) - round(14 * scale),
            INK,
            _RING,
            scale * 0.9,
        )
    return image
