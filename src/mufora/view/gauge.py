"""What is being measured: the weather in large type, and each confidence against it."""

import math
from collections import deque
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from mufora.frames import Conditions, Image
from mufora.view.overlay import INK, MISSED, PAPER, Colour, class_bgr
from mufora.view.scene import Scene

WIDTH, HEIGHT = 960, 300
_LEFT, _TOP, _RIGHT, _BOTTOM = 390, 46, 935, 246
"""Of the plot."""
_GREY, _GRID, _AMBER = (175, 170, 165), (70, 64, 60), (40, 190, 255)
_KEPT_FRAMES, _LEGEND_CLASSES = 120, 3


@dataclass(frozen=True)
class _Axis:
    """The weather gets worse toward the right."""

    title: str
    ticks: tuple[tuple[float, str], ...]
    """Each as a share of the width, and its text."""


def _fog_share(visibility_m: float) -> float:
    return min(max(math.log(1500 / max(min(visibility_m, 1e5), 1)) / math.log(300), 0), 1)


def _rate_share(mmh: float) -> float:
    return min(math.sqrt(mmh / 150), 1)


_FOG = _Axis(
    "visibility in m",
    ((0, "clear"), *((_fog_share(m), str(m)) for m in (500, 200, 100, 50, 20, 10, 5))),
)
_RATES = tuple((_rate_share(mmh), str(mmh)) for mmh in (0, 2, 10, 20, 50, 100))
_RAIN, _SNOW = _Axis("rain in mm/h", _RATES), _Axis("snow in mm/h", _RATES)
_TIME = _Axis("time, as the weather is not measured", ((0, "earlier"), (1, "now")))


def _axis_of(conditions: Conditions) -> _Axis:
    if conditions.weather == "rain" and conditions.rain_rate_mmh:
        return _RAIN
    if conditions.weather == "snow" and conditions.snow_rate_mmh:
        return _SNOW
    return _FOG if conditions.weather == "dry" or conditions.visibility_smoothed_m else _TIME


def _share_on(axis: _Axis, conditions: Conditions) -> float | None:
    """Return None for a frame in another kind of weather."""
    if conditions.weather == "dry":
        return 0.0
    if _axis_of(conditions) != axis:
        return None
    if axis == _FOG:
        return _fog_share(conditions.visibility_smoothed_m or math.inf)
    return _rate_share(
        (conditions.rain_rate_mmh if axis == _RAIN else conditions.snow_rate_mmh) or 0
    )


@cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)


class Gauge:
    def __init__(self) -> None:
        self.state = ""
        """Such as "paused"."""
        self._scene: Scene | None = None
        self._history: deque[tuple[Conditions, list[tuple[str, float]]]] = deque(
            maxlen=_KEPT_FRAMES
        )

    def add(self, scene: Scene) -> None:
        self._scene = scene
        self._history.append((scene.frame.conditions, scene.confidences()))

    def draw(self) -> Image:
        image = Pillow.new("RGB", (WIDTH, HEIGHT), INK)  # Its channels are BGR.
        pen = _Pen(image)
        if self._scene:
            _write_weather(pen, self._scene)
            _write_count(pen, self._scene)
            self._plot(pen, self._scene)
        if state := self.state or ("" if self._scene else "waiting for the first frame"):
            pen.write(20, HEIGHT - 14, state.upper(), 22, _AMBER, "ls")
        return np.asarray(image)

    def _plot(self, pen: "_Pen", scene: Scene) -> None:
        axis = _axis_of(scene.frame.conditions)
        for tick, text in axis.ticks:
            pen.line([_at(tick, 0), _at(tick, 1)], _GRID)
            pen.write(_at(tick, 0)[0], _BOTTOM + 8, text, 16, _GREY, "mt")
        for score in (0, scene.threshold, 1):
            pen.line([_at(0, score), _at(1, score)], _GREY if 0 < score < 1 else _GRID)
            pen.write(_LEFT - 10, _at(0, score)[1], f"{score:g}", 16, _GREY, "rm")
        pen.write((_LEFT + _RIGHT) / 2, HEIGHT - 6, axis.title, 17, _GREY, "md")
        shown: dict[str, Colour] = {}
        for age, (conditions, scores) in zip(
            reversed(range(len(self._history))), self._history, strict=True
        ):
            share = 1 - age / _KEPT_FRAMES if axis == _TIME else _share_on(axis, conditions)
            if share is None:
                continue
            if not age:
                pen.line([_at(share, 0), _at(share, 1)], PAPER)
            for label, score in scores:
                name = label if score >= scene.threshold else "missed"
                colour = shown[name] = MISSED if name == "missed" else class_bgr(label)
                pen.dot(*_at(share, score), 3 if age else 6, colour)
        x = pen.write(_LEFT - 30, 22, "confidence:", 17, _GREY, "lm")
        names = [name for name in shown if name != "missed"][:_LEGEND_CLASSES]
        for name in names + ["missed"] * ("missed" in shown):
            pen.dot(x + 16, 22, 5, shown[name])
            x = pen.write(x + 26, 22, name[:16], 17, shown[name], "lm")


def _at(share: float, score: float) -> tuple[float, float]:
    return _LEFT + share * (_RIGHT - _LEFT), _BOTTOM - score * (_BOTTOM - _TOP)


def readings(conditions: Conditions) -> list[tuple[str, str]]:
    """Return the title and the value of each line in large type."""
    visibility_m, is_dry = conditions.visibility_smoothed_m, conditions.weather == "dry"
    visibility = "clear" if is_dry else "unknown"
    if visibility_m and visibility_m < math.inf:
        visibility = (
            f"{visibility_m:.0f} m" if visibility_m < 1000 else f"{visibility_m / 1000:.1f} km"
        )
    kind, mmh = "rain", conditions.rain_rate_mmh
    if conditions.snow_rate_mmh:
        kind, mmh = "snow", conditions.snow_rate_mmh
    rate = f"{mmh:.3g} mm/h" if mmh else "none" if is_dry or mmh == 0 else "unknown"
    return [("visibility", visibility), (kind, rate)]


def _write_weather(pen: "_Pen", scene: Scene) -> None:
    conditions = scene.frame.conditions
    for top, (title, value) in zip((12, 102), readings(conditions), strict=True):
        pen.write(20, top, title, 18, _GREY, "la")
        pen.write(18, top + 18, value, 56, _GREY if value in ("unknown", "none") else PAPER, "la")
    if conditions.synthetic:
        pen.write(325, 12, "synthetic", 18, _GREY, "ra")


def _write_count(pen: "_Pen", scene: Scene) -> None:
    scores = [score for _, score in scene.confidences()]
    found = sum(score >= scene.threshold for score in scores)
    text, colour = f"{found} detected", PAPER
    if scene.targets:
        text, colour = f"{found} of {len(scores)} found", MISSED if found < len(scores) else PAPER
    pen.write(20, 198, text if scene.is_answered else "no results", 34, colour, "la")


class _Pen:
    def __init__(self, image: Any) -> None:
        self._draw = ImageDraw.Draw(image)
        self.line = self._draw.line

    def write(self, x: float, y: float, text: str, size: int, colour: Colour, anchor: str) -> float:
        """Return where a text that starts at `x` ends."""
        text = " ".join(text.split())
        self._draw.text((x, y), text, colour, _font(size), anchor)
        return x + self._draw.textlength(text, _font(size))

    def dot(self, x: float, y: float, radius: int, colour: Colour) -> None:
        self._draw.ellipse([x - radius, y - radius, x + radius, y + radius], colour)
