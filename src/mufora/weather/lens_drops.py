"""Drops that sit on a lens. They are far out of focus, and stay for some seconds."""

import cv2
import numpy as np

from mufora.frames import Frame, Image
from mufora.weather.scene_light import WIDTH, blurred
from mufora.weather.weather import Weather

_RADII = (0.015, 0.05)
"""As a share of the image's longer side."""
_LIFE_NS, _FIELD = 8 * 10**9, 4
"""A drop shows so many times its own width of the scene, upside down."""


def on_lenses(frame: Frame, weather: Weather) -> Frame:
    if not weather.lens_drops or not weather.medium_at(frame.stamp_ns).particles:
        return frame
    return frame.with_images(
        {
            name: _with_drops(view.image, weather, view.copy_of or name, view.stamp_ns)
            for name, view in frame.views.items()
        }
    )


def _with_drops(image: Image, weather: Weather, camera: str, stamp_ns: int) -> Image:
    scale = WIDTH / max(image.shape[:2])
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    v, u = np.indices(small.shape[:2], np.float32)
    source_u, source_v, cover = u.copy(), v.copy(), np.zeros_like(u)
    area = np.pi * (WIDTH * np.mean(_RADII)) ** 2
    count = max(round(-np.log1p(-weather.lens_drops) * u.size / area), 1)
    for number in range(count):
        # Each is replaced at a time of its own, so the pattern changes slowly.
        age = (stamp_ns + number * _LIFE_NS // count) // _LIFE_NS
        x, y, size = weather.rng("", f"{camera} drop {number}", age).random(3)
        x, y, radius = x * u.shape[1], y * len(u), WIDTH * np.interp(size, (0, 1), _RADII)
        inside = (u - x) ** 2 + (v - y) ** 2 < radius**2
        source_u[inside], source_v[inside] = (
            x - _FIELD * (u[inside] - x),
            y - _FIELD * (v[inside] - y),
        )
        cover[inside] = 1
    seen = cv2.remap(small, source_u, source_v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    seen, cover = (cv2.resize(blurred(a, 1), image.shape[1::-1]) for a in (seen, cover))
    return cv2.blendLinear(seen, image, cover, 1 - cover)
