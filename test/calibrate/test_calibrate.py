"""A sensor model is fitted, kept in a file, used, and its error stated."""

from pathlib import Path

import pytest
import yaml
from support import hall_frame, info, score, source, weathered, write_bag

from mufora.calibrate.pairs import Pair
from mufora.calibrate.run import calibrate, fit_model
from mufora.errors import InputError
from mufora.options import Options
from mufora.report.sentences import caveats, findings
from mufora.weather.medium import Medium
from mufora.weather.sensor_model import load_sensor_model

KNOWN = {
    "camera": {"gamma": 2.2, "exposure": 0.9, "veil_removed": 0.2, "noise_levels": 1.5},
    "lidar": {"fog_reach": 0.6, "spread": 1.6, "fog_clutter": 0.1},
}


def test_a_known_model_is_recovered_from_the_hall(mufora):
    Path("known.yaml").write_text(yaml.safe_dump(KNOWN))
    clear = source(sequence="dry_light_10m", frames=1)
    write_bag(source(sequence="dry_[ld][ia]*_[12]0m", frames=1), Path("clear"))
    write_bag(clear, Path("foggy"), fog=[12, 20, 35, 60], sensor_model="known.yaml")
    assert "camera: on 4 levels of fog" in mufora("calibrate", "clear", "foggy", "--out=ours.yaml")
    model = load_sensor_model("ours.yaml")
    for part, numbers in KNOWN.items():
        found = getattr(model, part)
        assert found.calibrated
        assert float(model.fit[part]["error"]) < 0.25 * float(model.fit[part]["default_error"])
        for name, value in numbers.items():
            assert getattr(found, name) == pytest.approx(value, rel=0.15, abs=0.04), name
    assert "exists already" in mufora.refuses("calibrate", "clear", "foggy", "--out=ours.yaml")


@pytest.mark.parametrize(
    ("sequences", "expected"),
    [
        ("dry_light_10m", "no recording has a measured visibility"),
        ("fog_10m", "no recording is in clear air"),
        ("dry_light_10m,fog_20m", "like no clear one"),
    ],
)
def test_what_cannot_be_fitted_is_refused(tmp_path, sequences, expected):
    with pytest.raises(InputError, match=expected):
        calibrate(Options.load(sequence=sequences, frames=2), [], tmp_path / "model.yaml")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("shown_m", "read_m", "expected"),
    [
        ((1e5, 1e5), (20, 60), "look like the clear one"),
        ((20, 40, 90), (90, 40, 20), "uncalibrated"),
        ((50, 55), (50, 55), "uncalibrated"),
    ],
    ids=["no fog", "swapped readings", "one level in truth"],
)
def test_recordings_that_do_not_bear_a_calibration_get_none(shown_m, read_m, expected):
    clear, notes = hall_frame("dry_light_10m"), []
    pairs = [
        Pair(clear, weathered(clear, Medium(shown)), Medium(read))
        for shown, read in zip(shown_m, read_m, strict=True)
    ]
    try:
        model = fit_model(pairs, notes)
        assert not model.camera.calibrated
        assert not model.lidar.calibrated
    except InputError as error:
        notes.append(str(error))
    assert expected in notes[0]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("camera: {gama: 2}", "camera gama: no such key"),
        ("lidar: {fog_reach: 35}", "lidar fog_reach: Input should be less"),
        ("camera: {visibility_error: [2, 3]}", "visibility_error"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, expected):
    (tmp_path / "model.yaml").write_text(content)
    with pytest.raises(InputError, match=expected):
        load_sensor_model(str(tmp_path / "model.yaml"))


def seer(image):
    """Finds the hall's pedestrian at 10 m, whatever the weather."""
    labels = source(sequence="dry_light_10m").sequences[0].labels_at(0)[0]["left"]
    return labels.xyxy, [1] * len(labels), labels.label


def test_the_report_states_the_band_and_what_is_unchecked(tmp_path):
    options = {"sequence": "dry_light_10m,dry_dark_10m", "frames": 1, "classes": "person"}
    analysis = score("hall", tmp_path / "a", seer, fog=50, rain=5, snow=1, leaves=1, **options)
    reach = analysis.envelope.reach.set_index("condition")
    assert reach.loc["fog 50 m", ["reach_m", "model_low_m", "model_high_m"]].tolist() == [
        10,
        3.5,
        10,
    ]
    assert reach.model_low_m.isna().to_dict()["light"]
    assert reach.unchecked["snow 1 mm/h"] == "snow"
    assert reach.unchecked["rain 5 mm/h, dark"] == "LiDAR reach in rain, the hall's dark"
    assert reach.unchecked["leaves 1 per m³, light"] == "leaves"
    assert analysis.envelope.lost.model_high_m.round().tolist() == [143]
    assert "uncalibrated for the camera" in " ".join(caveats(analysis))

    (tmp_path / "own.yaml").write_text("camera: {calibrated: true, visibility_error: [0.8, 1.2]}")
    write_bag(source(sequence="dry_light_10m", frames=1), tmp_path / "bag", fog=50)
    analysis = score(tmp_path / "bag", tmp_path / "b", seer, sensor_model=tmp_path / "own.yaml")
    assert "Other sensor models give 8 to 10 m" in findings(analysis)[0]
    assert "uncalibrated for the camera" not in " ".join(caveats(analysis))
    assert info(tmp_path / "b")["sensor_model"]["camera"]["calibrated"]

    options |= {"sensor_model": tmp_path / "own.yaml", "fog": 50, "rain": 5}
    reach = score("hall", tmp_path / "c", seer, **options).envelope.reach.set_index("condition")
    assert reach.model_low_m[["fog 50 m", "fog 50 m, dark", "rain 5 mm/h"]].tolist() == [
        8,
        3.5,
        3.5,
    ]
