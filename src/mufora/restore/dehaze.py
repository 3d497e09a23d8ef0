"""Two inversions of Koschmieder's veil: one guesses the transmission, the other knows it."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from mufora.depth.guided import grey, guided_upsample
from mufora.frames import Array, Frame, Image, Lens
from mufora.frames.conditions import OPTICAL_DEPTH_AT_VISIBILITY
from mufora.frames.lens import range_per_depth
from mufora.restore.outliers import without_fog_echoes
from mufora.weather.exposure import exposed_anew
from mufora.weather.image_facts import assumed_lens, darkest_channel, haziest_colour, noise_levels
from mufora.weather.light import Arrays, linear_levels
from mufora.weather.sensor_model import CameraModel

MAX_NOISE_LEVELS = 8.0
"""The gain stops where it would raise the sensor's noise past this, in 8-bit levels."""
MAX_GAIN = 10.0
HAZE_REMOVED = 0.65
"""He et al. take 0.95, which darkens real haze far past the clear scene."""
_WORKING_WIDTH = 160


def least_transmission(image: Image) -> float:
    return float(np.clip(noise_levels(image) / MAX_NOISE_LEVELS, 1 / MAX_GAIN, 1))


def dark_channel(image: Image, removed: float = HAZE_REMOVED) -> Image:
    """The dark channel prior: in a clear outdoor patch, some colour channel is nearly black."""
    height, width = image.shape[:2]
    scale = min(1, _WORKING_WIDTH / max(height, width))
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    airlight = haziest_colour(image).astype(np.float32).clip(1)
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA) / airlight
    dark = cv2.erode(darkest_channel(small), np.ones((5, 5), np.uint8))
    transmission = guided_upsample(1 - removed * dark, grey(image), 11, 1e-3)
    gain = 1 / transmission.clip(least_transmission(image), 1)
    planes = [
        cv2.add(
            cv2.multiply(cv2.subtract(plane, level, dtype=cv2.CV_32F), gain), level, dtype=cv2.CV_8U
        )
        for plane, level in zip(cv2.split(image), airlight.tolist(), strict=True)
    ]
    return cv2.merge(planes)


def physical(
    image: Image, depth_m: Array, lens: Lens, visibility_m: float, model: CameraModel
) -> Image:
    """Invert the veil that this visibility lays over these depths, in linear light."""
    optical_depth = depth_m * range_per_depth(lens) * (OPTICAL_DEPTH_AT_VISIBILITY / visibility_m)
    transmission, foggy = np.exp(-optical_depth), Arrays().decode(image, model.gamma)
    airlight = _airlight(image, foggy, transmission, model.gamma)[:, None, None]
    light = foggy - airlight
    # Depth and visibility are never exact. No surface is darker than black, which bounds the gain.
    black = -model.veil_removed * np.quantile(foggy[:, ::4, ::4], 0.02)
    blackest = cv2.blur((light / (black - airlight)).max(axis=0), (3, 3))
    light /= np.maximum(np.maximum(transmission, blackest), least_transmission(image)).clip(None, 1)
    return Arrays().encode(exposed_anew(light + airlight, foggy, model), model.gamma)


def _airlight(image: Image, light: Array, transmission: Array, gamma: float) -> Array:
    """Take the colour of the pixels that are nearly all veil, if there are any."""
    coarse = transmission[::4, ::4]
    veiled = coarse <= min(0.1, np.quantile(coarse, 0.03))
    if veiled.sum() < 20:
        return np.asarray(linear_levels(gamma)[haziest_colour(image)].clip(1e-4))
    return np.asarray(np.median(light[:, ::4, ::4][:, veiled], axis=1).clip(1e-4))


def physical_frame(frame: Frame, with_depth: Callable[[Frame], Frame], model: CameraModel) -> Frame:
    """Dehaze the images with what a vehicle has: its LiDAR in this fog, and a visibility."""
    visibility_m = frame.conditions.visibility_smoothed_m
    if not frame.views or (
        frame.conditions.weather in ("dry", "rain", "snow") and not visibility_m
    ):
        return frame
    if not visibility_m:
        problem = (
            "--dehaze physical left frames without a visibility as they are; give --weather-log"
        )
        return replace(frame, problems=(*frame.problems, problem))
    sensed = without_fog_echoes(frame)
    if any(scan.base_from_cloud is not None for scan in frame.scans.values()):
        sensed = replace(
            sensed, views={n: replace(v, depth_m=None) for n, v in frame.views.items()}
        )
    images = {}
    for name, view in with_depth(sensed).views.items():
        assert view.depth_m is not None
        images[name] = physical(view.image, view.depth_m, assumed_lens(view), visibility_m, model)
    return frame.with_images(images)
