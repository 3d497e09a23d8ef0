"""Weather in a frame's images."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from mufora.frames import Array, Frame, Lens
from mufora.frames.arrays import columns, lengths
from mufora.weather.image_facts import assumed_lens
from mufora.weather.scene_light import SceneLight
from mufora.weather.sensor_model import CameraModel
from mufora.weather.streaks import Falling
from mufora.weather.veil import Veil
from mufora.weather.weather import Weather

_PATCH_WAVES = 12
_PATCH_DRIFT_PER_S = 0.04  # Of the image's width.
_SCENES = WeakKeyDictionary[Frame, tuple[CameraModel, dict[str, SceneLight]]]()


def in_images(frame: Frame, weather: Weather) -> Frame:
    if not weather.medium_at(frame.stamp_ns).extinction_per_m:
        return frame
    images, recorded, scenes = {}, frame.conditions, _scenes(frame, weather.sensors.camera)
    is_wet = bool(recorded.rain_rate_mmh) or recorded.weather == "rain"
    for name, view in frame.views.items():
        lead, offset_m = _lead_camera(frame, name)
        lens, medium = assumed_lens(view), weather.medium_at(view.stamp_ns)
        scene = scenes[name]
        veil = Veil.over(scene, scenes.get(lead, scene), medium, weather.airlight, is_wet)
        if medium.particles:
            stamp_ns = frame.views.get(lead, view).stamp_ns
            drops = weather.rng(frame.sequence, f"{lead} drops", stamp_ns)
            falling = Falling.draw(medium.particles, lens.pinhole(), -view.up, drops)
            assert view.depth_m is not None
            cover = falling.seen_from(offset_m).cover(lens.pinhole(), view.depth_m)
            veil = replace(veil, cover=cover, drop_brightness=falling.brightness)
        if medium.patchiness and medium.visibility_m:
            density = fog_density(lens, medium.patchiness, view.stamp_ns / 1e9, weather.seed)
            veil = replace(veil, density=density)
        rng = weather.rng(frame.sequence, name, view.stamp_ns)
        images[name] = veil.image(rng, weather.device)
    return frame.with_images(images)


def _scenes(frame: Frame, model: CameraModel) -> dict[str, SceneLight]:
    """A frame that gets one weather after another is looked at only once."""
    known_model, scenes = _SCENES.get(frame, (None, {}))
    if known_model is not model:
        reach_m, lighting = lidar_reach_m(frame), frame.conditions.lighting
        scenes = {n: SceneLight(view, model, reach_m, lighting) for n, view in frame.views.items()}
        _SCENES[frame] = model, scenes
    return scenes


def lidar_reach_m(frame: Frame) -> float:
    """Tells whether the vehicle is in the open, also where a camera faces a wall."""
    reach_m = 0.0
    for scan in frame.scans.values():
        if scan.origin is not None and scan.cloud.size:
            range_m = lengths(columns(scan.cloud.ravel()[::7]) - scan.origin[:, None])
            reach_m = max(reach_m, np.quantile(np.nan_to_num(range_m, posinf=0), 0.999))
    return float(reach_m)


def _lead_camera(frame: Frame, name: str) -> tuple[str, float]:
    """Return the camera whose light and drops this one shares, and how far right of it this is."""
    original = frame.views[name].copy_of or name
    for left, pair in frame.stereo.items():
        if pair.right == original:
            return left, pair.baseline_m
    return original, 0.0


def fog_density(lens: Lens, patchiness: float, time_s: float, seed: int) -> Array:
    """Return smooth patches with a mean of one, which drift sideways."""
    rng = np.random.default_rng(seed)
    cycles = rng.normal(0, 1.5, (2, _PATCH_WAVES, 1, 1))
    v, u = np.mgrid[:18, :32] / 32
    phase = cycles[0] * (u - _PATCH_DRIFT_PER_S * time_s) + cycles[1] * v
    waves = np.sin(2 * np.pi * (phase + rng.random((_PATCH_WAVES, 1, 1)))).sum(axis=0)
    density = np.exp(patchiness * waves / np.sqrt(_PATCH_WAVES / 2))
    size = lens.width, lens.height
    density = (density / density.mean()).astype(np.float32)
    return np.asarray(cv2.resize(density, size, interpolation=cv2.INTER_CUBIC))
