import json
import shutil
from collections import Counter
from itertools import count

import numpy as np
import pytest
import yaml
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import Writer
from support import LEFT_TOPIC, eventually, left, source, squares, write_bag

from mufora.errors import InputError
from mufora.messages import cdr
from mufora.options import Options
from mufora.playback.playlist import Playlist
from mufora.playback.profile import load_profile


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_bag_gives_back_its_source(tmp_path, storage):
    original = source(sequence="fog_10m,rain_20mm_10m", frames=2)
    copy = source(write_bag(original, tmp_path / "bag", storage))
    for before, after in zip(original.sequences, copy.sequences, strict=True):
        a, b = before.frame(before.indices[1]), after.frame(1)
        assert (a.sequence, a.name, a.stamp_ns, a.conditions) == (
            b.sequence,
            b.name,
            b.stamp_ns,
            b.conditions,
        )
        assert all(np.array_equal(a.views[n].image, b.views[n].image) for n in ("left", "right"))
        assert all(np.array_equal(a.scans[n].cloud, b.scans[n].cloud) for n in ("lidar0", "lidar1"))
        assert np.array_equal(a.views["left"].depth_m, b.views["left"].depth_m)
        np.testing.assert_allclose(a.labels["left"].xyxy, b.labels["left"].xyxy)
    with AnyReader([tmp_path / "bag"]) as reader:
        assert (
            sum(1 for c, _, raw in reader.messages() if reader.deserialize(raw, c.msgtype))
            == reader.message_count
        )
    assert (
        yaml.safe_load((tmp_path / "bag/metadata.yaml").read_text())["rosbag2_bagfile_information"][
            "version"
        ]
        == 8
    )


def test_an_independent_reader_decodes_it(square_bag):
    with next(square_bag.glob("*.mcap")).open("rb") as file:
        decoded = list(
            make_reader(file, decoder_factories=[DecoderFactory()]).iter_decoded_messages()
        )
    counts = Counter(channel.topic for _, channel, _, _ in decoded)
    assert [
        counts[t] for t in (LEFT_TOPIC, "/mufora/conditions", "/weather/visibility", "/tf_static")
    ] == [12, 12, 6, 1]
    assert [
        message.data[0] for _, channel, _, message in decoded if channel.topic == LEFT_TOPIC
    ] == [*range(6)] * 2


@pytest.mark.parametrize("sync", ["exact", "recorded"])
def test_stamps(standin, sync):
    playlist = Playlist(source(standin), Options.load(sync=sync), [load_profile()])
    steps = list(playlist.steps(playlist.timeline.slots()))
    clouds = [
        m.stamp_ns - step.info.stamp_ns
        for step in steps
        for m in step.messages
        if m.topic == "/qb2_1/point_cloud"
    ]
    assert clouds == [0 if sync == "exact" else -74_000_003] * 28
    assert np.diff([step.info.stamp_ns for step in steps]).min() > 0
    assert sum(step.messages[0].topic == "/tf_static" for step in steps) == 6


def test_coco_output_is_a_source_again(mufora, data, tmp_path):
    mufora("convert", data / "kitti_object", "set", "--format=coco", "--frames=3", "--fog=40")
    frame, clear = (
        source("set/annotations.json").sequences[0].frame(0),
        source(data / "kitti_object").sequences[0].frame(0),
    )
    assert (tmp_path / "set/images/000000.png").exists()
    assert (frame.conditions.visibility_m, frame.conditions.synthetic) == (40, True)
    np.testing.assert_allclose(frame.labels["camera"].range_m, clear.labels["left"].range_m)
    assert frame.views["camera"].image.std() < 0.7 * left(clear).std()
    assert "exists already" in mufora.refuses("convert", "hall", "set")


def test_an_interrupted_bag_never_appears(mufora, tmp_path):
    converting = mufora.start("convert", "hall")
    eventually(lambda: list(tmp_path.glob("bags/.*/hall_0/*.mcap")))
    assert not (tmp_path / "bags/hall").exists()
    converting.terminate()
    mufora.finish(converting, 130)
    assert not list((tmp_path / "bags").iterdir())


@pytest.mark.parametrize(
    ("profile", "topic"),
    [("zed", "/zed/zed_node/left/color/rect/image/camera_info"), ("qb2", "/bf/points_raw")],
)
def test_profiles(mufora, tmp_path, profile, topic):
    write_bag(squares(2, ["dry"]), tmp_path / "bag", profile=profile)
    listed = {
        t["name"]: t["messages"] for t in json.loads(mufora("info", "bag", "--json"))["topics"]
    }
    assert listed[topic] == 2


def test_a_users_profile_changes_only_what_it_names(tmp_path):
    (tmp_path / "mine.yaml").write_text("Encoding: rgb8\nleft: {topic: cam}\n")
    profile = load_profile(str(tmp_path / "mine.yaml"))
    assert (profile.encoding, profile.left.topic, profile.right) == (
        "rgb8",
        "/cam",
        load_profile().right,
    )
    (tmp_path / "bad.yaml").write_text("lidar: {topic: /points}\n")
    with pytest.raises(InputError, match="merge_in"):
        load_profile(str(tmp_path / "bad.yaml"))


def test_sequences_stay_apart_where_frame_infos_are_lost(square_bag, tmp_path):
    with AnyReader([square_bag]) as reader, Writer(tmp_path / "bag", version=8) as writer:
        ends = {
            c.topic: writer.add_connection(c.topic, c.msgtype, typestore=cdr.store())
            for c in reader.connections
        }
        infos = count()
        for own, stamp_ns, raw in reader.messages():
            if own.topic != "/mufora/conditions" or next(infos) not in (2, 6):
                writer.write(ends[own.topic], stamp_ns, raw)
    opened = source(tmp_path / "bag")
    assert [(s.name, len(s.indices)) for s in opened.sequences] == [("dry", 5), ("fog", 5)]
    assert any("left out in 2 places" in problem for problem in opened.problems)


def test_a_bag_that_takes_anothers_place_is_read_anew(tmp_path):
    for frames in (2, 5):
        shutil.rmtree(tmp_path / "bag", ignore_errors=True)
        opened = source(write_bag(squares(frames, ["dry"]), tmp_path / "bag"))
        assert (len(opened.sequences[0].indices), opened.problems) == (frames, [])
