import shutil
import sqlite3
import tracemalloc
from contextlib import suppress

import cv2
import numpy as np
import pytest
import zstandard
from support import START_NS, source

from mufora.errors import InputError
from mufora.frames import mufora_rig
from mufora.frames.arrays import make_cloud
from mufora.frames.poses import shifted
from mufora.messages import cdr
from mufora.messages.camera_info import write_camera_info
from mufora.messages.clouds import write_cloud
from mufora.messages.transforms import write_transforms
from mufora.options import Options
from mufora.playback.bag_writer import write_bag
from mufora.playback.playlist import Playlist, TopicType
from mufora.playback.profile import load_profile
from mufora.sources.bags.chunks import ChunkedFile
from mufora.sources.opening import open_source

COUNTS = {
    "ros2_mcap/talker": 20,
    "ros2_mcap/wbag": 6074,
    "ros2_mcap/bag_with_topics_and_service_events": 10,
    "ros2_sqlite3/cdr_test": 7,
    "ros2_sqlite3/images": 3,
    "ros2_zstd/file_compression": 775,
    "ros2_zstd/message_compression": 1127,
    "ros2_zstd/mcap_zstd": 6,
    "sensor_mcap/test.mcap": 273,
    "ros1/example-lz4.bag": 8647,
    "ros1/records.bag": 4,
}


def listed(path):
    opened = open_source(Options.load(source=path).source, only_to_list=True)
    return sum(topic.messages for topic in opened.topics), opened.problems


