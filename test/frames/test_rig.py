"""Lenses, transforms and pairing, without any bag."""

from dataclasses import replace

import numpy as np
import pytest
from vehicle import DISTORTIONS

from mufora.frames import Lens
from mufora.frames.poses import shifted
from mufora.frames.sensor_names import distinct_names
from mufora.frames.solids import Solid, labels_in_view, rectangle
from mufora.frames.transforms import Transforms
from mufora.sources.pairing import NONE, group_frames

SECOND = 10**9
PINHOLE = Lens(640, 360, 450, 450, 319.5, 179.5)


@pytest.mark.parametrize("model", DISTORTIONS)
def test_a_pixels_ray_projects_back_onto_it(model):
    lens = PINHOLE.with_distortion(DISTORTIONS[model])
    if model == "equidistant":
        lens = replace(PINHOLE, distortion=DISTORTIONS[model], fisheye=True)
    u, v = np.random.default_rng(0).uniform(0, [[639], [359]], (2, 300))
    np.testing.assert_allclose(lens.project(7 * lens.rays(u, v)), (u, v), atol=0.05)


def test_what_lies_far_outside_is_not_folded_into_the_image():
    lens = PINHOLE.with_distortion([-0.3, 0, 0, 0])
    assert lens.pixels(np.array([[0.3, 1.8, 0], [0, 0, 0], [1, 1, -1]]))[0].tolist() == [0]


def driving(*seconds, speed_ms=10):
    transforms = Transforms()
    transforms.fix("lidar", "base_link", shifted(1))
    for time_s in seconds:
        transforms.add("base_link", "map", time_s * SECOND, (speed_ms * time_s, 0, 0, 0, 0, 0, 1))
    return transforms


@pytest.mark.parametrize(
    ("time_s", "expected_m"),
    [(1.25, 13.5), (0.85, 9.5), (0.7, None), (3.5, None), (5, 51), (5.3, None)],
)
def test_poses_are_interpolated_but_not_across_a_gap_or_far_beyond_the_ends(time_s, expected_m):
    placed = driving(5, 1, 2).lookup("map", "lidar", round(time_s * SECOND))
    assert (None if placed is None else placed[0, 3]) == pytest.approx(expected_m)


def test_a_pose_that_never_changes_holds_at_any_time():
    assert driving(1, 9, speed_ms=0).lookup("map", "lidar", 99 * SECOND)[0, 3] == 1


def test_a_late_scan_lies_ahead_by_the_way_travelled():
    placed = driving(1, 2).lookup_across("base_link", SECOND, "lidar", round(1.045 * SECOND))
    assert placed[0, 3] == pytest.approx(1.45)


@pytest.mark.parametrize("seed", range(10))
def test_every_image_is_in_exactly_one_frame_near_its_stamp(seed):
    rng, cameras = np.random.default_rng(seed), {}
    for name in "abcd":
        stamps_ns = np.arange(
            rng.integers(10**8), 3 * SECOND, SECOND // rng.choice([2, 10, 10, 30])
        )
        cameras[name] = stamps_ns[rng.random(len(stamps_ns)) > 0.2]
    frames_ns, pairs = group_frames(cameras)
    assert (np.diff(frames_ns) > 0).all()
    for name, positions in pairs.items():
        present = positions != NONE
        assert positions[present].tolist() == list(range(len(cameras[name])))
        assert np.abs(cameras[name] - frames_ns[present]).max() <= SECOND // 10


@pytest.mark.parametrize(
    ("topics", "names"),
    [
        ("/camera/front/image_rect /camera/front_left/image_rect", "front front_left"),
        ("/sensing/camera/camera0/image_raw /sensing/camera/camera1/image_raw", "camera0 camera1"),
        ("/CAM_FRONT/image_rect_compressed /CAM_BACK/image_rect_compressed", "FRONT BACK"),
        ("/cam/0/image /cam/1/image", "camera_0 camera_1"),
        ("/vehicle/image /trailer/image", "camera_vehicle trailer"),
    ],
)
def test_a_cameras_name_is_what_tells_its_topic_from_the_others(topics, names):
    assert distinct_names(topics.split()) == names.split()


@pytest.mark.parametrize(
    ("x_m", "z_m", "counts"), [(0, 10, [1]), (7.5, 10, [0]), (20, 10, []), (0, -10, [])]
)
def test_a_label_counts_if_its_middle_is_in_view(x_m, z_m, counts):
    solid = Solid("car", 1.0, shifted(x_m, 0, z_m), rectangle(2, 2), 2)
    assert labels_in_view([solid], PINHOLE).score.tolist() == counts
