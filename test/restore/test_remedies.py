from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import hall_frame, left, sensors, source, weathered, without_depth

from mufora.depth.estimator import DepthEstimator
from mufora.frames import Scan
from mufora.restore import dehaze
from mufora.restore.outliers import find_clutter
from mufora.weather.image_facts import noise_levels
from mufora.weather.lidar import weather_scan
from mufora.weather.medium import Medium


def test_dark_channel_helps_every_real_pair(data):
    hazy, clear = (
        [cv2.imread(str(f)) for f in sorted(data.glob(f"ohaze/{kind}/*"))]
        for kind in ("hazy", "clear")
    )
    gains = [
        cv2.PSNR(dehaze.dark_channel(h), c) - cv2.PSNR(h, c)
        for h, c in zip(hazy, clear, strict=True)
    ]
    assert min(gains) > 0
    assert np.mean(gains) > 2.5


@pytest.mark.parametrize("visibility_m", [40, 80])
@pytest.mark.parametrize("off", [0.8, 1.2])
def test_physical_beats_the_prior_with_lidar_depth_and_a_wrong_visibility(visibility_m, off):
    clear = hall_frame("dry_light_20m")
    foggy = without_depth(weathered(clear, Medium(visibility_m)))
    told = replace(
        foggy, conditions=replace(foggy.conditions, visibility_smoothed_m=visibility_m * off)
    )
    restored = left(dehaze.physical_frame(told, DepthEstimator(), sensors().camera))
    assert cv2.PSNR(restored, left(clear)) > cv2.PSNR(dehaze.dark_channel(left(foggy)), left(clear))


def test_noise_is_not_amplified_without_bound():
    veil = np.random.default_rng(0).normal(190, 4, (360, 640, 3)).round().astype(np.uint8)
    view = hall_frame("dry_light_10m").views["left"]
    for restored in (
        dehaze.dark_channel(veil),
        dehaze.physical(veil, view.depth_m + 99, view.lens, 10, sensors().camera),
    ):
        assert noise_levels(restored) < 1.1 * dehaze.MAX_NOISE_LEVELS


@pytest.mark.parametrize(
    "medium", [Medium(rain_mmh=20), Medium(rain_mmh=100), Medium(snow_mmh=2.5)]
)
def test_filter_removes_clutter_and_keeps_the_scene(data, medium):
    (kitti,) = source(data / "kitti_object", frames=8).sequences
    for clouds in (
        [kitti.frame(i).scans["lidar0"].cloud for i in kitti.indices],
        [scan.cloud for scan in hall_frame("dry_light_10m").scans.values()],
    ):
        returns = [
            weather_scan(Scan(0, cloud), medium, np.random.default_rng(0)) for cloud in clouds
        ]
        removed, clutter = (
            np.concatenate([find_clutter(r.cloud) for r in returns]),
            np.concatenate([r.clutter for r in returns]),
        )
        assert removed[clutter].mean() >= 0.9
        assert removed[~clutter].mean() < 0.02
