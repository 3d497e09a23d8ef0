from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad
from support import hall_frame, left, source, weathered, with_left, without_depth

from mufora.depth.completion import complete_depth
from mufora.depth.estimator import DepthEstimator
from mufora.frames.arrays import columns, lengths, make_cloud
from mufora.frames.lens import range_per_depth
from mufora.frames.mufora_rig import LENS
from mufora.options import Options
from mufora.pipeline.stages import Stages
from mufora.pipeline.variants import variants
from mufora.weather.camera import fog_density
from mufora.weather.lidar import weather_cloud
from mufora.weather.light import LINEAR, arrays
from mufora.weather.look import Look, noise_levels
from mufora.weather.medium import Medium, Particles
from mufora.weather.streaks import MIN_WIDTH_PX, Falling

DOWN = np.array([0, 1.0, 0])


def test_every_pixel_value_survives_linear_light():
    image = np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)
    assert np.array_equal(arrays().encode(arrays().decode(image)), image)


@pytest.mark.parametrize("visibility_m", [6, 10, 30])
def test_a_black_target_has_5_percent_contrast_at_the_visibility(visibility_m):
    frame = hall_frame("dry_light_10m")
    black = with_left(frame, image=left(frame) * 0)
    foggy = weathered(black, Medium(visibility_m), look=Look(np.full(3, 0.55), 1.5))
    there = np.abs(frame.views["left"].depth_m * range_per_depth(LENS) / visibility_m - 1) < 0.02
    assert 1 - LINEAR[left(foggy)[there]].mean() / 0.55 == pytest.approx(0.05, abs=0.002)


def test_fog_keeps_the_sensors_noise_and_suits_both_cameras():
    frame = hall_frame("dry_light_10m")
    foggy = weathered(frame, Medium(8))
    assert noise_levels(left(foggy)) == pytest.approx(1.5, rel=0.2)
    assert abs(left(foggy).mean() - foggy.views["right"].image.mean()) < 0.5
    assert (
        foggy.conditions.weather,
        foggy.conditions.visibility_m,
        foggy.conditions.synthetic,
    ) == ("fog", 8, True)
    assert not np.array_equal(left(foggy), left(weathered(frame, Medium(8), seed=1)))


def test_patches_drift_and_keep_the_mean():
    now, later = (fog_density(LENS, 0.3, time_s, 0) for time_s in (1.7e9, 1.7e9 + 2.5))
    assert (now.mean(), now.std()) == (pytest.approx(1, abs=0.01), pytest.approx(0.3, abs=0.1))
    assert np.corrcoef(now[:, :-64].ravel(), later[:, 64:].ravel())[0, 1] > 0.99


@pytest.mark.parametrize("mmh", [5, 20, 100])
def test_drop_counts_follow_marshall_and_palmer(mmh):
    falling = Falling.draw([Particles.rain(mmh)], LENS, DOWN, np.random.default_rng(0))
    seen, _ = LENS.pixels(falling.xyz)
    slope, per_z2 = 4.1 * mmh**-0.21, 640 * 360 / LENS.fx**2
    expected = quad(
        lambda z: per_z2 * z**2 * 8000 / slope * np.exp(-slope * 1000 * MIN_WIDTH_PX * z / LENS.fx),
        0.25,
        25,
    )[0]
    assert abs(len(seen) - expected) < 4 * expected**0.5 + 0.01 * expected


def test_nearer_objects_hide_the_flakes():
    falling = Falling.draw([Particles.snow(3)], LENS, DOWN, np.random.default_rng(0))
    depth_m = np.full((360, 640), 50, "f4")
    depth_m[:, :320] = 0.2
    cover = falling.cover(LENS, depth_m)
    assert cover[:, :320].sum() == 0 < cover[:, 320:].sum()


@pytest.mark.parametrize(("visibility_m", "wins_from_m"), [(100, 62), (50, 36), (15, 14), (8, 8.5)])
def test_fog_wins_where_hahners_model_says(visibility_m, wins_from_m):
    range_m = np.arange(2, 100, 0.05)
    returns = weather_cloud(
        make_cloud(np.outer([1, 0, 0], range_m)),
        Medium(visibility_m),
        np.random.default_rng(0),
        floor=0,
    )
    assert range_m[returns.clutter].min() == pytest.approx(wins_from_m, rel=0.03)
    assert np.median(returns.cloud["x"][returns.clutter]) == pytest.approx(4.5, abs=0.4)


