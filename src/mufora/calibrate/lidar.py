"""Holds the LiDAR's model against a real cloud in fog or rain."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from mufora.calibrate.pairs import Pair, thinner
from mufora.frames import Array, Cloud
from mufora.weather.lidar import Beams, Surfaces, weather_scan
from mufora.weather.sensor_model import LidarModel

FITTED_IN_FOG, FITTED_IN_RAIN = ("fog_reach", "spread", "road"), ("wet_road",)
MOST_ERROR_SHARE = 0.1
_PATCH_BEAMS, _PATCHES, _RANGE_STEP, _KINDS = 6, 1500, 1.25, 64
_SAME_PLACE_M, _SAME_PLACE_SHARE, _CLUTTER_WITHIN_M, _SHARE_OFF = 0.3, 0.02, 15.0, 0.2


@dataclass(frozen=True, eq=False)
class CloudSample:
    """Compares which patches of a few beams still have a return, in groups by range and surface.

    The two clouds then need not have the same beams, or quite as many.
    """

    pair: Pair
    lidar: str

    @property
    def level(self) -> int:
        return self.pair.level

    @cached_property
    def _beams(self) -> Beams:
        return Beams(self.pair.clear.scans[self.lidar])

    @cached_property
    def _clear(self) -> Surfaces:
        return self._beams.surfaces[np.flatnonzero(self._beams.valid)]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._beams.xyz[:, self._beams.valid].T)

    @cached_property
    def _seeds(self) -> Array:
        """The clear returns around which the patches lie."""
        count = self._tree.n
        return np.random.default_rng(0).permutation(count)[: -(-count // _PATCH_BEAMS)]

    @cached_property
    def _patch(self) -> Array:
        """Of each clear return."""
        return np.asarray(KDTree(self._tree.data[self._seeds]).query(self._tree.data)[1])

    @cached_property
    def _group(self) -> Array:
        """Of each patch that is compared."""
        seeds = self._clear[self._seeds[:_PATCHES]]
        step = (np.log(seeds.range_m.clip(1)) / np.log(_RANGE_STEP)).astype(int)
        return np.asarray(2 * step.clip(0, _KINDS // 2 - 1) + (seeds.road_cosine > 0))

    def _measured(self, cloud: Cloud) -> tuple[Array, float]:
        """Return which patches a cloud has, and its clutter per clear return."""
        beams = Beams(replace(self._beams.scan, cloud=cloud))
        range_m = beams.range_m[beams.valid]
        apart_m, nearest = self._tree.query(beams.xyz[:, beams.valid].T)
        is_scene = apart_m < _SAME_PLACE_M + _SAME_PLACE_SHARE * range_m
        has = np.isin(np.arange(len(self._group)), self._patch[nearest[is_scene]])
        return has, (~is_scene & (range_m < _CLUTTER_WITHIN_M)).sum() / self._tree.n

    @cached_property
    def _real(self) -> tuple[Array, float]:
        return self._measured(self.pair.real.scans[self.lidar].cloud)

    @cached_property
    def _compared(self) -> tuple[Surfaces, Array]:
        chosen = np.flatnonzero(self._patch < _PATCHES)
        return self._clear[chosen], self._patch[chosen]

    def _differences(self, model: LidarModel, visibility_factor: float = 1) -> tuple[Array, Array]:
        """Return each group's kept share less the real one, and its share of the patches."""
        (surfaces, patch), medium = self._compared, thinner(self.pair.medium, visibility_factor)
        lost = np.log1p(-surfaces.chances(medium, model).clip(0, 1 - 1e-6))
        surplus = -np.expm1(np.bincount(patch, lost, len(self._group))) - self._real[0]
        counts = np.bincount(self._group, minlength=_KINDS)
        return np.bincount(self._group, surplus, _KINDS) / counts.clip(1), counts / counts.sum()

    def residuals(self, model: LidarModel, visibility_factor: float = 1) -> Array:
        differences, weights = self._differences(model, visibility_factor)
        return np.asarray(differences / _SHARE_OFF * np.sqrt(weights))

    def error(self, model: LidarModel) -> float:
        """As a share of the scene."""
        differences, weights = self._differences(model)
        return float(np.abs(differences) @ weights)

    def clutter(self, model: LidarModel) -> tuple[float, float]:
        """Return the real cloud's, and the model's by the same measure."""
        ours = weather_scan(self._beams.scan, self.pair.medium, np.random.default_rng(0), model)
        return self._real[1], self._measured(ours.cloud)[1]


def cloud_samples(pairs: list[Pair]) -> Iterator[CloudSample]:
    for pair in pairs:
        for name, scan in pair.clear.scans.items():
            if name in pair.real.scans and scan.origin is not None and Beams(scan).valid.any():
                yield CloudSample(pair, name)


def with_clutter(model: LidarModel, name: str, samples: list[CloudSample]) -> LidarModel:
    """Scale one weather's clutter to the real count."""
    real, ours = np.sum([sample.clutter(model) for sample in samples], axis=0)
    most = model.limits(name)[1]
    scaled = min(getattr(model, name) * real / ours, most) if ours else getattr(model, name)
    return model.model_copy(update={name: float(scaled)})
