"""Nodes on their own, between a user's drivers and their stack."""

import signal
from pathlib import Path

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from observer import LATCHED, stamp_ns
from rclpy.qos import QoSProfile, qos_profile_sensor_data
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, Range
from std_msgs.msg import Float32, Header
from support import (
    HALL_MODEL,
    LEFT_TOPIC,
    ROOT,
    START_NS,
    assert_same_rows,
    hall_frame,
    left,
    source,
    table,
    write_bag,
)
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray

import mufora as library
from mufora.frames import Conditions, Detections, Frame
from mufora.messages import cdr
from mufora.messages.camera_info import write_camera_info
from mufora.messages.clouds import write_cloud
from mufora.messages.detections import write_detections
from mufora.messages.images import write_image
from mufora.messages.transforms import write_transforms
from mufora.ros import types
from mufora.view.gauge import Gauge
from mufora.view.scene import Scene

HASHES = {
    Odometry: "3cc97dc7fb7502f8714462c526d369e35b603cfc34d946e3f2eda2766dfec6e0",
    TFMessage: "e369d0f05a23ae52508854b66f6aa0437f3449d652e8cbf22d5abe85d020f087",
    Detection2DArray: "214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968",
    Detection3DArray: "793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018",
}


@pytest.mark.parametrize("kind", HASHES)
def test_type_hashes_are_the_official_ones(ros, kind):
    ros.node.create_publisher(kind, "/probe", 1)
    ros.until(lambda: ros.node.get_publishers_info_by_topic("/probe"))
    (endpoint,) = ros.node.get_publishers_info_by_topic("/probe")
    assert bytes(endpoint.topic_type_hash.value).hex() == HASHES[kind]
    assert cdr.store().hash_rihs01(endpoint.topic_type) == f"RIHS01_{HASHES[kind]}"


def test_an_installed_type_is_learned_from_its_class(monkeypatch):
    from rosbags.typesys import Stores, get_typestore

    expected, empty = cdr.store().hash_rihs01(cdr.DETECTIONS_3D), get_typestore(Stores.EMPTY)
    monkeypatch.setattr(cdr, "store", lambda: empty)
    types.learn(cdr.DETECTIONS_3D)
    assert empty.hash_rihs01(cdr.DETECTIONS_3D) == expected


def test_detector_and_metrics_on_a_live_camera_with_a_plain_float_sensor(mufora, ros, tiny):
    mufora.node("detector", model=tiny, image_topic="/camera", use_sim_time="true")
    metrics = mufora.node("metrics", out="run", fuse="false", use_sim_time="true")
    camera = ros.node.create_publisher(Image, "/camera", qos_profile_sensor_data)
    sensor, found = (
        ros.node.create_publisher(Float32, "/weather/visibility", 10),
        ros.collect(Detection2DArray, "/mufora/detections"),
    )
    ros.until(
        lambda: (
            camera.get_subscription_count()
            and sensor.get_subscription_count()
            and ros.node.count_subscribers("/mufora/detections") == 2
        )
    )
    ros.spin(1)
    picture = left(hall_frame("dry_light_10m"))
    pictures = [(picture, "bgr8"), (picture, "rgb8"), (picture, "bgra8"), (picture * 0, "mono8")]
    for number, (pixels, encoding) in enumerate(pictures):
        sensor.publish(Float32(data=40.0))
        camera.publish(write_image(cdr.header(START_NS + number * 10**8, "lens"), pixels, encoding))
        ros.until(lambda count=number: len(found) > count)
    ros.spin(0.5)
    metrics.send_signal(signal.SIGINT)
    mufora.finish(metrics)
    boxes = [[detection.bbox for detection in message.detections] for message in found]
    assert boxes[0] == boxes[1] == boxes[2] != boxes[3]
    assert (found[0].header.frame_id, stamp_ns(found[0])) == ("lens", START_NS)
    assert (
        table("run")[["model", "weather", "visibility_m"]].to_numpy().tolist()
        == [["tiny", "fog", 40]] * 4
    )


def play(ros, bag, readers):
    """As another player does, which waits for nobody."""
    with AnyReader([bag]) as reader:
        rows = [(own.topic, own.msgtype, raw) for own, _, raw in reader.messages()]
    kinds = {topic: types.installed(kind) for topic, kind, _ in rows}
    qos = QoSProfile(depth=100, durability=LATCHED.durability)
    out = {topic: ros.node.create_publisher(kind, topic, qos) for topic, kind in kinds.items()}
    ros.until(lambda: out["/mufora/conditions"].get_subscription_count() == readers)
    ros.spin(2)
    for topic, _, raw in rows:
        out[topic].publish(bytes(raw))
        ros.spin(0.25 if topic == "/mufora/conditions" else 0.005)
    return sum(topic == "/mufora/conditions" for topic, _, _ in rows)


