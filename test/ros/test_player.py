import os
import pty
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from observer import LATCHED, stamp_ns
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import serialize_message
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, Range
from std_msgs.msg import Header, String
from std_srvs.srv import Trigger
from support import LEFT_TOPIC, PERIOD_NS, ROOT, START_NS, squares, table, write_bag
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from mufora.frames.arrays import make_cloud
from mufora.frames.transforms import Transforms
from mufora.messages.transforms import add_message
from mufora.sources.stream import Stream


def answering(ros, topic=LEFT_TOPIC, qos=10):
    done, heard = ros.node.create_publisher(Header, "/done", 10), []
    ros.node.create_subscription(
        Image, topic, lambda m: (heard.append(m), done.publish(m.header)), qos
    )
    return heard


def numbers(images):
    return [image.data[0] for image in images]


def test_a_late_best_effort_subscriber_gets_frame_0_and_loses_nothing(mufora, ros, square_bag):
    replay = mufora.start("replay", square_bag, "--model=none", "--wait-for=/done", "--out=run")
    ros.spin(3)
    images = answering(ros, qos=qos_profile_sensor_data)
    ros.follow(replay)
    mufora.finish(replay)
    assert numbers(images) == [*range(6)] * 2


def test_without_a_subscriber_the_time_out_names_the_topic(mufora, square_bag):
    assert LEFT_TOPIC in mufora("replay", square_bag, "--model=none", "--connect-timeout=2", code=1)


def test_a_qos_mismatch_is_named(mufora, ros, square_bag):
    ros.collect(Image, LEFT_TOPIC, LATCHED)
    assert "QoS mismatch" in mufora("replay", square_bag, "--model=none", code=1)


