"""The left image with boxes, scores, ranges and the weather."""

import zlib

import cv2
import numpy as np

from mufora.frames import Conditions, Detections, Frame, Image

Colour = tuple[int, int, int]
_CLASS_BGR = {"person": (60, 220, 255), "car": (255, 190, 70), "sports ball": (200, 120, 255)}
_OTHER_BGR = [(130, 230, 130), (110, 160, 255), (230, 230, 120), (240, 160, 190)]
INK, PAPER = (25, 22, 20), (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def class_bgr(label: str) -> Colour:
    return _CLASS_BGR.get(label, _OTHER_BGR[zlib.crc32(label.encode()) % len(_OTHER_BGR)])


def caption(found: Detections, index: int) -> str:
    range_m = found.range_m[index]
    sensor = " (stereo)" if found.lidar_points[index] == 0 else ""
    where = f" {range_m:.1f} m{sensor}" if np.isfinite(range_m) else ""
    return f"{found.label[index]} {found.score[index]:.2f}{where}"


def weather_text(known: Conditions) -> str:
    words = [known.weather or "weather unknown"]
    words += [known.lighting] if known.lighting in ("dim", "dark") else []
    words += (
        [f"visibility {known.visibility_smoothed_m:.0f} m"] if known.visibility_smoothed_m else []
    )
    words += [f"{mmh:g} mm/h" for mmh in (known.rain_rate_mmh, known.snow_rate_mmh) if mmh]
    return " | ".join(words + ["synthetic"] * known.synthetic)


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


def draw_overlay(
    frame: Frame, found: Detections, threshold: float, with_labels: bool = False
) -> Image:
    assert frame.left is not None
    image, scale = frame.left.copy(), max(1.0, frame.left.shape[1] / 900)
    shown, tags = found[found.score >= threshold], list[tuple[int, int, int, str, Colour]]()
    if with_labels and frame.labels is not None:
        for x1, y1, x2, y2 in _pixels(frame.labels[frame.labels.score > 0]):
            cv2.rectangle(image, (x1, y1), (x2, y2), PAPER, round(scale))
    # From the right, so that a line down to a lower tag passes no tag on its way.
    for index, (x1, y1, x2, y2) in sorted(enumerate(_pixels(shown)), key=lambda box: -box[1][0]):
        colour, text = class_bgr(shown.label[index]), caption(shown, index)
        # Below the box, as MuFoRa's targets stand at the top of the image.
        (width, height), top = _extent(text, scale), y2 + 2
        x = min(x1 - 1, image.shape[1] - width)
        while any(
            x < right and left < x + width and abs(top - y) <= height for left, right, y, *_ in tags
        ):
            top += 1
        tags.append((x, x + width, top, text, colour))
        cv2.rectangle(image, (x1 - 1, y1 - 1), (x2, y2), colour, round(1.4 * scale))
        cv2.line(image, (x1 - 1, y2), (x1 - 1, top), colour)
    for x, _, top, text, colour in tags:
        tag(image, text, x, top, colour, INK, scale)
    tag(
        image,
        f"{frame.sequence} | {weather_text(frame.conditions)}",
        0,
        len(image),
        INK,
        PAPER,
        scale,
    )
    return image


def _pixels(found: Detections) -> list[list[int]]:
    return np.rint(found.xyxy.clip(-1e4, 1e5)).astype(int).tolist()  # type: ignore[no-any-return]
