"""Whatever a bag's lenses, frames and timing, each box gets its object's true range."""

import json

import numpy as np
import pandas as pd
import pytest
from support import score, source
from vehicle import Camera, Drive, Lidar, Thing, raw_and_rect

from mufora.errors import InputError
from mufora.frames import Detections
from mufora.frames.detections import iou
from mufora.fuse.fusion import fuse

BOX = ["x1", "y1", "x2", "y2"]
PARKED = [
    Thing("near", "car", (14, 5.5)),
    Thing("middle", "car", (22, -1)),
    Thing("far", "car", (27, -9)),
    Thing("walker", "person", (18, 2)),
]
DENSE = {"rings": 48, "columns": 1024}


def drive(*cameras, lidar=None, **options):
    lidars = [Lidar(**DENSE | (lidar or {}))]
    return Drive(0.3, list(cameras or [Camera()]), lidars, PARKED, **options)


def range_errors(made, found, camera=None):
    """Return the error of each thing in each image, which must all have been found."""
    errors = []
    for (name, stamp_ns), own in found.groupby(["sensor", "stamp_ns"]):
        for _, _, box, range_m in made.seen(camera or name, stamp_ns):
            overlap = iou(own[BOX].to_numpy(), box)
            assert overlap.max() > 0.7
            errors.append(own.range_m.iloc[overlap.argmax()] - range_m)
    return np.array(errors)


def assert_true_ranges(made, bag, **options):
    run = score(bag, bag.parent / "run", **options).run
    errors = range_errors(made, run.keyed(run.detections), made.cameras[0])
    assert len(errors) >= 9
    assert np.abs(errors).max() < 0.35
    return run


FULL = Camera(width=960, height=540)
INFO = {"size": (960, 540), "K": FULL.K}
CROPPED = FULL.K - [[0, 0, 30], [0, 0, 150], [0, 0, 0]]
CAMERAS = {
    "pinhole": Camera(),
    "plumb_bob": Camera(model="plumb_bob"),
    "rational": Camera(model="rational_polynomial"),
    "fisheye": Camera(model="equidistant", width=960, height=540),
    "fisheye to the side": Camera(model="equidistant", width=960, height=540, yaw=-35),
    "binned": Camera(info=INFO | {"binning": 2}),
    "resized": Camera(info=INFO),
    "resized and distorted": Camera(model="plumb_bob", info=INFO),
    "roi": Camera(width=860, height=300, K=CROPPED, info=INFO | {"roi": (30, 150, 860, 300)}),
    "pitched": Camera(pitch=8, yaw=4),
}


@pytest.mark.parametrize("name", CAMERAS)
def test_any_camera_info(tmp_path, name):
    made = drive(CAMERAS[name])
    assert not assert_true_ranges(made, made.write(tmp_path / "bag")).info["problems"]


@pytest.mark.parametrize(
    ("lidar", "recording"),
    [
        ({"expressed_in": "odom"}, {}),
        ({"expressed_in": "base_link", "yaw": 90}, {}),
        ({"yaw": 180, "offset_s": -0.04}, {"ego": "odometry"}),
        ({"rate_hz": 20, "offset_s": 0.02}, {"mounts": "tf"}),
        ({}, {"mounts": "corrected"}),
        ({}, {"mounts": "corrected", "corrected_s": 0.15}),
        ({}, {"base": "base_footprint"}),
        ({"livox": True}, {}),
    ],
    ids=str,
)
def test_any_transforms_at_30_m_per_s(tmp_path, lidar, recording):
    made = drive(lidar=lidar, speed_ms=30)
    made.things = [Thing(t.id, t.label, (t.xy[0] + 5, t.xy[1])) for t in PARKED]
    assert_true_ranges(made, made.write(tmp_path / "bag", **recording))


@pytest.mark.parametrize("livox", [False, True])
def test_ros_1(tmp_path, livox):
    made = drive(Camera(encoding="jpeg"), lidar={"livox": livox})
    assert_true_ranges(made, made.write(tmp_path / "drive.bag"))


def test_late_scans_without_any_pose_are_named(tmp_path):
    (problem,) = source(drive().write(tmp_path / "bag", ego=None)).problems
    assert "45 ms off the images" in problem


def test_a_body_frame_is_turned_with_a_warning(tmp_path):
    made = drive(Camera(frame_id="camera_link", body_frame=True))
    (problem,) = assert_true_ranges(made, made.write(tmp_path / "bag")).info["problems"]
    assert "x forward and z up" in problem


def test_a_crop_that_the_info_does_not_tell_gives_no_range(tmp_path):
    made = drive(Camera(width=480, height=400, info=INFO))
    run = score(made.write(tmp_path / "bag"), tmp_path / "run").run
    assert len(run.detections) > 0 == run.detections.range_m.count()
    assert any("cropped or stretched" in problem for problem in run.info["problems"])


@pytest.mark.parametrize("chosen", ["image_rect", "image_raw"])
def test_raw_beside_rectified_is_one_camera_in_either_ones_pixels(tmp_path, chosen):
    raw, rect = raw_and_rect(Camera(model="plumb_bob"))
    made = drive(*((rect, raw) if chosen == "image_rect" else (raw, rect)))
    bag = made.write(tmp_path / "bag")
    assert source(bag).sequences[0].scored == ("front",)
    assert_true_ranges(made, bag, cameras=f"/camera/front/{chosen}")