def test_looping_never_runs_backwards_or_leaves_stale_weather(mufora, ros, square_bag):
    images, clocks = answering(ros), ros.collect(Clock, "/clock", 5000)
    weather = ros.collect(Range, "/weather/visibility")
    replay = mufora.start(
        "replay",
        square_bag,
        "--model=none",
        "--wait-for=/done",
        "--loop",
        "--sync=exact",
        "--out=run",
    )
    ros.until(lambda: len(images) >= 40)
    replay.terminate()
    ros.follow(replay)
    assert set(np.diff([stamp_ns(image) for image in images])) == {PERIOD_NS}
    assert min(np.diff([c.clock.sec * 10**9 + c.clock.nanosec for c in clocks])) >= 0
    assert {(stamp_ns(reading) - START_NS) // PERIOD_NS // 6 % 2 for reading in weather} == {1}
    assert len(table("run")) == 12


def test_an_offset_keeps_transforms_and_weather_and_remaps(mufora, ros, square_bag):
    images, weather = answering(ros, "/camera"), ros.collect(Range, "/weather/visibility")
    options = (
        "--start-offset=0.8",
        "--playback-duration=0.3",
        "--remap",
        f"{LEFT_TOPIC}:=/camera",
        "--loop",
    )
    mufora.start("replay", square_bag, "--model=none", "--wait-for=/done", "--rate=1", *options)
    ros.until(lambda: len(images) >= 4 and weather)
    transforms = ros.collect(TFMessage, "/tf_static", LATCHED)
    ros.until(lambda: transforms)
    assert numbers(images[:4]) == [2, 3, 4, 2]
    assert (stamp_ns(weather[0]), weather[0].range) == (stamp_ns(images[0]), 60)
    assert "qb2_0" in {edge.child_frame_id for edge in transforms[0].transforms}


def test_services_and_parameters_steer(mufora, ros, square_bag):
    images = answering(ros)
    replay = mufora.start(
        "replay", square_bag, "--model=none", "--wait-for=/done", "--start-paused", "--out=run"
    )

    def step():
        count = len(images)
        assert ros.call(Trigger, "/mufora_replay/play_next").success
        ros.until(lambda: len(images) > count)

    step()
    step()
    assert ros.set("mufora_replay", "seek", 0.4).successful
    step()
    assert ros.set("mufora_replay", "seek", 0.0).successful
    step()
    ros.call(Trigger, "/mufora_replay/next_sequence")
    assert not ros.set("mufora_replay", "rate", -1.0).successful
    assert ros.set("mufora_replay", "rate", 5.0).successful
    ros.call(Trigger, "/mufora_replay/resume")
    ros.follow(replay)
    mufora.finish(replay)
    assert numbers(images) == [0, 1, 4, 0, *range(6)]
    assert min(np.diff([stamp_ns(image) for image in images])) > 0
    assert len(table("run")) == 9


def test_keys_steer(mufora, ros, square_bag):
    keyboard, terminal = pty.openpty()
    images = answering(ros)
    words = "replay", square_bag, "--model=none", "--wait-for=/done", "--start-paused"
    replay = mufora.start(
        *words,
        stdin=terminal,
        start_new_session=True,
        preexec_fn=lambda: open(os.ttyname(0)).close(),
    )
    assert any("Space pauses" in line for line in replay.stderr)
    os.write(keyboard, b"\x1b[C")
    ros.until(lambda: images)
    ros.spin(0.5)
    assert len(images) == 1
    os.write(keyboard, b" ")
    ros.follow(replay)
    assert len(images) == 12


def test_autoware_profile(mufora, ros, square_bag):
    images = answering(ros, "/sensing/camera/camera0/image_rect_color")
    clouds = ros.collect(PointCloud2, "/sensing/lidar/concatenated/pointcloud")
    infos, transforms = (
        ros.collect(CameraInfo, "/sensing/camera/camera0/camera_info"),
        ros.collect(TFMessage, "/tf_static", LATCHED),
    )
    ros.follow(
        mufora.start("replay", square_bag, "--model=none", "--wait-for=/done", "--profile=autoware")
    )
    assert len(images) == len(clouds) == len(infos) == 12
    assert (clouds[0].header.frame_id, clouds[0].point_step) == ("base_link", 16)
    assert [f.name for f in clouds[0].fields] == [
        "x",
        "y",
        "z",
        "intensity",
        "return_type",
        "channel",
    ]
    assert list(clouds[0].data[12::16])[-2:] == [255, 255]
    tree = Transforms()
    add_message(tree, serialize_message(transforms[-1]), static=True)
    assert tree.lookup("map", images[0].header.frame_id)[2, 3] == pytest.approx(1.62)


def test_a_bag_without_cameras_is_passed_on(mufora, ros, data):
    heard = ros.collect(String, "/topic")
    replay = mufora.start("replay", data / "bags/ros2_mcap/talker", "--model=none", "--rate=10")
    ros.follow(replay)
    mufora.finish(replay)
    assert [message.data for message in heard] == [f"Hello, world! {n}" for n in range(10)]


def test_everything_in_the_rviz_layout_is_published(mufora, ros):
    layout = yaml.safe_load((ROOT / "config/mufora.rviz").read_text())["Visualization Manager"]
    kinds = {"Image": Image, "PointCloud2": PointCloud2, "MarkerArray": MarkerArray}
    heard = {
        display["Topic"]["Value"]: ros.collect(
            kinds[display["Class"].split("/")[1]], display["Topic"]["Value"]
        )
        for display in layout["Displays"]
        if "Topic" in display
    }
    transforms, solids = (
        ros.collect(TFMessage, "/tf_static", LATCHED),
        ros.collect(Detection3DArray, "/mufora/detections_3d"),
    )
    ros.follow(mufora.start("replay", "--sequence=fog_10m", "--playback-duration=0.1", "--out=run"))
    tree = Transforms()
    add_message(tree, serialize_message(transforms[0]), static=True)
    for topic, messages in heard.items():
        header = getattr(messages[0], "markers", messages)[-1].header
        assert tree.lookup(layout["Global Options"]["Fixed Frame"], header.frame_id) is not None, (
            topic
        )
    markers = heard["/mufora/markers"][0].markers
    assert markers[0].action == markers[0].DELETEALL
    assert np.hypot(markers[1].points[5].x, markers[1].points[5].y) == pytest.approx(100)
    assert any(re.fullmatch(r"person\n10m", marker.text) for marker in markers)
    person = next(d for d in solids[0].detections if d.results[0].hypothesis.class_id == "person")
    assert person.bbox.size.z == pytest.approx(1.8, abs=0.1)


def test_cyclone_dds_reads_our_images(mufora, square_bag):
    pytest.importorskip("cyclonedds")
    reader = mufora.spawn(Path(__file__).with_name("cyclone_reader.py"), 12)
    mufora("replay", square_bag, "--model=none", "--wait-for=/done", "--out=run")
    assert mufora.finish(reader).split() == [f"{n}:{360 * 640 * 3}" for n in [*range(6)] * 2]


def test_large_clouds_all_arrive(mufora, ros, tmp_path):
    made, cloud = squares(5, ["dry"]), make_cloud(np.ones((3, 1_500_000)))
    (sequence,) = made.sequences
    clouds = {"lidar0": Stream(sequence.stamps_ns, lambda index: cloud)}
    bag = write_bag(replace(made, sequences=[replace(sequence, clouds=clouds)]), tmp_path / "bag")
    done, widths = ros.node.create_publisher(Header, "/done", 10), []

    def heard(message):
        widths.append(message.width)
        done.publish(message.header)

    ros.node.create_subscription(PointCloud2, "/qb2_0/point_cloud", heard, qos_profile_sensor_data)
    ros.follow(mufora.start("replay", bag, "--model=none", "--wait-for=/done", "--out=run"))
    assert widths == [1_500_000] * 5
    assert set(table("run").status) == {"ok"}
