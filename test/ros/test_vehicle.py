"""A moving vehicle's bag through the ROS graph."""

import sys
from pathlib import Path

import bagfile
import numpy as np
import pytest
import yaml
from nav_msgs.msg import Odometry
from observer import stamp_ns
from sensor_msgs.msg import PointCloud2
from support import ROOT, assert_same_rows, info, score, table
from tf2_msgs.msg import TFMessage
from vehicle import Camera, Drive, Lidar, raw_and_rect

STACK = f"{sys.executable} {ROOT / 'test/ros/vehicle_stack.py'}"
CAMERAS = " ".join(camera.topic for camera in Drive().cameras)
CARS = {"class": "car", "min_detection_rate": 0.6, "max_false_positives_per_frame": 0}


def check(mufora, bag, stack, code=0, **options):
    content = {"source": str(bag), "labels": "/truth", "stack": f"{STACK} {stack}"}
    content |= {"results": "/results", "requirements": [CARS], "timeout": 10}
    Path("scenario.yaml").write_text(yaml.safe_dump(content | options))
    return mufora("check", "scenario.yaml", "--out=run", code=code)


def test_replay_and_benchmark_agree_on_a_real_drives_six_cameras(mufora, data, yolo):
    words = data / "surround_drive/drive", "--labels=/ground_truth/objects", "--model", yolo
    mufora("benchmark", *words, "--out=direct")
    mufora("replay", *words, "--out=replayed")
    assert_same_rows("direct", "replayed")
    assert table("replayed").sensor.value_counts().tolist() == [3] * 6
    hits = table("replayed", "detections").query("matched")
    both = hits.merge(table("replayed", "labels"), on=["sensor", "frame", "object"])
    assert len(both) >= 6
    assert (both.range_m_x - both.range_m_y).abs().median(skipna=False) < 0.6


@pytest.mark.parametrize("topic_each", [False, True])
def test_a_stack_is_scored_on_each_camera_as_a_function_is(mufora, drive_bag, topic_each):
    each = {"results": "/results0", "wait_for": ["/results1", "/results2"]} if topic_each else {}
    said = check(mufora, drive_bag, f"cameras {CAMERAS}" + " --topic-each" * topic_each, **each)
    assert "PASSED" in said
    score(drive_bag, "direct", labels="/truth")
    ours, theirs = (table(folder, "detections") for folder in ("direct", "run"))
    assert ours[["sensor", "stamp_ns", "object"]].equals(theirs[["sensor", "stamp_ns", "object"]])
    np.testing.assert_allclose(ours[["x1", "range_m"]], theirs[["x1", "range_m"]], atol=2e-3)


@pytest.mark.parametrize("topic", ["/camera/front_left/image_rect", "/camera/front/image_raw"])
def test_a_stack_on_any_camera_topic_sees_the_fog(mufora, tmp_path, topic):
    cameras = [*raw_and_rect(Camera(model="plumb_bob")), Drive().cameras[1]]
    bag = Drive(0.3, cameras).write(tmp_path / "bag", labels="3d")
    said = check(mufora, bag, f"cameras {topic}", fog=[5000, 10], code=1)
    assert {line[:4] for line in said.splitlines() if "fog 5000 m" in line} == {"pass"}
    assert {line[:4] for line in said.splitlines() if "fog 10 m" in line and "found" in line} == {
        "FAIL"
    }
    assert "These cameras were not scored: front" in said
    assert "it has labels, but the stack does not read it" in said
    assert "Radar and IMU pass without weather: /imu" in Path("run/report.html").read_text()


def test_a_stack_that_reads_a_withheld_topic_stops_the_run(mufora, tmp_path):
    extra = [("/camera/front/depth", bagfile.depth_image)]
    bag = Drive(0.3).write(tmp_path / "bag", labels="3d", extra=extra)
    stack = f"cameras {CAMERAS} --also /camera/front/depth sensor_msgs/msg/Image"
    (line,) = check(mufora, bag, stack, fog=100, code=2).splitlines()
    assert "subscribes to /camera/front/depth" in line