def test_where_nothing_tells_whether_images_are_rectified_it_asks(tmp_path):
    _, rect = raw_and_rect(Camera(model="plumb_bob"))
    rect.topic = "/camera/front/image"
    made = drive(rect)
    empty = Drive(0.3, made.cameras, made.lidars, things=[]).write(tmp_path / "empty")
    with pytest.raises(InputError, match="--rectified yes or no"):
        source(empty)
    assert_true_ranges(made, made.write(tmp_path / "bag"), rectified="yes")


def test_rectified_images_on_a_raw_topic_are_told_by_the_lidar(tmp_path):
    _, rect = raw_and_rect(Camera(model="plumb_bob", width=960, height=540))
    rect.topic = "/camera/front/image_raw"
    made = drive(rect)
    (problem,) = assert_true_ranges(made, made.write(tmp_path / "bag")).info["problems"]
    assert "are rectified, so P is used" in problem


def test_every_image_of_every_camera_is_scored_once(drive_bag, tmp_path):
    made, frames = Drive(), score(drive_bag, tmp_path).run.frames
    stamps = frames.groupby("sensor").stamp_ns.agg(list).to_dict()
    assert stamps == {camera.name: made.stamps(camera) for camera in made.cameras}


def test_cameras_that_look_left_and_right_are_no_stereo_pair(tmp_path):
    sides = [Camera(name, (1, y, 1.5), yaw=90 * y) for name, y in (("left", 1), ("right", -1))]
    (sequence,) = source(drive(*sides, Camera("zenith")).write(tmp_path / "bag")).sequences
    assert (sequence.scored, sequence.first_rig.stereo) == (("zenith", "left", "right"), {})


def test_a_stereo_pair_scores_its_left_half(tmp_path):
    right = Camera("right", (1.7, -0.3, 1.5), info={"Tx": -0.3 * 336})
    (sequence,) = source(drive(Camera("left"), right).write(tmp_path / "bag")).sequences
    assert sequence.scored == ("left",)
    assert sequence.first_rig.stereo["left"] == ("right", pytest.approx(0.3))


def test_cameras_are_chosen_by_name_or_topic(drive_bag):
    chosen = source(drive_bag, cameras="REAR,/camera/front/image_rect").sequences[0].scored
    assert chosen == ("rear", "front")
    with pytest.raises(InputError, match="no such camera; the source has front, front_left, rear"):
        source(drive_bag, cameras="roof")


USER_FILES = [
    "moving-transform/cloud_in_odom",
    "tf-static-updated/tf_static_twice",
    "tf-slow-fixed/tf_late",
    "camera-info-size/binning2",
    "camera-info-size/resized",
    "camera-body-frame/no_optical_frame",
    "camera-body-frame/optical_frame_unused",
    "lens-distortion/equidistant",
    "lens-distortion/plumb_bob",
    "rectified-on-raw-topic/kitti2bag.bag",
    "rectified-on-raw-topic/undistorted_name",
    "livox-custommsg/livox_ros1.bag",
    "livox-custommsg/livox_ros2",
]


def cars(path, yolo, out):
    run = score(path, out, None, model=yolo).run
    return run, run.confident.query("label == 'car'")


@pytest.mark.parametrize("name", USER_FILES)
def test_real_bags_give_the_six_cars(data, yolo, tmp_path, name):
    run, found = cars(data / "user_files" / name, yolo, tmp_path)
    ranges = [sorted(own.range_m)[:6] for _, own in found.groupby("row")]
    expected = [[5.0, 9.9, 15.8, 21.0, 21.6, 27.4]] * len(run.frames)
    np.testing.assert_allclose(ranges, expected, atol=0.6)


@pytest.mark.parametrize("name", ["front_left_right", "left_right"])
def test_real_side_cameras_are_each_scored(data, yolo, tmp_path, name):
    run, found = cars(data / "user_files/side-camera-picked" / name, yolo, tmp_path)
    assert (run.frames.sensor.nunique(), found.sensor.tolist()) == (3, ["front"] * 7)


def test_a_real_surround_drives_boxes_get_their_true_ranges(data):
    truth = pd.DataFrame(json.loads((data / "surround_drive/truth.json").read_text()))
    (sequence,), errors = source(data / "surround_drive/drive").sequences, []
    for frame in map(sequence.frame, sequence.indices):
        for camera, stamp_ns in frame.scored.items():
            own = truth[(truth.camera == camera) & (truth.stamp_ns == stamp_ns)]
            boxes = Detections.of(own.xyxy.tolist(), [1] * len(own), own.label)
            errors += list(fuse(frame, camera, boxes).detections.range_m - own.range_m)
    assert len(errors) == len(truth)
    assert np.isfinite(errors).mean() > 0.5
    assert np.nanmedian(np.abs(errors)) < 0.6


def test_a_lidar_that_stops_is_named_and_the_others_go_on(tmp_path):
    made = Drive(3, [], [Lidar("a", rings=2, rate_hz=10), Lidar("b", rings=2, offset_s=0.05)])
    every = made.stamps
    made.stamps = lambda sensor: every(sensor)[: 10 if made.sensor(sensor).name == "a" else None]
    opened = source(made.write(tmp_path / "bag"))
    assert len(opened.sequences[0].stamps_ns) == 30
    assert [problem[5:44] for problem in opened.problems] == [
        "/lidar/a/points is silent for 2.0 s of "
    ]
