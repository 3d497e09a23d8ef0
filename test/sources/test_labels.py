"""Ground truth from a topic, a file or a dataset's tables."""

import json

import numpy as np
import pandas as pd
import pytest
from support import score, source, write_bag
from vehicle import Drive, Thing, find_things

from mufora.errors import InputError
from mufora.frames.detections import iou

DRIVE = Drive()


def frames(path, **options):
    (sequence,) = source(path, **options).sequences
    return [sequence.frame(index) for index in sequence.indices]


def assert_true_boxes(read, ranged=True):
    """Each thing that a camera shows has a label around its pixels, at the image's own stamp."""
    checked = 0
    for frame in read:
        for camera, stamp_ns in frame.scored.items():
            labels = frame.labels[camera]
            for _, label, box, range_m in DRIVE.seen(camera, stamp_ns):
                best = iou(labels.xyxy, box).argmax()
                assert labels.label[best] == label
                assert labels.xyxy[best] == pytest.approx(box, abs=2)
                assert not ranged or labels.range_m[best] == pytest.approx(range_m, abs=0.05)
                checked += 1
    assert checked > 30


def assert_true_all_round(read):
    for frame in read:
        expected = np.array([xyz for _, _, xyz in DRIVE.around(frame.vehicle_ns)])
        np.testing.assert_allclose(frame.labels["vehicle"].nearest_xyz, expected, atol=0.05)


@pytest.mark.parametrize(
    ("kind", "frame_id"),
    [
        ("3d", "map"),
        ("3d", "base_link"),
        ("3d", "lidar"),
        ("autoware", "map"),
        ("autoware", "odom"),
    ],
)
def test_labels_in_3d_serve_each_camera_and_the_vehicle(tmp_path, kind, frame_id):
    read = frames(DRIVE.write(tmp_path / "bag", labels=kind, label_frame=frame_id), labels="/truth")
    assert_true_boxes(read)
    assert_true_all_round(read)


def test_labels_in_2d_go_to_the_camera_of_their_frame(tmp_path):
    topics = [f"/truth/{camera.name}" for camera in DRIVE.cameras]
    assert_true_boxes(frames(DRIVE.write(tmp_path / "bag", labels="2d"), labels=topics), False)


@pytest.mark.parametrize("layout", ["nuscenes", "t4"])
def test_nuscenes_tables(tmp_path, layout):
    read = frames(DRIVE.write_nuscenes(tmp_path / "set", layout))
    assert set(read[0].scored) == {"front", "front_left", "rear"}
    for frame in read:
        for camera, stamp_ns in frame.scored.items():
            labels = frame.labels[camera]
            for _, _, box, range_m in DRIVE.seen(camera, stamp_ns):
                best = iou(labels.xyxy, box).argmax()
                assert labels.range_m[best] == pytest.approx(range_m, abs=0.05)
    assert_true_all_round(read)
    targets = score(tmp_path / "set", tmp_path / "run").trials.targets
    assert targets.hit.all()
    assert (targets.lidar_points > 0).all()


def test_a_real_nuscenes_frame_has_points_in_its_labels(data):
    (frame,) = frames(data / "nuscenes_format/one_real_frame")
    labels, xyz = frame.labels["vehicle"], frame.points()
    gaps_m = [np.linalg.norm(xyz.T - place, axis=1).min() for place in labels.nearest_xyz]
    assert np.median(gaps_m) < 1


def test_a_bag_of_ours_keeps_the_labels(drive_bag, tmp_path):
    bag = write_bag(source(drive_bag, labels="/truth"), tmp_path / "bag")
    for read in (frames(bag), frames(bag, labels="/truth")):
        assert_true_boxes(read)
        assert_true_all_round(read)


def test_a_real_drives_labels_give_the_published_boxes(data):
    read = frames(data / "surround_drive/drive", labels="/ground_truth/objects")
    by_stamp = {(name, ns): f.labels[name] for f in read for name, ns in f.scored.items()}
    for truth in json.loads((data / "surround_drive/truth.json").read_text()):
        labels = by_stamp[truth["camera"], truth["stamp_ns"]]
        own = labels[labels.id == str(truth["id"])]
        assert own.xyxy[0] == pytest.approx(truth["xyxy"], abs=3)
        assert own.range_m == pytest.approx(truth["range_m"], abs=0.3)


def box_rows():
    return pd.DataFrame(
        [
            (camera.name, stamp_ns, name, label, *box, range_m)
            for camera in DRIVE.cameras
            for stamp_ns in DRIVE.stamps(camera)
            for name, label, box, range_m in DRIVE.seen(camera, stamp_ns)
        ],
        columns=["camera", "stamp_ns", "id", "label", "x1", "y1", "x2", "y2", "range_m"],
    )


