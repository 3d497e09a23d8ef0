"""The LiDAR's weather, against the published fits."""

from itertools import pairwise

import numpy as np
import pytest
from support import hall_frame

from mufora.frames import Scan
from mufora.frames.arrays import columns, lengths, make_cloud
from mufora.weather.lidar import weather_scan
from mufora.weather.medium import Medium
from mufora.weather.sensor_model import load_sensor_model


def sphere(range_m, low_deg=0, high_deg=20, rings=32, columns=1024):
    """Rings x columns of returns. `range_m` may depend on the elevation and azimuth."""
    up, around = np.radians(
        np.meshgrid(
            np.linspace(low_deg, high_deg, rings),
            np.linspace(-180, 180, columns, endpoint=False),
            indexing="ij",
        )
    )
    directions = np.array([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    return (directions * (range_m(up, around) if callable(range_m) else range_m)).reshape(3, -1)


def through(cloud, medium, name="default", seed=0):
    cloud = cloud if cloud.dtype.names else make_cloud(cloud)
    return weather_scan(
        Scan(0, cloud), medium, np.random.default_rng(seed), load_sensor_model(name).lidar
    )


def lasting(xyz, medium, **options):
    returns = through(xyz, medium, **options)
    lasts = returns.kept.copy()
    lasts[returns.kept] = ~returns.clutter[: returns.kept.sum()]
    return lasts


@pytest.mark.parametrize("visibility_m", [20, 50, 100])
@pytest.mark.parametrize(("name", "share"), [("default", 0.346), ("vlp16", 0.346), ("hdl64", 0.5)])
def test_half_of_a_surface_is_lost_at_the_published_range(name, share, visibility_m):
    kept = [
        lasting(sphere(f * share * visibility_m), Medium(visibility_m), name=name).mean()
        for f in (0.85, 1.1)
    ]
    assert kept[0] > 0.5 > kept[1]


def test_clear_air_loses_nothing_and_thicker_fog_never_brings_a_return_back():
    xyz = sphere(lambda up, around: 100 + 95 * np.sin(around))
    kept = [lasting(xyz, Medium(visibility_m)) for visibility_m in (1e7, 1000, 100, 30)]
    assert kept[0].mean() > 0.9995
    assert all((thin >= thick).all() for thin, thick in pairwise(kept))


def street():
    xyz = sphere(lambda up, _: np.minimum(1.8 / np.sin(-up).clip(1e-3), 12), -25, 5)
    return xyz, (xyz[2] < -1.79) & (lengths(xyz) > 9), xyz[2] > -1


@pytest.mark.parametrize("medium", [Medium(50), Medium(rain_mmh=10)], ids=["fog", "wet"])
def test_the_road_goes_before_a_wall_as_far_away(medium):
    xyz, road, wall = street()
    lasts = lasting(xyz, medium)
    assert lasts[road].mean() < 0.5 < 0.8 < lasts[wall].mean()


def test_bright_surfaces_stay_where_dark_ones_go():
    xyz = sphere(18)
    brightness = np.resize([8, 8, 40, 40, 40, 40, 250], xyz.shape[1]).astype("f4")
    lasts = lasting(make_cloud(xyz, intensity=brightness), Medium(50))
    assert lasts[brightness == 8].mean() < 0.05
    assert lasts[brightness == 250].mean() > 0.95


@pytest.mark.parametrize(
    ("medium", "per_beam"),
    [
        (Medium(rain_mmh=20), 20 * 1.69e-4),
        (Medium(rain_mmh=100), 0.0169),
        (Medium(snow_mmh=2), 0.0314),
    ],
)
def test_clutter_has_the_published_count_and_range(medium, per_beam):
    returns = through(sphere(50), medium)
    assert returns.clutter.sum() / len(returns.kept) == pytest.approx(per_beam, rel=0.25)
    assert 3.3 < np.median(lengths(columns(returns.cloud))[returns.clutter]) < 4.7


@pytest.mark.parametrize("organised", [False, True])
def test_beams_into_the_sky_get_clutter_too(organised):
    xyz = sphere(30, -10, 20)
    is_sky = (xyz[2] > 3) & (xyz[0] > 0)
    cloud = make_cloud(np.where(is_sky, np.nan, xyz))
    returns = through(cloud.reshape(32, -1) if organised else cloud[~is_sky], Medium(snow_mmh=4))
    x, _, z = (echoes := columns(returns.cloud)[:, returns.clutter]) / lengths(echoes)
    assert ((z > 0.1) & (x > 0)).sum() == pytest.approx(0.061 * is_sky.sum(), rel=0.25)
    assert z.max() < np.sin(np.radians(20.1))


def test_a_vlp16_has_no_clutter_in_fog():
    assert through(sphere(30), Medium(20)).clutter.sum() > 0.2 * 32 * 1024
    assert not through(sphere(30), Medium(20), "vlp16").clutter.any()


@pytest.mark.parametrize(
    "medium", [Medium(5), Medium(60), Medium(rain_mmh=100), Medium(snow_mmh=2)]
)
@pytest.mark.parametrize("fields", [(), ("intensity",)])
def test_returns_stay_on_their_beams_with_their_fields(medium, fields):
    clear = hall_frame("dry_light_10m").scans["lidar1"].cloud
    extra = {name: clear[name] for name in fields} | {"ring": np.arange(len(clear), dtype="u2")}
    returns = through(make_cloud(columns(clear), **extra), medium)
    cloud, clutter = returns.cloud[: returns.kept.sum()], returns.clutter[: returns.kept.sum()]
    before, after = columns(clear)[:, cloud["ring"]], columns(cloud)
    np.testing.assert_allclose(after / lengths(after), before / lengths(before), atol=1e-5)
    assert clutter.any()
    assert (lengths(after)[clutter] < lengths(before)[clutter]).all()
    if fields:
        dimming = np.exp(-2 * medium.extinction_per_m * lengths(before))
        expected = clear["intensity"][returns.kept] * dimming
        np.testing.assert_allclose(cloud["intensity"][~clutter], expected[~clutter], atol=0.51)


def test_organised_and_empty_clouds():
    cloud = hall_frame("dry_light_10m").scans["lidar0"].cloud
    grid = through(cloud.reshape(181, 80), Medium(20)).cloud
    assert grid.shape == (181, 80)
    assert 0.1 < np.isnan(grid["x"]).mean() < 0.9
    for empty in (
        cloud[:0],
        make_cloud(np.zeros((3, 9))),
        make_cloud(np.full((3, 8), np.nan)).reshape(2, 4),
    ):
        assert through(empty, Medium(20, 50)).cloud.tobytes() == empty.tobytes()
