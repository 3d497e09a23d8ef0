"""One object, large enough to judge: in a camera's image, or among a LiDAR's points."""

import cv2
import numpy as np

from mufora.frames import Array, Frame, Image

SIZE = 240
_FOUND_BGR, _LOST_BGR, _POINT_BGR = (80, 190, 40), (50, 50, 230), (0, 220, 255)
_MARGIN, _LEAST_PIXELS = 1.7, 40
_WINDOW_M, _NEAR_M, _DEEP_M = 7.0, 1.0, 5.0


def image_crop(frame: Frame, camera: str, box: Array, found: bool, with_points: bool) -> Image:
    view = frame.views[camera]
    side = min(max(_MARGIN * (box[2:] - box[:2]).max(), _LEAST_PIXELS), max(view.size))
    spare = np.array(view.size) - side
    corner = ((box[:2] + box[2:] - side) / 2).clip(np.minimum(spare / 2, 0), spare.clip(spare / 2))
    scale = SIZE / side
    image = view.image if scale >= 0.5 else cv2.blur(view.image, (round(1 / scale),) * 2)
    matrix = np.column_stack([np.eye(2) * scale, (0.5 - corner) * scale - 0.5])
    crop = cv2.warpAffine(image, matrix, (SIZE, SIZE), flags=cv2.INTER_CUBIC)
    if with_points and view.lens:
        pixel = view.lens.pixels(frame.points(camera))[1]
        uv = np.column_stack([pixel % view.size[0], pixel // view.size[0]]) + 0.5
        _dots(crop, (uv - corner) * scale, _POINT_BGR)
    # Clear of the object, whose outline is what one judges.
    low, high = ((box.reshape(2, 2) - corner) * scale + [[-4], [4]]).round().astype(int).tolist()
    cv2.rectangle(crop, low, high, _FOUND_BGR if found else _LOST_BGR, 2)
    return crop


def cloud_crop(frame: Frame, nearest_xyz: Array, found: bool) -> Image:
    """As seen from the vehicle. The points at the object's range are bright."""
    crop, (x, y, z) = np.full((SIZE, SIZE, 3), 24, np.uint8), frame.points()
    range_m, bearing = np.hypot(*nearest_xyz[:2]), np.arctan2(nearest_xyz[1], nearest_xyz[0])
    along, left = (
        x * np.cos(bearing) + y * np.sin(bearing),
        y * np.cos(bearing) - x * np.sin(bearing),
    )
    uv = SIZE / 2 - np.column_stack([left, z - nearest_xyz[2] - 0.5]) * SIZE / _WINDOW_M
    beyond_m = along - range_m
    _dots(crop, uv[(along > 0) & (beyond_m < -_NEAR_M)], (80, 80, 80))
    _dots(crop, uv[(beyond_m >= -_NEAR_M) & (beyond_m < _DEEP_M)], _POINT_BGR)
    cv2.rectangle(crop, (1, 1), (SIZE - 2, SIZE - 2), _FOUND_BGR if found else _LOST_BGR, 3)
    return crop


def _dots(crop: Image, uv: Array, colour: tuple[int, int, int]) -> None:
    u, v = uv[((uv >= 0) & (uv < SIZE - 1)).all(axis=1)].astype(int).T
    for down, right in np.ndindex(2, 2):
        crop[v + down, u + right] = colour