SAVED = {
    "plain.csv": lambda rows: rows.to_csv(index=False),
    "german.csv": lambda rows: "\ufeff" + rows.to_csv(index=False, sep=";", decimal=","),
    "titled.csv": lambda rows: "Labels\n\n" + rows.rename(columns=str.title).to_csv(sep="\t"),
    "upper.csv": lambda rows: rows.to_csv(index=False).upper(),
    "rows.json": lambda rows: rows.to_json(orient="records"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_of_boxes_as_users_save_it(drive_bag, tmp_path, name):
    (tmp_path / name).write_text(SAVED[name](box_rows()))
    assert_true_boxes(frames(drive_bag, labels=tmp_path / name))


def test_a_table_in_3d(drive_bag, tmp_path):
    rows = []
    for stamp_ns in DRIVE.stamps("top"):
        for thing in DRIVE.present(stamp_ns):
            placed = thing.map_from_box(stamp_ns)
            yaw = np.arctan2(placed[1, 0], placed[0, 0])
            rows.append((stamp_ns, "map", thing.id, thing.label, *placed[:3, 3], *thing.size, yaw))
    columns = "stamp_ns,frame_id,id,label,x,y,z,length,width,height,yaw"
    pd.DataFrame(rows, columns=columns.split(",")).to_csv(tmp_path / "l.csv", index=False)
    assert_true_all_round(frames(drive_bag, labels=tmp_path / "l.csv"))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda rows: rows.drop(columns="camera"), "does not say which camera"),
        (lambda rows: rows.assign(camera="roof"), "line 2: camera 'roof' is none of"),
        (lambda rows: rows.assign(x2=rows.x1), "line 2: has a box without a positive size"),
        (lambda rows: rows.assign(y1="tall"), "line 2: 'tall'"),
        (lambda rows: rows.assign(label=3), "--class-names"),
        (lambda rows: rows.assign(occlusion=50), "occlusion outside 0 to 1"),
        (lambda rows: rows.assign(stamp_ns=rows.stamp_ns + 10**12), "match none"),
        (lambda rows: rows.drop(columns="label"), "not a table of labels"),
    ],
)
def test_a_bad_table_is_named(drive_bag, tmp_path, change, expected):
    change(box_rows()).to_csv(tmp_path / "l.csv", index=False)
    with pytest.raises(InputError, match=expected):
        source(drive_bag, labels=tmp_path / "l.csv")


@pytest.mark.parametrize(
    ("topic", "expected"), [("/imu", "carries sensor_msgs"), ("/gone", "no such topic or file")]
)
def test_a_bad_topic_is_named(drive_bag, topic, expected):
    with pytest.raises(InputError, match=expected):
        source(drive_bag, labels=topic)


def test_labels_that_no_transform_places_are_refused(tmp_path):
    with pytest.raises(InputError, match="no transform leads from its frame 'map'"):
        source(DRIVE.write(tmp_path / "bag", labels="3d", ego=None), labels="/truth")


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ({}, {"lead", "parked", "left", "follower"}),
        ({"corridor": 3.5}, {"lead"}),
        ({"region": "30,0,20,2"}, {"lead", "left"}),
    ],
)
def test_a_region_limits_targets_and_false_alarms_alike(drive_bag, tmp_path, scope, expected):
    trials = score(drive_bag, tmp_path, labels="/truth", classes="car", **scope).trials
    assert set(trials.targets.object) == expected
    assert trials.targets.hit.all()
    assert not trials.alarms.false.any()


def test_a_hidden_object_counts_unless_occlusion_is_limited(tmp_path):
    things = [Thing("near", "car", (12, 0)), Thing("hidden", "car", (25, 0))]
    bag = Drive(0.2, DRIVE.cameras[:1], things=things, speed_ms=0).write(
        tmp_path / "b", labels="3d"
    )
    for limit, rate in ((1, 0.5), (0.5, 1)):
        out = tmp_path / str(limit)
        summary = score(bag, out, find_things, labels="/truth", max_occlusion=limit).summary
        assert summary.detection_rate.tolist() == [rate]


def test_objects_of_one_sweep_may_each_have_their_own_stamp(drive_bag, tmp_path):
    rows = pd.DataFrame(
        {"stamp_ns": stamp_ns + 10**6 * number, "id": number, "x": 10 * number}
        for stamp_ns in DRIVE.stamps("top")
        for number in (1, 2, 3)
    ).assign(label="car", y=0, z=1, length=4, width=2, height=2, yaw=0, counts=True)
    rows.to_csv(tmp_path / "l.csv", index=False)
    read = frames(drive_bag, labels=tmp_path / "l.csv")
    assert [frame.labels["vehicle"].score.sum() for frame in read] == [3] * 6
    rows.drop(columns="id").to_csv(tmp_path / "l.csv", index=False)
    with pytest.raises(InputError, match="line 3: is 1 ms after another row"):
        source(drive_bag, labels=tmp_path / "l.csv")
