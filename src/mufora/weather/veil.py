"""One image's weather: Koschmieder's veil along each ray, and what the camera makes of it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mufora.frames import Array, Image
from mufora.frames.lens import range_per_depth
from mufora.frames.resizing import Widened, in_stripes
from mufora.weather.exposure import Exposure
from mufora.weather.image_facts import assumed_lens
from mufora.weather.light import Arrays, linear_levels, noise_rows, pixel_levels
from mufora.weather.medium import Medium
from mufora.weather.pixels import (
    AIRLIGHT,
    PLANES,
    ROAD_FACTOR,
    ROAD_LIGHT,
    exposed_light,
    missing_noise,
    weather_rows,
)
from mufora.weather.road import road_light
from mufora.weather.scene_light import HEADLIGHTS_M, SceneLight


@dataclass(frozen=True, eq=False)
class Veil:
    scene: SceneLight
    medium: Medium
    coarse: Array
    """What changes slowly across the image, as the planes that `mufora.weather.pixels` names."""
    headlights: Array
    exposure: Exposure = field(default_factory=Exposure)
    density: Array | None = None
    """Of patchy fog at each pixel, with a mean of one."""
    cover: Array | None = None
    """The share of each pixel that drops hide."""
    drop_brightness: float = 1.0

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
            coarse = np.zeros((PLANES, own.lens.height, own.lens.width), np.float32)
            by_pixel, headlights = coarse.transpose(1, 2, 0), np.zeros(3, np.float32)
            coarse[ROAD_FACTOR] = 1
            if airlight is not None:
                by_pixel[..., AIRLIGHT:] = airlight
                return cls(own, medium, coarse, headlights)
            by_pixel[..., AIRLIGHT:] = (lead if lead.skylit == 1 else own).airlight
            if road := road_light(own, medium, 0 if is_wet else medium.wetness):
                coarse[ROAD_FACTOR], by_pixel[..., ROAD_LIGHT:AIRLIGHT] = road
            return cls(own, medium, coarse, own.headlights)

        veil = unexposed(scene)
        return replace(veil, exposure=(veil if lead is scene else unexposed(lead))._metered())

    def _metered(self) -> Exposure:
        scene, ops = self.scene, Arrays()
        clear = np.ascontiguousarray(scene.light.transpose(2, 0, 1))
        foggy = self._light(clear, self.coarse, *self._air(scene.range_m, 1, ops), ops)
        return Exposure.metered(clear, foggy, scene.model)

    def _air(self, range_m: Any, density: Any, ops: Arrays) -> tuple[Any, Any]:
        """Return the transmission, and the share of the headlights' fog that is in front."""
        extinction = self.medium.extinction_per_m + self.medium.fog_per_m * (density - 1)
        transmission = ops.xp.exp(range_m * -extinction)
        if not self.headlights.any():
            return transmission, ops.xp.zeros_like(transmission)
        return transmission, 1 - ops.xp.exp(range_m.clip(0, HEADLIGHTS_M) * -extinction)

    def _air_in(self, rows: slice, ops: Arrays) -> tuple[Any, Any]:
        view = self.scene.view
        assert view.depth_m is not None
        range_m = view.depth_m[rows] * range_per_depth(assumed_lens(view))[rows]
        density = 1 if self.density is None else ops.put(self.density[rows])
        return self._air(ops.put(range_m.astype(np.float32, copy=False)), density, ops)

    def _light(self, clear: Any, planes: Any, transmission: Any, lit: Any, ops: Arrays) -> Any:
        return exposed_light(
            clear,
            planes[ROAD_FACTOR],
            planes[ROAD_LIGHT:AIRLIGHT],
            planes[AIRLIGHT:],
            transmission,
            ops.put(self.headlights)[:, None, None] * lit,
            0 if self.cover is None else ops.put(self.cover),
            self.drop_brightness,
            self.exposure.black,
            self.exposure.gain,
        )

    def exposed(self, ops: Arrays) -> tuple[Any, Any]:
        """Return the planes of light that the camera encodes, and the transmission."""
        view, (transmission, lit) = self.scene.view, self._air_in(slice(None), ops)
        clear = ops.decode(view.image, self.scene.model.gamma)
        planes = ops.enlarged(self.coarse, view.size)
        return self._light(clear, planes, transmission, lit, ops), transmission

    def image(self, rng: np.random.Generator, device: str) -> Image:
        return self.by_rows(rng) if device == "cpu" else self.by_planes(rng, Arrays(device))

    def by_planes(self, rng: np.random.Generator, ops: Arrays) -> Image:
        light, transmission = self.exposed(ops)
        levels = missing_noise(transmission) * self.scene.noise_levels
        noise = ops.noise(self.scene.view.size, rng) * levels
        return ops.encode(light, self.scene.model.gamma, noise)

    def by_rows(self, rng: np.random.Generator) -> Image:
        view, gamma, ops = self.scene.view, self.scene.model.gamma, Arrays()
        coarse, out = Widened.of(self.coarse, view.size), np.empty(view.image.shape, np.uint8)
        black, gain = self.exposure.black, self.exposure.gain
        camera = tuple(np.array([self.drop_brightness, black, gain, self.scene.noise_levels], "f4"))
        tables = linear_levels(gamma), pixel_levels(gamma)
        bank, starts = noise_rows(view.size, rng)
        # Numba compiles anew for each layout of an array, and for those that are read-only.
        image = np.require(view.image, requirements=["C", "W"])

        def fill(rows: slice) -> None:
            transmission, lit = self._air_in(rows, ops)
            cover = np.zeros_like(lit) if self.cover is None else self.cover[rows]
            weather_rows(
                image[rows],
                coarse.stripe(rows),
                (transmission, lit, cover),
                self.headlights,
                camera,
                tables,
                (bank, starts[rows]),
                out[rows],
            )

        in_stripes(fill, view.size)
        return out
