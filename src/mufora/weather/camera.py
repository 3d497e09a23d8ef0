"""Weather in an image: Koschmieder's veil along each ray, then drops and flakes."""

from dataclasses import dataclass

import cv2
import numpy as np

from mufora.frames import Array, Camera, Image
from mufora.frames.calibration import range_per_depth
from mufora.weather.light import LINEAR, arrays
from mufora.weather.medium import Medium
from mufora.weather.streaks import Falling

_BRIGHTEST_AIRLIGHT = 0.72  # A clear sky often saturates the sensor; exposed fog does not.
_MIN_NOISE_LEVELS = 0.5
_PATCH_WAVES = 12
_PATCH_DRIFT_PER_S = 0.04  # Of the image's width.


@dataclass(frozen=True)
class Look:
    """How a scene is lit and how its camera renders it."""

    airlight: Array
    """Linear BGR."""
    noise_levels: float

    @classmethod
    def estimate(cls, image: Image) -> "Look":
        colour = LINEAR[haziest_colour(image)]
        # Droplets scatter all colours alike, so fog is greyer than a blue sky.
        airlight = 0.8 * colour.mean() + 0.2 * colour
        airlight *= min(1, _BRIGHTEST_AIRLIGHT / max(airlight.max(), 1e-6))
        return cls(airlight, max(noise_levels(image), _MIN_NOISE_LEVELS))


def darkest_channel(image: Array) -> Array:
    blue, green, red = cv2.split(image)
    return cv2.min(cv2.min(blue, green), red)


def haziest_colour(image: Image) -> Array:
    """Return the pixel of median brightness among the top 0.1% of the dark channel."""
    step = max(1, max(image.shape[:2]) // 160)
    small = np.ascontiguousarray(image[::step, ::step])
    dark = cv2.erode(darkest_channel(small), np.ones((5, 5), np.uint8)).ravel()
    top = small.reshape(-1, 3)[dark >= np.quantile(dark, 0.999, method="lower")]
    return np.asarray(top[np.argsort(top.sum(axis=1), kind="stable")[len(top) // 2]])


def noise_levels(image: Image) -> float:
    """Estimate the sensor's noise in the smoother patches, by a filter that cancels gradients."""
    second, green = np.array([1, -2, 1], np.float32), cv2.extractChannel(image, 1)
    size = max(green.shape[1] // 16, 1), max(green.shape[0] // 16, 1)
    residual = np.abs(cv2.sepFilter2D(green, cv2.CV_32F, second, second))
    patches, levels = (cv2.resize(a, size, interpolation=cv2.INTER_AREA) for a in (residual, green))
    unclipped = patches[levels < 245]
    return float(np.quantile(unclipped, 0.25)) / (6 * 0.8) if len(unclipped) else 0.0


def fog_density(camera: Camera, patchiness: float, time_s: float, seed: int) -> Array:
    """Return smooth patches with a mean of one, which drift sideways."""
    rng = np.random.default_rng(seed)
    cycles = rng.normal(0, 1.5, (2, _PATCH_WAVES, 1, 1))
    v, u = np.mgrid[:18, :32] / 32
    phase = cycles[0] * (u - _PATCH_DRIFT_PER_S * time_s) + cycles[1] * v
    waves = np.sin(2 * np.pi * (phase + rng.random((_PATCH_WAVES, 1, 1)))).sum(axis=0)
    density = np.exp(patchiness * waves / np.sqrt(_PATCH_WAVES / 2))
    size = camera.width, camera.height
    density = (density / density.mean()).astype(np.float32)
    return np.asarray(cv2.resize(density, size, interpolation=cv2.INTER_CUBIC))


def weather_image(
    image: Image,
    depth_m: Array,
    camera: Camera,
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
    transmission = ops.xp.exp(ops.put(depth_m * range_per_depth(camera)) * -extinction)
    airlight = ops.put(look.airlight.astype(np.float32))[:, None, None]
    light = ops.decode(image)
    light -= airlight
    if falling is None:
        light *= transmission
    else:
        # A drop shows a wide-angle picture of its surroundings, so it has the air's own light.
        cover = ops.put(falling.cover(camera, depth_m))
        light *= transmission * (1 - cover)
        light += airlight * (cover * (falling.brightness - 1))
    light += airlight
    # The veil has dimmed the recorded noise with the scene. A real sensor's noise stays.
    missing = look.noise_levels * ops.xp.sqrt((1 - transmission * transmission).clip(0, 1))
    return ops.encode(light, ops.noise(light.shape, rng) * missing)