@pytest.mark.parametrize("name", COUNTS)
def test_every_message_is_found_with_and_without_metadata(data, tmp_path, name):
    path = data / "bags" / name
    assert listed(path)[0] == COUNTS[name]
    if path.is_dir():
        shutil.copytree(path, tmp_path / "bare", ignore=shutil.ignore_patterns("metadata.yaml"))
        assert listed(tmp_path / "bare")[0] == COUNTS[name]


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("sensor_mcap/test.mcap", 173),
        ("ros2_zstd/message_compression/message_compression_0.db3", 264),
        ("ros1/records.bag", 2),
    ],
)
def test_a_cut_recording_plays_with_one_warning(data, tmp_path, name, least):
    content, cut = (data / "bags" / name).read_bytes(), tmp_path / name.rpartition("/")[2]
    cut.write_bytes(content[: len(content) * 7 // 10])
    count, problems = listed(cut)
    assert count >= least
    assert sum("cut short" in problem for problem in problems) == 1
    cut.write_bytes(content[:40])
    with pytest.raises(InputError, match="no readable message"):
        listed(cut)


def test_a_missing_part_is_noticed(data, tmp_path):
    shutil.copytree(
        data / "bags/ros2_mcap/wbag", tmp_path / "bag", ignore=shutil.ignore_patterns("*_2.mcap")
    )
    assert "lists 6074 messages" in listed(tmp_path / "bag")[1][0]


def test_messages_in_a_killed_recordings_journal_count(data, tmp_path):
    live = shutil.copyfile(
        data / "bags/ros2_sqlite3/cdr_test/cdr_test_0.db3", tmp_path / "live.db3"
    )
    database = sqlite3.connect(live, isolation_level=None)
    database.execute("PRAGMA journal_mode = WAL")
    database.execute(
        "INSERT INTO messages (topic_id, timestamp, data) SELECT topic_id, timestamp + 1, "
        "data FROM messages"
    )
    assert listed(live)[0] == 14
    database.close()


@pytest.mark.parametrize(
    "name",
    ["ros2_mcap/talker/talker.mcap", "ros2_sqlite3/images/images.bag_0.db3", "ros1/records.bag"],
)
def test_damage_never_crashes(data, tmp_path, name):
    content, rng, survived = (data / "bags" / name).read_bytes(), np.random.default_rng(0), 0
    for turn in range(150):
        damaged, file = (
            np.frombuffer(content, np.uint8).copy(),
            tmp_path / f"{turn}.{name.rpartition('.')[2]}",
        )
        damaged[rng.integers(min(len(content), 17_000), size=4)] = rng.integers(256, size=4)
        file.write_bytes(damaged)
        with suppress(InputError):
            survived += len([s.frame(0) for s in source(file).sequences])
    assert survived


def test_left_topic_scores_one_camera(data):
    bag = data / "bags/sensor_mcap/test.mcap"
    frame = source(bag, left_topic="/img_node/intensity_image").sequences[0].frame(1)
    assert list(frame.scored) == list(frame.views) == ["intensity"]
    assert frame.scans["lidar0"].cloud.size > 1000


@pytest.fixture
def foreign(tmp_path):
    """A bag as another team records it, whose LiDAR has a clock of its own."""
    jpeg = cv2.imencode(".jpg", np.full((360, 640, 3), 90, np.uint8))[1].ravel()
    edges = [
        ("eye", "base_link", mufora_rig.BASE_FROM_CAMERA),
        ("roof", "base_link", shifted(1, 0, 2)),
    ]
    with write_bag(tmp_path / "drive") as bag:
        bag.write(
            "/tf_static", TopicType(cdr.TRANSFORMS, True), START_NS, write_transforms(0, edges)
        )
        for number in range(4):
            now_ns = START_NS + number * 10**8
            eye, roof = cdr.header(now_ns, "eye"), cdr.header(now_ns - 37 * 10**9, "roof")
            for topic, kind, raw in [
                ("/front/camera_info", cdr.CAMERA_INFO, write_camera_info(eye, mufora_rig.LENS)),
                (
                    "/front/image/compressed",
                    cdr.COMPRESSED_IMAGE,
                    cdr.dump(cdr.new(cdr.COMPRESSED_IMAGE, eye, "jpeg", jpeg)),
                ),
                ("/points", cdr.CLOUD, write_cloud(roof, make_cloud(np.ones((3, 9))))),
                (
                    "/station/visibility",
                    cdr.FLOATS[1],
                    cdr.dump(cdr.new(cdr.FLOATS[1], 40.0 + number)),
                ),
                ("/terrain", cdr.FLOATS[1], cdr.dump(cdr.new(cdr.FLOATS[1], 3.0))),
                ("/clock", cdr.CLOCK, cdr.dump(cdr.new(cdr.CLOCK, eye.stamp))),
                ("/objects", cdr.DETECTIONS_2D, cdr.dump(cdr.new(cdr.DETECTIONS_2D, eye, []))),
                ("/odd", "odd_msgs/msg/Odd", b"\0\1\0\0\7\0\0\0"),
            ]:
                bag.write(topic, TopicType(kind), now_ns, raw)
    return tmp_path / "drive"


def test_sensors_are_found_by_type(foreign):
    opened = source(foreign)
    frame = opened.sequences[0].frame(2)
    assert {*frame.views, *frame.scans} == {"front", "lidar0"}
    assert (
        frame.conditions.weather,
        frame.conditions.visibility_m,
        frame.conditions.rain_rate_mmh,
    ) == ("fog", 42, None)
    in_base = frame.scans["lidar0"].base_from_cloud
    np.testing.assert_allclose(in_base[:3, 3], (1, 0, 2), atol=1e-9)
    assert ["/points are -37.000 s off" in problem for problem in opened.problems] == [True]


def test_topics_pass_once_each_but_never_the_clock_or_results(foreign):
    playlist = Playlist(source(foreign), Options.load(), [load_profile()])
    sent = [
        m.topic
        for step in playlist.steps(playlist.timeline.slots())
        for m in step.messages
        if m.write()
    ]
    assert {
        sent.count(t)
        for t in ("/front/image/compressed", "/front/camera_info", "/points", "/terrain", "/odd")
    } == {4}
    assert sent.count("/tf_static") == 1
    assert not {"/clock", "/objects"} & set(sent)


@pytest.mark.parametrize(
    ("topic", "weather"),
    [
        ("/station/mor_m", "fog"),
        ("/visibility/data", "fog"),
        ("/gauge/rain_rate", "rain"),
        ("/precipitation_mm_h", "rain"),
        ("/gnss/visible_satellites", None),
        ("/weather/visibility_km", None),
        ("/rain_sensor/wiper_level", None),
    ],
)
def test_only_a_plainly_named_topic_is_taken_for_weather(tmp_path, topic, weather):
    with write_bag(tmp_path / "bag") as bag:
        bag.write(topic, TopicType(cdr.FLOATS[1]), START_NS, cdr.dump(cdr.new(cdr.FLOATS[1], 14.0)))
    opened = source(tmp_path / "bag")
    assert opened.sequences[0].conditions_at(0).weather == weather
    assert ["is not used" in problem for problem in opened.problems] == [True] * (not weather)


def test_a_fleets_unpacked_chunks_take_the_memory_of_one_bag(tmp_path):
    (path := tmp_path / "chunk").write_bytes(zstandard.compress(bytes(2**20)))
    files = [ChunkedFile(path) for _ in range(40)]
    tracemalloc.start()
    for file in files:
        assert file.read((file.add_chunk(0, file.size, "zstd"), 5, 3)) == bytes(3)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 8 * 2**20
