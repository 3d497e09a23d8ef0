"""What weather does to the road in an image: softer shadows, and a wet sheen."""

import math

import cv2
import numpy as np

from mufora.frames import Array
from mufora.weather.medium import Medium
from mufora.weather.scene_light import SceneLight, blurred

_FOG_LAYER_M = 100.0
"""The sun's path through the fog."""
_MOST_FILL, _SHADOW_SHARE = 4.0, 0.7
"""Of what is darker than the sunlit road, this much is taken for shadow, and the rest for paint."""
_WET_ALBEDO = 0.55


def road_light(scene: SceneLight, medium: Medium, wetness: float) -> tuple[Array, Array] | None:
    """Return a factor on each coarse pixel's light, and light to add. None if nothing changes."""
    diffuse = scene.skylit * -math.expm1(-medium.extinction_per_m * _FOG_LAYER_M)
    if not (diffuse or wetness) or not scene.road.any():
        return None
    road = cv2.blur(scene.road.astype(np.float32), (3, 3)) * scene.road
    factor, added = np.ones_like(road), np.zeros_like(scene.light)
    if diffuse:
        # Opening takes out the markings. Closing keeps the dark under a car from being lit up.
        grey, patch = scene.light @ np.full(3, 1 / 3, np.float32) + 1e-4, np.ones((3, 3), np.uint8)
        grey = cv2.morphologyEx(
            cv2.morphologyEx(grey, cv2.MORPH_OPEN, patch), cv2.MORPH_CLOSE, patch
        )
        fill = (np.quantile(grey[scene.road], 0.7) / grey).clip(1, _MOST_FILL)
        factor = fill ** (_SHADOW_SHARE * diffuse * road)
    if wetness:
        grazing = 1 - np.abs(scene.rise) * scene.depth_m / scene.range_m
        fresnel = wetness * road * (0.02 + 0.6 * grazing.clip(0, 1) ** 5)  # Damped by ripples.
        factor = factor * (1 - wetness * road * (1 - _WET_ALBEDO)) * (1 - fresnel)
        added = fresnel[..., None] * _mirrored(scene)
    return factor.astype(np.float32), added.astype(np.float32)


def _mirrored(scene: SceneLight) -> Array:
    """Return the scene as the road reflects it: flipped where each column's road ends."""
    v, u = np.mgrid[: scene.lens.height, : scene.lens.width].astype(np.float32)
    ends = np.where(scene.road, v, len(v)).min(axis=0, keepdims=True)
    rows = 2 * cv2.blur(ends, (9, 1)) - v
    flipped = cv2.remap(scene.light, u, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.blur(blurred(flipped, 1), (1, 9))