@pytest.fixture(scope="module")
def lidar_bag(tmp_path_factory):
    made = Drive(cameras=[], lidars=[Lidar(yaw=180, rings=64, columns=1024)], speed_ms=13)
    return made.write(tmp_path_factory.mktemp("lidar") / "bag", labels="3d")


@pytest.mark.parametrize("frame", ["map", "sensor"])
def test_a_lidar_stack_is_scored_all_round_without_a_camera(mufora, lidar_bag, frame):
    assert "PASSED" in check(
        mufora, lidar_bag, f"lidar /lidar/top/points --wait-tf --frame {frame}"
    )
    labels = table("run", "labels").query("label == 'car'")
    assert set(labels.object) == {"lead", "parked", "left", "right", "follower"}
    assert (len(labels), set(labels.sensor), labels.matched.all()) == (30, {"vehicle"}, True)
    both = table("run", "detections").merge(labels, on=["frame", "object"])
    assert np.hypot(both.x_m_x - both.x_m_y, both.y_m_x - both.y_m_y).max() < 0.5
    assert info("run")["results_in_3d"]


@pytest.mark.parametrize(("scope", "code"), [({}, 1), ({"corridor": 4}, 0)])
def test_a_phantom_where_no_camera_looks_is_a_false_alarm(mufora, drive_bag, scope, code):
    said = check(mufora, drive_bag, "lidar /lidar/top/points --phantom -3 -12", code, **scope)
    assert ("1.00 false per frame" in said) == bool(code)


def test_a_source_with_poses_publishes_tf_and_odometry(mufora, ros, tmp_path):
    made = Drive()
    poses, odometry = ros.collect(TFMessage, "/tf"), ros.collect(Odometry, "/odom")
    clouds = ros.collect(PointCloud2, "/qb2_0/point_cloud")
    ros.follow(mufora.start("replay", made.write_nuscenes(tmp_path / "set"), "--model=none"))
    edges = {stamp_ns(edge): edge for message in poses for edge in message.transforms}
    assert [stamp_ns(cloud) for cloud in clouds] == made.stamps("top")
    for cloud in clouds:
        place = edges[stamp_ns(cloud)].transform.translation
        expected = made.map_from_base(stamp_ns(cloud))[:2, 3]
        assert (place.x, place.y) == pytest.approx(expected, abs=1e-3)
    assert [m.twist.twist.linear.x for m in odometry] == pytest.approx([13] * len(edges), abs=0.01)


def test_a_lidar_stack_is_judged_on_every_scan_whatever_the_other_sensors_do(mufora, tmp_path):
    lidars = [Lidar("a", rate_hz=2, offset_s=0), Lidar(rings=64, columns=1024)]
    bag = Drive(cameras=[Camera(rate_hz=2)], lidars=lidars).write(tmp_path / "bag", labels="3d")
    assert "PASSED" in check(mufora, bag, "lidar /lidar/top/points", record="recorded")
    assert table("run").stamp_ns.tolist() == Drive().stamps("top")
    assert "/truth" in mufora("info", "recorded", "--labels=/truth")


def test_a_scan_that_several_images_share_is_judged_once(mufora, tmp_path):
    made = Drive(0.4, [Camera(rate_hz=30)], [Lidar(rings=64, columns=1024)])
    stack = "lidar /lidar/top/points --also /camera/front/image_rect sensor_msgs/msg/Image"
    asked = [CARS | {"min_result_rate_hz": 10}]
    said = check(mufora, made.write(tmp_path / "bag", labels="3d"), stack, requirements=asked)
    assert table("run").stamp_ns.tolist() == made.stamps("top")
    assert "10 results/s" in said


def test_a_stack_that_reads_only_radar_is_not_tested_by_fog(mufora, tmp_path):
    bag = Drive(0.2).write(tmp_path / "bag", labels="3d", extra=[("/radar", bagfile.radar_cloud)])
    said = check(mufora, bag, "lidar /radar", fog=10, code=2)
    assert "no sensor that gets the added weather" in said
