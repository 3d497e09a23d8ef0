"""Weather in an image: Koschmieder's veil along each ray, then drops and flakes."""

import cv2
import numpy as np

from mufora.frames import Array, Frame, Image, Lens
from mufora.frames.lens import range_per_depth
from mufora.weather.light import arrays
from mufora.weather.look import Look, assumed_lens
from mufora.weather.medium import Medium
from mufora.weather.streaks import Falling
from mufora.weather.weather import Weather

_PATCH_WAVES = 12
_PATCH_DRIFT_PER_S = 0.04  # Of the image's width.


def in_images(frame: Frame, weather: Weather) -> Frame:
    images, looks = {}, dict[str, Look]()
    for name, view in frame.views.items():
        assert view.depth_m is not None
        lead, offset_m = _lead_camera(frame, name)
        seen_by = frame.views.get(lead, view)
        lens, medium = assumed_lens(view), weather.medium_at(view.stamp_ns)
        if lead not in looks:
            looks[lead] = weather.look or Look.estimate(seen_by.image)
        falling = density = None
        if medium.particles:
            drops = weather.rng(frame.sequence, f"{lead} drops", seen_by.stamp_ns)
            falling = Falling.draw(medium.particles, lens.pinhole(), -view.up, drops)
            falling = falling.seen_from(offset_m)
        if medium.patchiness and medium.visibility_m:
            density = fog_density(lens, medium.patchiness, view.stamp_ns / 1e9, weather.seed)
        rng = weather.rng(frame.sequence, name, view.stamp_ns)
        images[name] = weather_image(
            view.image,
            view.depth_m,
            lens,
            medium,
            looks[lead],
            rng,
            falling,
            density,
            weather.device,
        )
    return frame.with_images(images)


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


def weather_image(
    image: Image,
    depth_m: Array,
    lens: Lens,
    medium: Medium,
    look: Look,
    rng: np.random.Generator,
    falling: Falling | None = None,
    density: Array | None = None,
    device: str = "cpu",
) -> Image:
    ops = arrays(device)
    extinction = medium.extinction_per_m
    if density is not None:
        extinction = extinction + medium.fog_per_m * (ops.put(density) - 1)
    transmission = ops.xp.exp(ops.put(depth_m * range_per_depth(lens)) * -extinction)
    airlight = ops.put(look.airlight.astype(np.float32))[:, None, None]
    light = ops.decode(image)
    light -= airlight
    if falling is None:
        light *= transmission
    else:
        # A drop shows a wide-angle picture of its surroundings, so it has the air's own light.
        cover = ops.put(falling.cover(lens.pinhole(), depth_m))
        light *= transmission * (1 - cover)
        light += airlight * (cover * (falling.brightness - 1))
    light += airlight
    # The veil has dimmed the recorded noise with the scene. A real sensor's noise stays.
    missing = look.noise_levels * ops.xp.sqrt((1 - transmission * transmission).clip(0, 1))
    return ops.encode(light, ops.noise(light.shape, rng) * missing)
