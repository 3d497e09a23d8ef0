"""A run goes on only with the inputs with which it began."""

import json
import time
from pathlib import Path

import cv2
import pytest
from support import find_square, info, score, square_box, squares

from mufora.errors import InputError
from mufora.files import new_run_folder


class Detector:
    """Its code stays the same while its results change, as with new weights."""

    def __init__(self, fails_at=None, score=0.9):
        self.fails_at, self.score = fails_at, score

    def __call__(self, image):
        if image[0, 0, 0] == self.fails_at:
            raise RuntimeError("cut off")
        boxes, _, names = find_square(image)
        return boxes, [self.score], names


def write_labels(width=60):
    images = [{"id": i, "file_name": f"{i}.png"} for i in range(6)]
    notes = [
        {"image_id": i, "category_id": 1, "bbox": [*square_box(i)[:2], width, 120]}
        for i in range(6)
    ]
    content = {"images": images, "annotations": notes, "categories": [{"id": 1, "name": "person"}]}
    Path("set/labels.json").write_text(json.dumps(content))


def write_targets(width=60):
    Path("targets.yaml").write_text(f'"*": {{person: [0, 0, {width + 100}, 200]}}')


def write_image(width=None):
    cv2.imwrite("set/5.png", squares().sequences[0].images["left"].load(5)[:, : width or 640])


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("set").mkdir()
    for index in range(6):
        cv2.imwrite(f"set/{index}.png", squares().sequences[0].images["left"].load(index))
    write_labels()
    write_targets()


def cut_off(path, **options):
    with pytest.raises(RuntimeError, match="cut off"):
        score(path, "run", Detector(fails_at=4), **options)
    assert 0 < info("run")["counts"]["frames"] < 6
    return Path("run/detections.csv").read_bytes()


@pytest.mark.parametrize(
    ("change", "path", "options"),
    [
        (write_labels, "set/labels.json", {}),
        (write_image, "set/labels.json", {}),
        (write_labels, "set", {"labels": "set/labels.json"}),
        (write_targets, "set", {"targets": "targets.yaml"}),
    ],
)
def test_changed_inputs_are_refused(change, path, options):
    before = cut_off(path, **options)
    change(61)
    with pytest.raises(InputError, match="inputs have changed"):
        score(path, "run", Detector(), **options)
    assert Path("run/detections.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("detector", "expected"),
    [(find_square, "other weights, code"), (Detector(score=0.7), "other results")],
)
def test_a_changed_python_detector_is_refused(detector, expected):
    before = cut_off("set/labels.json")
    with pytest.raises(InputError, match=expected):
        score("set/labels.json", "run", detector)
    assert Path("run/detections.csv").read_bytes() == before
    assert score("set/labels.json", "run", Detector()).summary.found.tolist() == [6]
    assert info("run")["state"] == "complete"


def test_two_runs_in_one_second_get_two_folders(monkeypatch):
    monkeypatch.setattr(time, "strftime", lambda pattern: "noon")
    assert [new_run_folder("").name for _ in range(3)] == ["noon", "noon_2", "noon_3"]