@pytest.mark.parametrize("rig", ["hall", "three cameras"])
def test_behind_another_player_the_nodes_give_the_rows_of_a_replay(mufora, ros, drive_bag, rig):
    model, options = HALL_MODEL, {"sequence": "fog_10m,rain_20mm_10m,dry_light_20m", "frames": 3}
    if rig != "hall":
        model, options = (
            f"{ROOT}/test/vehicle.py:find_things",
            {"path": drive_bag, "labels": "/truth"},
        )
    bag = write_bag(source(**options), Path("bag"))
    direct = library.benchmark(bag, model).folder
    mufora.node("detector", model=model)
    mufora.node("fusion")
    frames = play(ros, bag, readers=2)
    done = ros.collect(Header, "/mufora/frame_done")
    metrics = mufora.node("metrics", out="run")  # So late that it gets all frames at once.
    ros.until(lambda: len(done) == frames)
    metrics.send_signal(signal.SIGINT)
    mufora.finish(metrics)
    assert_same_rows(direct, "run")
    assert table("run").latency_ms.isna().all()


def test_frames_that_nobody_answers_are_misses_behind_another_player(mufora, ros, dry_bag):
    ros.node.create_publisher(Detection2DArray, "/results", 1)
    metrics = mufora.node("metrics", model="none", wait_for="/results", fuse="false", out="run")
    done = ros.collect(Header, "/mufora/frame_done")
    frames = play(ros, dry_bag, readers=1)
    ros.until(lambda: len(done) == frames)
    metrics.send_signal(signal.SIGINT)
    mufora.finish(metrics)
    assert table("run").status.tolist() == ["unanswered"] * 6


def test_the_gauge_shows_a_live_sensors_visibility(mufora, ros):
    mufora.node("fusion")
    gauges = ros.collect(Image, "/mufora/gauge")
    results = ros.node.create_publisher(Detection2DArray, "/mufora/detections", 10)
    sensor = ros.node.create_publisher(Float32, "/weather/visibility", 10)
    ros.until(lambda: results.get_subscription_count() and sensor.get_subscription_count())
    sensor.publish(Float32(data=60.0))
    ros.spin(1)
    results.publish(write_detections(cdr.header(START_NS, "lens"), Detections.of()))
    ros.until(lambda: gauges)
    expected = Gauge()
    expected.add(Scene(Frame("live", "0", 0, Conditions().measured(60, 60, None))))
    assert bytes(gauges[0].data) == expected.draw().tobytes()


def drivers(ros, frame, early=False):
    """Return a function that publishes the frame under /mufora/raw."""
    view, scan = frame.views["left"], frame.scans["lidar1"]
    edge = "lidar", "lens", np.linalg.inv(view.base_from_camera) @ scan.base_from_cloud
    ros.node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(write_transforms(0, [edge]))
    topics = {
        "/zed/zed_node/left/camera_info": CameraInfo,
        "/qb2_1/point_cloud": PointCloud2,
        LEFT_TOPIC: Image,
    }
    out = [
        ros.node.create_publisher(kind, f"/mufora/raw{topic}", 10) for topic, kind in topics.items()
    ]
    ros.until(lambda: all(publisher.get_subscription_count() for publisher in out))
    ros.spin(1)

    if early:  # An image that no cloud has come for yet.
        out[0].publish(write_camera_info(cdr.header(START_NS - 10**9, "lens"), view.lens))
        ros.spin(0.2)
        out[2].publish(write_image(cdr.header(START_NS - 10**9, "lens"), view.image))
        ros.spin(0.3)

    def publish(number, *heard):
        lens, lidar = (cdr.header(START_NS + number * 10**8, name) for name in ("lens", "lidar"))
        out[0].publish(write_camera_info(lens, view.lens))
        out[1].publish(write_cloud(lidar, scan.cloud))
        ros.spin(0.3)
        out[2].publish(write_image(lens, view.image, "bgra8"))
        ros.until(lambda: all(len(messages) > number for messages in heard))

    return publish


def contrast(image):
    return np.frombuffer(image.data, np.uint8).reshape(360, 640, 4)[:120, :, 1].std()


def test_weather_node_follows_its_parameters(mufora, ros):
    mufora.node("weather", fog=80)
    images, clouds = ros.collect(Image, LEFT_TOPIC), ros.collect(PointCloud2, "/qb2_1/point_cloud")
    visibility, publish = (
        ros.collect(Range, "/weather/visibility"),
        drivers(ros, hall_frame("dry_light_10m"), early=True),
    )
    publish(0, images, clouds)
    assert not ros.set("mufora_weather", "fog", 1.0).successful
    assert ros.set("mufora_weather", "fog", 25.0).successful
    publish(1, images, clouds)
    assert contrast(images[1]) < 0.5 * contrast(images[0])
    assert clouds[1].width < clouds[0].width < 36_200
    assert (images[1].encoding, visibility[0].range, visibility[-1].range) == ("bgra8", 80, 25)


def test_restore_node_dehazes_and_filters(mufora, ros):
    mufora.node("restore", dehaze="dcp", lidar_filter="true")
    images, clouds = ros.collect(Image, LEFT_TOPIC), ros.collect(PointCloud2, "/qb2_1/point_cloud")
    frame = hall_frame("fog_10m", 14)
    drivers(ros, frame)(0, images, clouds)
    assert contrast(images[0]) > 1.5 * left(frame)[:120, :, 1].std()
    assert clouds[0].width < len(frame.scans["lidar1"].cloud) - 100
    assert clouds[0].header.frame_id == "lidar"
