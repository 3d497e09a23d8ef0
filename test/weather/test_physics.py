"""The camera's weather, and the depth that it needs."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.integrate import quad
from support import hall_frame, left, sensors, source, weathered, with_left, without_depth

from mufora.depth.completion import complete_depth
from mufora.depth.estimator import DepthEstimator
from mufora.frames import Conditions, Frame, Lens, View
from mufora.frames.arrays import columns, lengths
from mufora.frames.lens import range_per_depth
from mufora.frames.mufora_rig import LENS
from mufora.options import Options
from mufora.pipeline.stages import Stages
from mufora.pipeline.variants import variants
from mufora.weather.camera import fog_density
from mufora.weather.image_facts import noise_levels
from mufora.weather.light import Arrays, linear_levels
from mufora.weather.medium import Medium, Particles
from mufora.weather.stage import add_weather
from mufora.weather.streaks import MIN_WIDTH_PX, Falling
from mufora.weather.weather import Weather

DOWN = np.array([0, 1.0, 0])
STREET = Lens(320, 180, 240, 240, 159.5, 89.5)
FIGURE, BESIDE = np.s_[80:110, 100:110], np.s_[60:88, 115:125]


def street(road, wall, figure, far_m=80.0):
    """A level road 1.5 m below the camera, a wall, and a figure at 18 m."""
    depth_m = np.tile((240 * 1.5 / (np.arange(180) - 89.5).clip(1e-3)).clip(0, far_m)[:, None], 320)
    image = np.where(depth_m < far_m, road, wall).astype(np.uint8)[..., None].repeat(3, 2)
    image[FIGURE], depth_m[FIGURE] = figure, 18
    return image, depth_m.astype("f4")


def seen(image, depth_m, medium, stamp_ns=0, **options):
    frame = Frame(
        "s", "f", stamp_ns, Conditions(), views={"c": View(stamp_ns, image, STREET, None, depth_m)}
    )
    return add_weather(frame, Weather.steady(medium, **options)).views["c"].image.astype(float)


@pytest.mark.parametrize("gamma", [0.8, 1.6, 2.2, 4])
def test_every_pixel_value_survives_linear_light(gamma):
    image = np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)
    assert np.array_equal(Arrays().encode(Arrays().decode(image, gamma), gamma), image)


@pytest.mark.parametrize("visibility_m", [6, 10, 30])
def test_a_black_target_has_5_percent_contrast_at_the_visibility(visibility_m):
    frame = hall_frame("dry_light_10m")
    black = with_left(frame, pixels=left(frame) * 0)
    plain = sensors(gamma=2.2, exposure=0, veil_removed=0, noise_levels=1.5)
    foggy = weathered(black, Medium(visibility_m), sensors=plain, airlight=np.full(3, 0.55))
    there = np.abs(frame.views["left"].depth_m * range_per_depth(LENS) / visibility_m - 1) < 0.02
    light = linear_levels(2.2)[left(foggy)[there]].mean()
    assert 1 - light / 0.55 == pytest.approx(0.05, abs=0.002)


@pytest.mark.parametrize("lighting", ["light", "dim"])
def test_thinning_weather_leaves_the_image_as_it_was(lighting):
    frame = hall_frame(f"dry_{lighting}_10m")
    for media in (
        map(Medium, (1e2, 1e3, 1e4, 1e6)),
        (Medium(rain_mmh=r) for r in (9, 0.3, 0.02, 1e-5)),
    ):
        changes = [cv2.absdiff(left(weathered(frame, m)), left(frame)).mean() for m in media]
        assert changes == sorted(changes, reverse=True)
        assert changes[-1] < 0.02


def test_fog_keeps_the_sensors_noise_and_suits_both_cameras():
    frame = hall_frame("dry_light_10m")
    noise = np.random.default_rng(0).normal(0, 3, left(frame).shape)
    frame = with_left(frame, pixels=(left(frame) + noise).clip(0, 255).astype(np.uint8))
    foggy = weathered(frame, Medium(8))
    assert noise_levels(left(foggy)) == pytest.approx(3, rel=0.2)
    assert abs(left(foggy).mean() - foggy.views["right"].image.mean()) < 0.5
    assert (foggy.conditions.visibility_m, foggy.conditions.synthetic) == (8, True)
    assert not np.array_equal(left(foggy), left(weathered(frame, Medium(8), seed=1)))


def test_by_day_the_sky_lights_the_fog_evenly_and_the_camera_re_exposes():
    image, depth_m = street(90, 60, 30)
    image[:80, 200:] = 220
    foggy = seen(image, depth_m, Medium(30))
    assert np.ptp(foggy[:70].mean(axis=(0, 2))) < 2
    assert (
        image.mean()
        < foggy.mean()
        < seen(image, depth_m, Medium(30), sensors=sensors(exposure=0, veil_removed=0)).mean() - 20
    )


@pytest.mark.parametrize("visibility_m", [200, 50, 20])
def test_at_night_fog_reveals_a_dark_figure_only_against_a_lamps_glow(visibility_m):
    image, depth_m = street(45, 8, 8)
    image[10:14, 280:284] = 255

    without = street(45, 8, 8)[1]
    without[FIGURE] = without[80:110, :10]

    def contrast():
        """What the figure's depth alone adds, above the horizon."""
        shown, hidden = (
            seen(image, d, Medium(visibility_m))[80:85, 100:110] for d in (depth_m, without)
        )
        return hidden.mean() - shown.mean()

    image[86:120] = 8  # The headlights end before it.
    assert abs(contrast()) < 0.5
    image[70:76, 104:110] = 255
    assert contrast() > 3


