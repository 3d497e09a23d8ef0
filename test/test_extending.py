"""The examples in docs/architecture.md, each as one new file and one entry in a table."""

import re
from importlib import import_module

import numpy as np
import pytest
from support import ROOT, find_square, hall_frame, left, score, squares, weathered

from mufora.detect import weights
from mufora.detect.detector import Detector
from mufora.sources import opening
from mufora.weather import stage
from mufora.weather.medium import Medium


@pytest.fixture
def add(tmp_path, monkeypatch):
    def add_file(name):
        page = (ROOT / "docs/architecture.md").read_text()
        folder, _, file = name.rpartition("/")
        (tmp_path / file).write_text(re.search(rf"# {name}\n(.*?)```", page, re.DOTALL)[1])
        package = import_module(f"mufora.{folder.replace('/', '.')}")
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path)])
        return import_module(f"{package.__name__}.{file.removesuffix('.py')}")

    return add_file


def test_a_source(add, tmp_path, monkeypatch):
    add("sources/npz.py")
    monkeypatch.setattr(opening, "FORMATS", ("npz", *opening.FORMATS))
    stream = squares().sequences[0].images["left"]
    np.savez(
        tmp_path / "a.npz", stamps_ns=stream.stamps_ns, images=list(map(stream.load, range(6)))
    )
    summary = score(tmp_path / "a.npz", tmp_path / "run", find_square).summary
    assert summary[["sensor", "frames_with_detection"]].to_numpy().tolist() == [["front", 6]]


def test_a_model_family(add, tmp_path, monkeypatch):
    add("detect/networks/centre.py")
    monkeypatch.setitem(weights.FAMILIES, "centre", weights.Family("centre", "", ".centre"))
    (tmp_path / "m.centre").touch()
    (found,) = Detector(str(tmp_path / "m.centre"), "cpu")([np.full((128, 256, 3), 204, np.uint8)])
    assert (found.xyxy.tolist(), found.score[0]) == ([[64, 32, 192, 96]], pytest.approx(0.8, 1e-3))


def test_a_weather_effect(add, monkeypatch):
    frame, rain = hall_frame("dry_light_10m"), Medium(rain_mmh=5)
    sharp = left(weathered(frame, rain))
    monkeypatch.setattr(stage, "EFFECTS", (*stage.EFFECTS, add("weather/wet_lens.py").on_lenses))
    blurred = left(weathered(frame, rain))
    assert (
        np.diff(blurred.astype(int), axis=1).std() < 0.6 * np.diff(sharp.astype(int), axis=1).std()
    )
