"""Weather in an image: Koschmieder's veil along each ray, drops and flakes, and the camera."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from mufora.frames import Array, Frame, Image, Lens
from mufora.frames.arrays import columns, lengths
from mufora.frames.lens import range_per_depth
from mufora.weather.image_facts import assumed_lens, noise_levels
from mufora.weather.light import Arrays, arrays
from mufora.weather.medium import Medium
from mufora.weather.road import road_light
from mufora.weather.scene_light import HEADLIGHTS_M, SceneLight
from mufora.weather.sensor_model import CameraModel
from mufora.weather.streaks import Falling
from mufora.weather.weather import Weather

_PATCH_WAVES = 12
_PATCH_DRIFT_PER_S = 0.04  # Of the image's width.
_DARKEST_SHARE = 0.02


@dataclass(frozen=True)
class Exposure:
    """What the camera makes of the changed light: `gain * (light - black)`."""

    gain: float
    black: float


def exposed_anew(clear: Array, foggy: Array, model: CameraModel) -> Array:
    """Undo what a camera did about the fog, in planes of light that have been freed of it."""
    darkest = [
        np.quantile(light[:, ::4, ::4].mean(axis=0), _DARKEST_SHARE) for light in (clear, foggy)
    ]
    black = model.veil_removed * max(darkest[1] - darkest[0], 0)
    gain = (foggy.mean() / max(clear.mean() + black, 1e-6)) ** model.exposure
    return np.asarray((clear + np.float32(black)) * np.float32(gain))


def in_images(frame: Frame, weather: Weather) -> Frame:
    if not weather.medium_at(frame.stamp_ns).extinction_per_m:
        return frame
    images, reach_m, recorded = {}, lidar_reach_m(frame), frame.conditions
    is_wet = bool(recorded.rain_rate_mmh) or recorded.weather == "rain"
    scenes = {
        name: SceneLight(view, weather.sensors.camera, reach_m, recorded.lighting)
        for name, view in frame.views.items()
    }
    for name, view in frame.views.items():
        lead, offset_m = _lead_camera(frame, name)
        lens, medium = assumed_lens(view), weather.medium_at(view.stamp_ns)
        falling = density = None
        if medium.particles:
            stamp_ns = frame.views.get(lead, view).stamp_ns
            drops = weather.rng(frame.sequence, f"{lead} drops", stamp_ns)
            falling = Falling.draw(medium.particles, lens.pinhole(), -view.up, drops)
            falling = falling.seen_from(offset_m)
        if medium.patchiness and medium.visibility_m:
            density = fog_density(lens, medium.patchiness, view.stamp_ns / 1e9, weather.seed)
        scene = scenes[name]
        veil = Veil.over(scene, scenes.get(lead, scene), medium, weather.airlight, is_wet)
        rng = weather.rng(frame.sequence, name, view.stamp_ns)
        images[name] = veil.image(rng, falling, density, weather.device)
    return frame.with_images(images)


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


@dataclass(frozen=True, eq=False)
class Veil:
    """One image's weather. All but the transmission is worked out at a low resolution."""

    scene: SceneLight
    medium: Medium
    airlight: Array
    headlights: Array | None = None
    road: tuple[Array, Array] | None = None
    exposure: Exposure = Exposure(1, 0)

    @classmethod
    def over(
        cls,
        scene: SceneLight,
        lead: SceneLight,
        medium: Medium,
        airlight: Array | None = None,
        is_wet: bool = False,
    ) -> "Veil":
        """A stereo pair shares the sky's light and the exposure of its `lead`."""

        def unexposed(own: SceneLight) -> "Veil":
            if airlight is not None:
                return cls(own, medium, airlight)
            road = road_light(own, medium, 0 if is_wet else medium.wetness)
            return cls(
                own, medium, (lead if lead.skylit == 1 else own).airlight, own.headlights, road
            )

        veil = unexposed(scene)
        return replace(veil, exposure=(veil if lead is scene else unexposed(lead))._metered())

    def _light(
        self, light: Any, range_m: Any, extinction: Any, ops: Arrays
    ) -> tuple[Any, Any, Any]:
        """Return the light that reaches the camera, the transmission, and the airlight."""
        size = range_m.shape[1], range_m.shape[0]
        if self.road:
            light *= ops.enlarged(self.road[0][..., None], size)
            if self.road[1].any():
                light += ops.enlarged(self.road[1], size)
        transmission, airlight = (
            ops.xp.exp(range_m * -extinction),
            ops.enlarged(self.airlight, size),
        )
        light -= airlight
        light *= transmission
        light += airlight
        if self.headlights is not None:
            lit = 1 - ops.xp.exp(range_m.clip(0, HEADLIGHTS_M) * -extinction)
            light += ops.enlarged(self.headlights, size) * lit
        return light, transmission, airlight

    def _metered(self) -> Exposure:
        scene, model = self.scene, self.scene.model
        planes = np.ascontiguousarray(scene.light.transpose(2, 0, 1))
        light = self._light(planes.copy(), scene.range_m, self.medium.extinction_per_m, arrays())[0]
        before, after = planes.mean(axis=0), light.mean(axis=0)
        darkest = [np.quantile(grey, _DARKEST_SHARE) for grey in (before, after)]
        black = model.veil_removed * max(darkest[1] - darkest[0], 0)
        gain = (max(before.mean(), 1e-6) / max(after.mean() - black, 1e-6)) ** model.exposure
        return Exposure(float(gain), float(black))

    def exposed(
        self, ops: Arrays, falling: Falling | None = None, density: Array | None = None
    ) -> tuple[Any, Any]:
        """Return the planes of light that the camera encodes, and the transmission."""
        view, extinction = self.scene.view, self.medium.extinction_per_m
        assert view.depth_m is not None
        lens = assumed_lens(view)
        if density is not None:
            extinction = extinction + self.medium.fog_per_m * (ops.put(density) - 1)
        range_m = ops.put(view.depth_m * range_per_depth(lens))
        light = ops.decode(view.image, self.scene.model.gamma)
        light, transmission, airlight = self._light(light, range_m, extinction, ops)
        if falling is not None:
            # A drop shows a wide-angle picture of its surroundings, so it has the air's own light.
            cover = ops.put(falling.cover(lens.pinhole(), view.depth_m))
            light += cover * (airlight * falling.brightness - light)
        light -= self.exposure.black
        light *= self.exposure.gain
        return light, transmission

    def image(
        self, rng: np.random.Generator, falling: Falling | None, density: Array | None, device: str
    ) -> Image:
        ops, model = arrays(device), self.scene.model
        light, transmission = self.exposed(ops, falling, density)
        levels = model.noise_levels
        if levels is None:
            levels = noise_levels(self.scene.view.image)
        # The veil has dimmed the recorded noise with the scene. A real sensor's noise stays.
        missing = levels * ops.xp.sqrt((1 - transmission * transmission).clip(0, 1))
        return ops.encode(light, model.gamma, ops.noise(light.shape, rng) * missing)
