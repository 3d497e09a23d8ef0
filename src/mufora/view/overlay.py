"""The cameras' images with boxes, scores, ranges and the weather."""

import math
import zlib
from dataclasses import replace

import cv2
import numpy as np

from mufora.frames import Conditions, Detections, Frame, Image
from mufora.frames.detections import area
from mufora.view.scene import Scene, caption

Colour = tuple[int, int, int]
_CLASS_BGR = {"person": (60, 220, 255), "car": (255, 190, 70), "sports ball": (200, 120, 255)}
_OTHER_BGR = [(130, 230, 130), (110, 160, 255), (230, 230, 120), (240, 160, 190)]
INK, PAPER, MISSED = (25, 22, 20), (255, 255, 255), (60, 60, 255)
_MOSAIC_WIDTH, _WIDTH_AT_SCALE_1 = 1920, 720
_OUTWARD = np.array([-1, -1, 1, 1])
_MOST_TAGS = 8
"""More would hide the picture."""
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def class_bgr(label: str) -> Colour:
    return _CLASS_BGR.get(label, _OTHER_BGR[zlib.crc32(label.encode()) % len(_OTHER_BGR)])


def weather_text(conditions: Conditions) -> str:
    words = [conditions.weather or "weather unknown"]
    if conditions.lighting in ("dim", "dark"):
        words.append(conditions.lighting)
    if 0 < (conditions.visibility_smoothed_m or 0) < math.inf:
        words.append(f"visibility {conditions.visibility_smoothed_m:.0f} m")
    words += [
        f"{mmh:g} mm/h" for mmh in (conditions.rain_rate_mmh, conditions.snow_rate_mmh) if mmh
    ]
    if conditions.synthetic:
        words.append("synthetic")
    return " | ".join(words)


def _extent(text: str, scale: float) -> tuple[int, int]:
    (width, height), _ = cv2.getTextSize(text, _FONT, 0.42 * scale, round(scale) or 1)
    return width + 6, height + round(6 * scale)


def tag(image: Image, text: str, x: int, y: int, back: Colour, front: Colour, scale: float) -> None:
    """Write on a patch whose top left is at x, y, or as near as the image allows."""
    width, height = _extent(text, scale)
    x, y = max(min(x, image.shape[1] - width), 0), max(min(y, image.shape[0] - height), 0)
    cv2.rectangle(image, (x, y), (x + width, y + height - 1), back, -1)
    baseline = x + 3, y + height - round(5 * scale)
    cv2.putText(image, text, baseline, _FONT, 0.42 * scale, front, round(scale) or 1, cv2.LINE_AA)


def draw_cameras(scene: Scene, least_width: int = 0) -> Image | None:
    """Return the overlay of one camera, or those of several side by side."""
    frame, count = scene.frame, len(scene.cameras)
    if not count:
        return None
    columns = math.ceil(math.sqrt(count))
    first_width, first_height = frame.views[scene.cameras[0]].size
    width = first_width if count == 1 else min(first_width, _MOSAIC_WIDTH // columns)
    width = max(width, least_width // columns)
    height = first_height * width // first_width
    mosaic = np.zeros((math.ceil(count / columns) * height, columns * width, 3), np.uint8)
    text_scale = max(1.0, columns * width / (_WIDTH_AT_SCALE_1 * columns**0.2))
    for place, camera in enumerate(scene.cameras):
        image = frame.views[camera].image
        scale = min(width / image.shape[1], height / image.shape[0])
        # Drawn after scaling, so that the text is sharp.
        scaled = frame if scale == 1 else frame.with_images({camera: fitted(image, scale)})
        found, missed = (
            replace(own, xyxy=own.xyxy * scale)
            for own in (scene.detections(camera), scene.missed(camera))
        )
        tile = draw_overlay(scaled, camera, found, scene.threshold, missed, MISSED, text_scale)
        top, left = place // columns * height, place % columns * width
        mosaic[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
    return mosaic


def fitted(image: Image, scale: float) -> Image:
    size = max(int(image.shape[1] * scale), 1), max(int(image.shape[0] * scale), 1)
    smooth = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(np.ascontiguousarray(image), size, interpolation=smooth)


def draw_overlay(
    frame: Frame,
    camera: str,
    found: Detections,
    threshold: float,
    labels: Detections,
    labels_colour: Colour = PAPER,
    scale: float = 0.0,
) -> Image:
    """A tile of a mosaic is given the `scale` of its text, and only the first names the weather."""
    image = frame.views[camera].image.copy()
    is_among_others = bool(scale)
    scale = scale or max(1.0, image.shape[1] / _WIDTH_AT_SCALE_1)
    shown, tags = found[found.score >= threshold], list[tuple[int, int, int, str, Colour]]()
    # Outside the box, since a detection of another class may lie right on it.
    for x1, y1, x2, y2 in _pixels(replace(labels, xyxy=labels.xyxy + 3 * scale * _OUTWARD)):
        cv2.rectangle(image, (x1, y1), (x2, y2), labels_colour, round(1.4 * scale))
    largest = np.argsort(-area(shown.xyxy), kind="stable")[:_MOST_TAGS]
    # From the right, so that a line down to a lower tag passes no tag on its way.
    for index, (x1, y1, x2, y2) in sorted(enumerate(_pixels(shown)), key=lambda box: -box[1][0]):
        colour, text = class_bgr(shown.label[index]), caption(shown, index)
        cv2.rectangle(image, (x1 - 1, y1 - 1), (x2, y2), colour, round(1.4 * scale))
        if index not in largest:
            continue
        # Below the box, as MuFoRa's targets stand at the top of the image.
        (width, height), top = _extent(text, scale), y2 + 2
        x = min(x1 - 1, image.shape[1] - width)
        while any(
            x < right and left < x + width and abs(top - y) <= height for left, right, y, *_ in tags
        ):
            top += 1
        tags.append((x, x + width, top, text, colour))
        cv2.line(image, (x1 - 1, y2), (x1 - 1, top), colour)
    for x, _, top, text, colour in tags:
        tag(image, text, x, top, colour, INK, scale)
    words = [frame.sequence, weather_text(frame.conditions)]
    if len(frame.scored) > 1 and is_among_others:
        words = [camera, words[1]] if camera == next(iter(frame.scored)) else [camera]
    elif len(frame.scored) > 1:
        words.insert(1, camera)
    tag(image, " | ".join(words), 0, len(image), INK, PAPER, scale)
    return image


def _pixels(found: Detections) -> list[list[int]]:
    return np.rint(found.xyxy.clip(-1e4, 1e5)).astype(int).tolist()  # type: ignore[no-any-return]