def test_a_lamp_has_a_halo_and_the_rest_of_the_night_stays_dark():
    image, depth_m = street(10, 8, 8)
    image[30:34, 250:254] = 255
    foggy = seen(image, depth_m, Medium(50))
    assert foggy[32, 258].mean() > foggy[32, 275].mean() + 20 > foggy[32, 30].mean() + 25
    assert foggy[32, 30].mean() < 16


def test_the_suns_shadow_on_the_road_softens_beyond_what_the_veil_does():
    image, depth_m = street(160, 160, 160)
    image[150:, 40:140] = 70
    foggy = seen(image, depth_m, Medium(300))
    assert foggy[170, 200].mean() - foggy[170, 90].mean() < 0.6 * (160 - 70)


def test_rain_darkens_the_near_road_and_mirrors_a_lamp_in_it():
    image, depth_m = street(60, 10, 10)
    image[66:72, 220:226] = 255
    wet = seen(image, depth_m, Medium(rain_mmh=5), sensors=sensors(exposure=0, headlights=0))
    assert np.median(wet[160:]) < 50
    assert wet[112:126, 223].mean() > wet[112:126, 280].mean() + 5


def test_the_fogs_level_is_steady_while_a_bright_thing_comes_into_view():
    image, depth_m = street(110, 150, 30)
    levels = []
    for width in range(0, 12, 2):
        image[20:40, 300 : 300 + width] = 255
        levels.append(seen(image, depth_m, Medium(40))[:15, :50].mean())
    assert np.abs(np.diff(levels)).max() < 1


def test_drops_cover_their_share_of_the_lens_and_stay_from_frame_to_frame():
    image, depth_m = street(100, 200, 30)
    image[::2] //= 2
    rain = Medium(rain_mmh=0.1)
    covered = [
        np.abs(seen(image, depth_m, rain, ns, lens_drops=0.3) - seen(image, depth_m, rain, ns))[
            ..., 0
        ]
        > 10
        for ns in (10**18, 10**18 + 10**8)
    ]
    assert 0.2 < covered[0].mean() < 0.45
    assert (covered[0] == covered[1]).mean() > 0.97
    assert np.array_equal(
        *(seen(image, depth_m, Medium(50), lens_drops=share) for share in (0, 0.3))
    )


def test_the_same_leaves_hide_the_scene_from_camera_and_lidar():
    frame = hall_frame("dry_light_10m")
    autumn = weathered(frame, Medium(leaves_per_m3=2))
    hidden = (left(autumn) != left(frame)).any(axis=2)
    assert 0.005 < hidden.mean() < 0.2
    before, after = (lengths(columns(f.scans["lidar1"].cloud)) for f in (frame, autumn))
    assert (after <= before + 1e-4).all()
    only = replace(autumn, scans={"lidar1": autumn.scans["lidar1"]})
    struck = only.points("left")[:, after < before - 0.01]
    near_a_leaf = cv2.dilate(hidden.astype(np.uint8), np.ones((3, 3), np.uint8))
    assert near_a_leaf.ravel()[LENS.pixels(struck)[1]].mean() > 0.8
    assert (autumn.conditions.weather, autumn.conditions.added_leaves_per_m3) == ("dry", 2)


@pytest.mark.parametrize(
    ("medium", "visibility_m"), [(Medium(rain_mmh=48), 994), (Medium(snow_mmh=3.6), 289)]
)
def test_rain_and_snow_have_their_published_visibility(medium, visibility_m):
    assert np.log(20) / medium.extinction_per_m == pytest.approx(visibility_m, rel=0.01)


def test_a_near_car_keeps_its_range_to_itself():
    """The LiDAR's highest beam meets the car, so nothing is measured behind and above it."""
    image, depth_m = street(110, 0, 0, far_m=40)
    trees = cv2.resize(np.random.default_rng(0).integers(20, 70, (25, 80, 3), np.uint8), (320, 99))
    image[:99], image[:25], depth_m[:99] = trees, (250, 240, 235), 40
    image[70:150, 130:230], depth_m[70:150, 130:230] = (30, 30, 190), 6
    v, u = np.mgrid[84:180:5, 0:320:2].reshape(2, -1)
    completed = complete_depth(image, STREET, STREET.rays(u, v) * depth_m[v, u])
    assert np.abs(completed[73:145, 133:227] - 6).max() < 0.6
    assert completed[27:66, 120:240].min() > 30
    assert min(completed[70:96, 122:127].min(), completed[70:96, 234:240].min()) > 30
    assert completed[:22].min() > 1000


@pytest.mark.parametrize(("road", "sky", "figure"), [(110, 230, 20), (40, 5, 5)])
def test_a_tall_figure_does_not_lend_its_range_across_the_sky(road, sky, figure):
    image, depth_m = street(road, sky, figure, far_m=2000)
    image[80:110, 100:110], image[84:97, 250:256], depth_m[84:97, 250:256] = figure, figure, 50
    image = cv2.GaussianBlur(image, (3, 3), 0)
    v, u = np.mgrid[0:180:3, 0:320:2].reshape(2, -1)
    v, u = (place[depth_m[v, u] < 100] for place in (v, u))
    completed = complete_depth(image, STREET, STREET.rays(u, v) * depth_m[v, u])
    assert completed[78:95, 245:260].min() > 45
    assert completed[:75].min() > 1000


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
