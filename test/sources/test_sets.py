import struct
import zlib

import cv2
import numpy as np
import pytest
from support import hall_frame, left, source

from mufora.errors import InputError
from mufora.frames.arrays import transform
from mufora.frames.floor import fit_floor
from mufora.frames.images import decode_pixels


def test_kitti_object_labels_agree_with_its_calibration(data):
    (sequence,) = source(data / "kitti_object").sequences
    frame = sequence.frame(0)
    assert (len(sequence.indices), frame.name, frame.labels["left"].label.tolist()) == (
        28,
        "000000",
        ["person"],
    )
    u, v = frame.views["left"].lens.project(frame.labels["left"].nearest_xyz.T)
    x1, y1, x2, y2 = frame.labels["left"].xyxy[0]
    assert x1 - 15 < u[0] < x2
    assert y1 < v[0] < y2
    assert frame.stereo["left"].baseline_m == pytest.approx(0.54, abs=0.01)


def test_kitti_raw_moves_forward(data):
    (sequence,) = source(data / "kitti_raw").sequences
    first, second = sequence.frame(0), sequence.frame(1)
    assert {*first.views, *first.scans} == {"left", "right", "lidar0"}
    assert np.diff(sequence.stamps_ns) == pytest.approx(1.03e8, rel=0.02)
    step = (np.linalg.inv(first.world_from_base) @ second.world_from_base)[:3, 3]
    assert step == pytest.approx([1.37, 0, 0], abs=0.1)


@pytest.mark.parametrize(
    ("path", "kind", "frames"),
    [
        ("dawn_fog", "voc", 194),
        ("coco_val2017/annotations/instances_val2017.json", "coco", 50),
        ("ohaze/hazy", "images", 3),
    ],
)
def test_image_sets(data, path, kind, frames):
    opened = source(data / path)
    (sequence,) = opened.sequences
    assert (opened.kind, len(sequence.indices), not sequence.frame(1).labels) == (
        kind,
        frames,
        kind == "images",
    )


def test_targets_give_regions_and_distances(data, tmp_path):
    file = tmp_path / "targets.yaml"
    file.write_text('"ha*":\n  Pedestrian: [1, 2, 30, 40]\n  distance_m: 12\n')
    frame = source(data / "ohaze/hazy", targets=file).sequences[0].frame(0)
    assert (
        frame.labels["camera"].label.tolist(),
        frame.labels_are_regions,
        frame.conditions.distance_m,
    ) == (
        ["person"],
        True,
        12,
    )
    file.write_text("hazy: {person: [30, 2, 1, 40]}")
    with pytest.raises(InputError, match="x1, y1, x2, y2"):
        source(data / "ohaze/hazy", targets=file)


def test_an_image_whose_header_lies_is_refused_unread():
    png = bytearray(cv2.imencode(".png", np.zeros((2, 2, 3), np.uint8))[1])
    png[16:24] = struct.pack(">II", 9000, 9000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(InputError, match="50 megapixels"):
        decode_pixels(bytes(png), "bomb.png")


def test_hall_is_the_papers_matrix_and_always_the_same():
    sequences = source().sequences
    weathers = [sequence.conditions.weather for sequence in sequences]
    assert [weathers.count(kind) for kind in ("dry", "fog", "rain")] == [32, 10, 50]
    assert all(sequence.conditions.synthetic for sequence in sequences)
    one, again, later = (hall_frame("rain_60mm_10m", index) for index in (0, 0, 1))
    assert np.array_equal(one.views["right"].image, again.views["right"].image)
    assert np.array_equal(one.scans["lidar1"].cloud, again.scans["lidar1"].cloud)
    assert not np.array_equal(left(one), left(later))


def test_halls_sensors_agree_and_its_floor_is_level():
    frame = hall_frame("dry_light_10m")
    view, xyz = frame.views["left"], frame.points("left")
    seen, pixel = view.lens.pixels(xyz)
    assert np.median(np.abs(view.depth_m.ravel()[pixel] / xyz[2, seen] - 1)) < 0.005
    floor = fit_floor(xyz, view.base_from_camera[2, :3])
    assert view.base_from_camera[:3, :3] @ floor.up == pytest.approx([0, 0, 1], abs=2e-3)
    assert transform(view.base_from_camera, frame.labels["left"].nearest_xyz.T)[0] == pytest.approx(
        10, abs=0.06
    )