@pytest.mark.parametrize(
    "medium", [Medium(5), Medium(60), Medium(rain_mmh=100), Medium(snow_mmh=2)]
)
@pytest.mark.parametrize("fields", [("x", "y", "z"), ("x", "y", "z", "intensity")])
def test_returns_stay_on_their_beams_with_their_fields(medium, fields):
    clear = hall_frame("dry_light_10m").scans["lidar1"].cloud
    extra = {name: clear[name] for name in fields[3:]} | {"ring": np.arange(len(clear), dtype="u2")}
    returns = weather_cloud(make_cloud(columns(clear), **extra), medium, np.random.default_rng(0))
    before, after = columns(clear)[:, returns.cloud["ring"]], columns(returns.cloud)
    np.testing.assert_allclose(after / lengths(after), before / lengths(before), atol=1e-5)
    assert returns.clutter.any()
    assert (lengths(after)[returns.clutter] < lengths(before)[returns.clutter] + 0.1).all()
    if len(fields) > 3:
        real = ~returns.clutter
        expected = clear["intensity"][returns.kept] * np.exp(
            -2 * medium.extinction_per_m * lengths(before)
        )
        np.testing.assert_allclose(returns.cloud["intensity"][real], expected[real], atol=0.51)


def test_organised_and_empty_clouds():
    cloud, rng = hall_frame("dry_light_10m").scans["lidar0"].cloud, np.random.default_rng(0)
    grid = weather_cloud(cloud.reshape(80, -1), Medium(20), rng).cloud
    assert grid.shape == (80, 181)
    assert 0.1 < np.isnan(grid["x"]).mean() < 0.9
    assert len(weather_cloud(cloud[:0], Medium(20, 50), rng).cloud) == 0


def test_completed_depth_gives_the_transmission_at_points_left_out(data):
    (sequence,), errors = source(data / "kitti_object", frames=8).sequences, []
    for frame in map(sequence.frame, sequence.indices):
        camera, xyz = frame.views["left"].lens, frame.points("left")
        out = np.random.default_rng(0).random(xyz.shape[1]) < 0.2
        range_m = complete_depth(left(frame), camera, xyz[:, ~out]) * range_per_depth(camera)
        seen, pixel = camera.pixels(xyz[:, out])
        errors += list(
            np.exp(-0.1 * range_m.ravel()[pixel]) - np.exp(-0.1 * lengths(xyz[:, out])[seen])
        )
    assert np.median(np.abs(errors)) < 0.01


def test_stereo_alone_gives_depth_and_the_sky_is_far(data):
    frame = source(data / "kitti_raw").sequences[0].frame(5)
    with_lidar, stereo = (
        DepthEstimator()(f).views["left"].depth_m for f in (frame, replace(frame, scans={}))
    )
    assert np.median(np.abs(stereo / with_lidar - 1)[200:]) < 0.05
    assert with_lidar[20, 620] > 1000


@pytest.mark.parametrize("kind", ["metric", "relative"])
def test_depth_anything_path_on_a_tiny_untrained_model(tmp_path, kind):
    import torch
    import transformers

    torch.manual_seed(0)
    backbone = transformers.Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[4] * 4,
        fusion_hidden_size=8,
        head_hidden_size=4,
        depth_estimation_type=kind,
        max_depth=80,
    )
    model = transformers.DepthAnythingForDepthEstimation(config)
    torch.nn.init.constant_(model.head.conv3.bias, 0.5)
    model.save_pretrained(tmp_path)
    transformers.DPTImageProcessor(size={"height": 56, "width": 56}).save_pretrained(tmp_path)
    frame, estimate = hall_frame("dry_light_10m"), DepthEstimator(str(tmp_path))
    alone = estimate(with_left(frame, depth_m=None, lens=None)).views["left"].depth_m
    assert np.median(alone) == pytest.approx({"metric": 50, "relative": 4}[kind], rel=0.1)
    scaled, xyz = estimate(without_depth(frame)).views["left"].depth_m, frame.points("left")
    assert np.median(scaled) == pytest.approx(np.median(xyz[2, LENS.pixels(xyz)[0]]), rel=0.3)


def test_a_real_log_is_a_fog_profile(data):
    options = Options.load(fog=data / "mufora/fog/2024_05_29_09_19_52_fog.csv")
    (sequence,) = source(sequence="dry_light_10m").sequences
    first, last = (
        Stages.of(options).apply(sequence.frame(index), variants(options), sequence)[0]
        for index in (0, 3)
    )
    assert (first.variant, first.conditions.visibility_m) == (
        "fog=2024_05_29_09_19_52_fog",
        9.795842170715332,
    )
    assert last.conditions.visibility_m > 50
