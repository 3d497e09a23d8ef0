import csv
import json
import shutil

import numpy as np
import pytest
from support import source

from mufora.errors import InputError
from mufora.frames.arrays import transform
from mufora.sources.archive import parse_name
from mufora.sources.archive_calibration import read_calibration
from mufora.sources.inventory import inventory
from mufora.sources.pairing import nearest
from mufora.sources.readings import Readings
from mufora.sources.weather_log import read_weather_log


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("2024-02-26_08-10-00_raw_calib", None),
        ("2024-02-26_10-05-21_raw_dry_dark_15m", ("dry", "dark", 0, 15)),
        ("2024-02-26_10-33-23_raw_dry_dark_with_car_light_35m", ("dry", "dim", 0, 35)),
        ("2024-02-27_11-48-54_raw_rain_100mm_40m", ("rain", "light", 100, 40)),
        ("2024-02-28_11-03-47_RAW_FOG_10m", ("fog", "light", 0, 10)),
    ],
)
def test_names(name, expected):
    known = parse_name(name)
    assert (
        known and (known.weather, known.lighting, known.rain_rate_mmh, known.distance_m)
    ) == expected


def test_tree_is_in_recorded_order_with_each_days_calibration(standin):
    opened = source(standin)
    starts = [sequence.stamps_ns[0] for sequence in opened.sequences]
    assert starts == sorted(starts)
    assert len(opened.problems) == 1
    assert "empty cloud files left out: 7" in opened.problems[0]
    for sequence in opened.sequences:
        frame, stored = (
            sequence.frame(0),
            json.loads((standin / f"calib/{sequence.name[:10]}.json").read_text()),
        )
        assert {*frame.views, *frame.scans} == {"left", "right", "lidar0", "lidar1"}
        np.testing.assert_allclose(
            sequence.first_rig.transforms.lookup("left", "lidar1").ravel(),
            stored["lidar1_to_cam0"],
            atol=1e-5,
        )


def test_one_folder_finds_the_files_above_it_and_a_copy_says_where_to_get_them(standin, tmp_path):
    (folder,) = standin.glob("**/2024-02-28*fog*m")
    assert source(folder).sequences[0].frame(0).conditions.visibility_m
    copy = shutil.copytree(folder, tmp_path / folder.name)
    next(copy.glob("*right*")).unlink()
    alone = source(copy)
    frame = alone.sequences[0].frame(0)
    assert (frame.conditions.visibility_m, frame.points().size) == (None, 0)
    assert frame.views["left"].lens.fx == pytest.approx(481.21, abs=0.01)
    assert sum("github.com/hmcvlab" in problem for problem in alone.problems) == 2
    assert inventory(alone)["sequences"][0]["frames_without"] == {"right": 1}
    given = source(copy, calib=standin / "calib", fog_logs=standin / "fog").sequences[0].frame(0)
    assert given.conditions.visibility_m
    assert [scan.base_from_cloud is not None for scan in given.scans.values()] == [True, True]


def test_real_ball_labels_project_onto_the_image_label_and_lie_on_the_floor(data):
    rig = read_calibration(data / "mufora/calib/2024-02-26.json")
    lookup, lens = rig.transforms.lookup, rig.cameras["left"].lens
    for unit in (0, 1):
        (file,) = data.glob(f"mufora/ball_labels/3d/*_10m_qb2_{unit}.json")
        centre = np.array(
            [[json.loads(file.read_text())["objects"][0]["centroid"][axis]] for axis in "xyz"]
        )
        in_camera = transform(lookup("left", f"lidar{unit}"), centre)
        # A COCO box counts from the first pixel's corner, half a pixel before its centre.
        assert np.hypot(*(np.ravel(lens.project(in_camera)) + 0.5 - (379.2, 99.8))) < 3
        assert transform(lookup("base_link", "left"), in_camera)[2, 0] == pytest.approx(
            0.32, abs=0.15
        )


def test_a_transposed_calibration_is_refused(data, tmp_path):
    content = json.loads((data / "mufora/calib/2024-02-26.json").read_text())
    content["lidar0_to_cam0"] = np.reshape(content["lidar0_to_cam0"], (4, 4)).T.ravel().tolist()
    (tmp_path / "day.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match="lidar0_to_cam0 is not a row-major"):
        read_calibration(tmp_path / "day.json")


def test_real_logs_are_read_whole_and_never_bridged(data):
    files = sorted((data / "mufora/fog").glob("*.csv"))
    logs = [read_weather_log(file).visibility for file in files]
    joined = Readings.join(logs)
    assert len(joined.values) == 19_874
    rows = list(csv.reader(files[0].read_text("utf-8-sig").splitlines()))[1:]
    assert logs[0].values.tolist() == [float(row[2]) for row in rows]
    assert joined.at(int(logs[0].stamps_ns[-1]) + 2 * 10**9) == (None, None)
    middle_ns = int(logs[0].stamps_ns[100])
    around = logs[0].values[np.abs(logs[0].stamps_ns - middle_ns) <= 30 * 10**9]
    plain = Readings(joined.stamps_ns, joined.values, plain_mean=True)
    assert plain.at(middle_ns) == (logs[0].values[100], pytest.approx(around.mean()))


@pytest.mark.parametrize("seed", range(5))
def test_nearest_equals_a_full_search(seed):
    rng = np.random.default_rng(seed)
    stamps, wanted = (
        10**18 + np.unique(rng.integers(1000, size=seed * 10 + 1)),
        10**18 + rng.integers(-50, 1050, size=200),
    )
    gaps = np.abs(stamps - wanted[:, None])
    assert (
        nearest(stamps, wanted, 20).tolist()
        == np.where(gaps.min(1) <= 20, gaps.argmin(1), -1).tolist()
    )
