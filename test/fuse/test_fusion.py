from dataclasses import replace

import numpy as np
import pytest
from support import hall_frame, left, source, with_left

from mufora.frames import Detections
from mufora.frames.arrays import make_cloud
from mufora.frames.floor import fit_floor
from mufora.frames.poses import mounted
from mufora.fuse.fusion import fuse
from mufora.view.scene import Scene


def ranged(frame):
    labels = frame.labels["left"][frame.labels["left"].score > 0]
    return fuse(
        frame, "left", Detections.of(labels.xyxy, labels.score, labels.label)
    ).detections, labels


def test_kitti_ranges(data):
    (sequence,), errors = (
        source(data / "kitti_object").sequences,
        {"car": [], "person": [], "truck": []},
    )
    for index in sequence.indices:
        found, labels = ranged(sequence.frame(index))
        for label, error_m in zip(
            labels.label, np.abs(found.range_m - labels.range_m), strict=True
        ):
            errors[label].append(np.nan_to_num(error_m, nan=99))
    assert np.median(errors["car"]) < 0.3
    assert np.median(errors["person"]) < 0.4


@pytest.mark.parametrize("name", ["fog_5m", "fog_10m", "fog_20m", "rain_100mm_10m"])
def test_weather_gives_the_right_range_or_none(name):
    (sequence,), known = source(sequence=name).sequences, 0
    for index in sequence.indices:
        found, labels = ranged(replace(sequence.frame(index), stereo={}))
        assert not (np.abs(found.range_m - labels.range_m) > 0.5).any(), index
        known += np.isfinite(found.range_m).sum()
    assert known >= len(sequence.indices) / 2


def test_stereo_stands_in_and_says_so():
    frame = replace(hall_frame("dry_light_10m"), scans={})
    found, labels = ranged(frame)
    assert found.lidar_points.tolist() == [0, 0, 0]
    assert found.range_m[0] == pytest.approx(labels.range_m[0], rel=0.1)
    far = replace(hall_frame("dry_light_40m"), scans={})
    for blind in (replace(frame, stereo={}), with_left(frame, lens=None), far):
        assert np.isnan(ranged(blind)[0].range_m).all()


@pytest.mark.parametrize("seed", range(6))
def test_floor_is_found_under_any_tilt_among_walls(seed):
    rng = np.random.default_rng(seed)
    truth = np.linalg.inv(mounted(rng.uniform(0.5, 2.5), rng.uniform(-18, 18)))
    floor = rng.uniform((2, -8, -0.02), (30, 8, 0.02), (2000, 3))
    wall = rng.uniform((30, -8, 0), (30.1, 8, 6), (4000, 3))
    xyz = (truth[:3, :3] @ np.vstack([floor, wall]).T + truth[:3, 3:]).astype("f4")
    fitted = fit_floor(xyz, mounted()[2, :3])
    assert np.abs(fitted.height_m(xyz[:, :2000])).max() < 0.06


def test_points_take_the_cameras_colour_and_odd_ones_do_no_harm():
    frame = hall_frame("dry_light_10m")
    odd = make_cloud(np.array([[0, np.nan, 0, np.inf], [5, 1, -5, 1], [0, 1, 0, 1]]))
    frame = with_left(frame, pixels=left(frame) * 0 + np.uint8([1, 2, 3]))
    scans = {"lidar0": replace(frame.scans["lidar0"], cloud=odd)}
    cloud = Scene(replace(frame, scans=scans)).coloured_cloud()
    assert [hex(rgb) for rgb in cloud["rgb"].copy().view("u4")] == ["0xff484747", "0xff697d96"]
