"""Added weather reaches every image and cloud topic in its own form, or the topic is withheld."""

from dataclasses import replace

import bagfile
import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from support import source
from vehicle import Camera, Drive, Lidar, Thing, find_things, raw_and_rect

from mufora.depth.estimator import DepthEstimator, with_depth_faults
from mufora.messages import cdr
from mufora.messages.clouds import load_cloud
from mufora.messages.images import read_image
from mufora.options import Options
from mufora.playback.convert import to_bag


def messages(bag):
    by_topic = {}
    with AnyReader([bag]) as reader:
        for connection, _, raw in reader.messages():
            message = reader.deserialize(raw, connection.msgtype)
            by_topic.setdefault(connection.topic, []).append((message, bytes(raw)))
    return by_topic


def fogged(bag, out, fog=15):
    notes = to_bag(source(bag), Options.load(fog=fog), out, "mcap")
    return messages(bag), messages(out), notes


def form(message):
    names = ("encoding", "format", "step", "point_step", "is_bigendian")
    fields = [(f.name, f.offset, f.datatype) for f in getattr(message, "fields", ())]
    stamp = message.header.stamp
    return [getattr(message, n, None) for n in names], fields, stamp.sec, stamp.nanosec


def assert_foggy_images(before, after):
    assert [form(m) for m, _ in before] == [form(m) for m, _ in after]
    for (clear, _), (foggy, _) in zip(before, after, strict=True):
        clear, foggy = read_image(clear), read_image(foggy)
        assert clear.shape == foggy.shape
        band = slice(len(clear) * 2 // 5, len(clear) * 11 // 20)
        assert foggy[band].std() < 0.6 * clear[band].std()


@pytest.mark.parametrize(
    "encoding", ["bgr8", "rgb8", "mono8", "bgra8", "bayer_rggb8", "yuv422", "mono16", "jpeg", "png"]
)
def test_each_encoding_stays(tmp_path, encoding):
    camera = Camera(encoding=encoding)
    before, after, _ = fogged(Drive(0.2, [camera]).write(tmp_path / "in"), tmp_path / "out")
    assert_foggy_images(before[camera.topic], after[camera.topic])
    if camera.compressed:
        assert bytes(after[camera.topic][0][0].data[:3]) == bytes(
            before[camera.topic][0][0].data[:3]
        )


def test_every_message_of_every_sensor_changes(tmp_path):
    cameras = [*raw_and_rect(Camera(model="plumb_bob")), *Drive().cameras[1:]]
    cameras.append(Camera("fast", yaw=-40, rate_hz=25, offset_s=0.011))
    lidars = [
        Lidar(),
        Lidar("rear", (-1, 0, 1), yaw=180, rate_hz=20, offset_s=0.01, expressed_in="odom"),
        Lidar("nose", (2, 0, 1), livox=True),
    ]
    made = Drive(0.3, cameras, lidars)
    before, after, notes = fogged(made.write(tmp_path / "in"), tmp_path / "out")
    for camera in cameras:
        assert_foggy_images(before[camera.topic], after[camera.topic])
        assert len(after[camera.info_topic]) == len(before[camera.info_topic])
    for lidar in lidars:
        assert [form(m) for m, _ in before[lidar.topic]] == [form(m) for m, _ in after[lidar.topic]]
        for stamp_ns, (message, raw) in zip(made.stamps(lidar), after[lidar.topic], strict=True):
            cloud = load_cloud(raw, message.__msgtype__)
            placed = made.map_from(lidar.expressed_in.replace("own", lidar.name), stamp_ns)
            origin = (np.linalg.inv(placed) @ made.map_from(lidar, stamp_ns))[:3, 3]
            range_m = np.linalg.norm(np.array([cloud[axis] for axis in "xyz"]).T - origin, axis=1)
            assert 5 < range_m.max() < 15
    assert notes == ["Radar and IMU pass without weather: /imu"]


def test_what_cannot_change_is_withheld_and_radar_passes(tmp_path):
    extra = {
        "/camera/front/depth": bagfile.depth_image,
        "/velodyne_packets": bagfile.velodyne_packets,
        "/scan": bagfile.laser_scan,
        "/front/points": bagfile.radar_cloud,
    }
    bag = Drive(0.2).write(tmp_path / "in", extra=list(extra.items()), labels="3d")
    before, after, notes = fogged(bag, tmp_path / "out")
    withheld = {note.split()[0] for note in notes if "was withheld" in note}
    assert withheld == {"/camera/front/depth", "/velodyne_packets", "/scan"}
    assert before.keys() - after.keys() == {*withheld, "/truth"}
    assert any("/truth" in note for note in notes)
    assert "Radar and IMU pass without weather: /front/points, /imu" in notes
    assert [raw for _, raw in after["/front/points"]] == [raw for _, raw in before["/front/points"]]
    to_bag(source(bag), Options.load(), tmp_path / "clear", "mcap")
    assert withheld < messages(tmp_path / "clear").keys()


def test_a_camera_without_any_depth_is_withheld(tmp_path):
    made = Drive(0.2, [Camera(), Camera("loose", yaw=90, info_topic="")])
    opened = source(made.write(tmp_path / "in"), cameras="front")
    notes = to_bag(opened, Options.load(fog=15), tmp_path / "out", "mcap")
    assert notes[0].startswith("/camera/loose/image_rect was withheld")
    assert "/camera/loose/image_rect" not in messages(tmp_path / "out")


def test_a_real_drive_gets_fog_on_six_cameras_and_the_cloud(data, tmp_path):
    before, after, _ = fogged(data / "surround_drive/drive", tmp_path / "out", 30)
    cameras = [topic for topic in before if topic.endswith("/compressed")]
    assert len(cameras) == 6
    for topic in cameras:
        for (clear, _), (foggy, _) in zip(before[topic], after[topic], strict=True):
            assert foggy.data[:2].tolist() == [0xFF, 0xD8]
            assert read_image(foggy).std() < 0.9 * read_image(clear).std()
    for clouds, least_m, most_m in ((before, 100, 300), (after, 10, 45)):
        for _, raw in clouds["/lidar/top/points"]:
            assert least_m < np.abs(load_cloud(raw, cdr.CLOUD)["x"]).max() < most_m


def test_fog_hides_far_things_from_each_camera_alike(drive_bag, tmp_path):
    _, after, _ = fogged(drive_bag, tmp_path / "out", 150)
    made, seen, lost = Drive(), [], []
    for camera in made.cameras:
        for stamp_ns, (message, _) in zip(made.stamps(camera), after[camera.topic], strict=True):
            ranges_m = sorted(range_m for *_, range_m in made.seen(camera, stamp_ns))
            count = len(find_things(read_image(message))[0])
            seen, lost = seen + ranges_m[:count], lost + ranges_m[count:]
    assert np.median(seen) + 5 < np.median(lost)


def with_depth(tmp_path, reach_m, ahead_m):
    things = [Thing("a", "car", (ahead_m, -6)), Thing("b", "person", (ahead_m, 3))]
    made = Drive(0.1, [Camera()], [Lidar(range_m=reach_m, rings=64)], things)
    (sequence,) = source(made.write(tmp_path / "bag", labels="3d"), labels="/truth").sequences
    return DepthEstimator()(sequence.frame(0))


@pytest.mark.parametrize(("reach_m", "ahead_m"), [(120, 50), (30, 40), (30, 50), (40, 80)])
def test_an_object_beyond_the_lidar_gets_the_depth_at_which_it_stands(tmp_path, reach_m, ahead_m):
    frame = with_depth(tmp_path, reach_m, ahead_m)
    labels = frame.labels["front"]
    u, v = ((labels.xyxy[:, :2] + labels.xyxy[:, 2:]) / 2).astype(int).T
    ratio = frame.views["front"].depth_m[v, u] / labels.nearest_xyz[:, 2]
    assert 0.95 < ratio.min() <= ratio.max() < 1.3
    assert not with_depth_faults(frame).problems


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_depth_that_a_label_contradicts_is_named(tmp_path, factor):
    frame = with_depth(tmp_path, 120, 50)
    view = replace(frame.views["front"], depth_m=frame.views["front"].depth_m * factor)
    (problem,) = with_depth_faults(replace(frame, views={"front": view})).problems
    assert "camera front: some labelled objects get the added weather of a wrong" in problem
