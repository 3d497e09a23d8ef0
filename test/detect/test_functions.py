"""`module:function` as a model, and classes that a model cannot give."""

import sys
from pathlib import Path

import numpy as np
import pytest
import tiny_models
import torch
from support import assert_same_rows, info, scenario, score, table

import mufora as library
from mufora.detect.detector import open_detector
from mufora.detect.function import Function
from mufora.errors import InputError, SetupError
from mufora.frames.classes import ClassNames
from mufora.options import DetectorOptions, Options
from mufora.pipeline.reportable import Wanted, require_emitted
from mufora.report.sentences import closing_text

IMAGE, BOX = np.zeros((40, 60, 3), np.uint8), [[1, 2, 30, 20]]
BY_ID = """
import numpy as np

def detect(image):
    y, x = np.nonzero(image[1:, :, 0] > 200)
    boxes = [[x.min(), y.min() + 1, x.max() + 1, y.max() + 2]] if len(y) else []
    return boxes, [0.9] * len(boxes), np.full(len(boxes), 7.0)
"""


def test_a_function_runs_in_every_command(mufora, dry_bag):
    Path("team").mkdir()
    Path("team/model.py").write_text(BY_ID)
    named = ("--class-names", "7=walker", "walker=person")
    mufora("benchmark", dry_bag, "--model=team.model:detect", *named, "--out=a")
    mufora("replay", dry_bag, "--model=team.model:detect", *named, "--out=b")
    assert_same_rows("a", "b")
    assert table("a", "labels").matched.all()
    own = {"model": "model:detect", "class_names": "7=person", "stack": "", "results": []}
    Path(scenario(dry_bag, **own)).rename("team/scenario.yaml")  # Its module lies beside it.
    assert "pass" in mufora("check", "team/scenario.yaml")


def test_files_of_one_name_are_two_models(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    for name in ("car", "bus"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "m.py").write_text(f"def f(image): return {BOX}, [1], [{name!r}]\nx = 1")
        detector = open_detector(f"{tmp_path / name}/m.py:f", DetectorOptions(), ClassNames())
        assert list(detector([IMAGE])[0].label) == [name]
    causes = {"no_such_module:f": "No module", "bus/m.py:g": "attribute", "bus/m.py:x": "is no f"}
    monkeypatch.chdir(tmp_path)
    for model, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            open_detector(model, DetectorOptions(), ClassNames())


def test_results_may_be_tensors_of_ids():
    result = torch.tensor(BOX), torch.tensor([0.5], requires_grad=True), torch.tensor([2.0])
    assert Function("f", lambda image: result, ClassNames(("coco80",)))([IMAGE])[0].label == ["car"]
    with pytest.raises(InputError, match="--class-names"):
        Function("f", lambda image: result, ClassNames())([IMAGE])


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (None, "NoneType"),
        ((BOX, [0.5, 0.5], ["car"]), "one score"),
        (([[1, 2, np.nan, 4]], [0.5], ["car"]), "not a number"),
        ((BOX, [87], ["car"]), "a score is 87"),
        (([[40, 20, 10, 10]], [0.5], ["car"]), "width and height"),
        (([[0.1, 0.2, 0.6, 0.7]], [0.5], ["car"]), "shares"),
    ],
)
def test_unusable_results_stop_the_run(result, cause):
    with pytest.raises(SetupError, match=cause):
        Function("f", lambda image: result, ClassNames())([IMAGE])


@pytest.mark.parametrize(
    ("classes", "class_names", "cause"),
    [
        (["person", "car"], (), None),
        (["auto"], ("auto=car",), None),
        (["background", "1", "2"], ("2=car",), None),
        (["background", "1", "2"], ("background", "bus", "car"), None),
        ([], ("coco80",), None),
        (["auto"], (), "it has auto; rename"),
        (["auto"], ("0=car",), "it has auto"),
        (["car"], ("car=vehicle",), "it has vehicle"),
        (["0", "1"], (), "name its ids"),
        ([], (), "name its ids"),
        (["background", "1", "2"], ("bus", "car"), "lists 2 classes, but m has 3"),
        (["background", "1", "2"], ("0=bus", "1=car"), "is its background"),
        ([str(i) for i in range(91)], ("coco80",), "lists 80 classes"),
    ],
)
def test_a_class_to_report_must_be_one_of_the_models(classes, class_names, cause):
    arguments = {"m": {"classes": classes}}, Wanted(["car"]), Options.load(class_names=class_names)
    if cause is None:
        assert require_emitted(*arguments) is None
    else:
        with pytest.raises(InputError, match=cause):
            require_emitted(*arguments)


def test_every_command_refuses_labels_that_the_model_has_no_name_for(mufora, dry_bag):
    model = tiny_models.yolo(Path("m.pt"), names=["walker", "car"])
    for call in (library.benchmark, library.limit):
        with pytest.raises(InputError, match='no class "person", the labels'):
            call(dry_bag, model)
    with pytest.raises(InputError, match='no class "person", the labels'):
        library.benchmark(dry_bag, model, classes="car")
    assert 'no class "person"' in mufora.refuses("replay", dry_bag, "--model", model)
    renamed = library.benchmark(dry_bag, model, class_names="walker=person")
    assert set(renamed.summary.label) == {"person"}
    assert info(renamed.folder)["models"]["m"]["classes"] == ["walker", "car"]


def test_a_lesser_class_that_the_model_lacks_is_named_and_not_scored(tmp_path):
    model = tiny_models.yolo(tmp_path / "m.pt", names=["person"])
    options = {"model": model, "sequence": "dry_light_10m", "frames": 1, "classes": ()}
    options["class_names"] = "sports ball=person"
    analysis = score("hall", tmp_path / "run", None, **options)
    assert set(analysis.summary.label) == {"person"}
    assert 'Not tested, as a model has no such class: "car"' in closing_text(analysis)
    with pytest.raises(InputError, match='no class "car"'):
        analysis.run.judged_with(classes=("car",))
    with pytest.raises(InputError, match="lower --min-score"):
        analysis.run.judged_with(threshold=0.01)


def test_a_run_that_scored_nothing_is_no_success(mufora):
    Path("images").mkdir()
    for name in ("a.png", "b.png"):
        Path("images", name).write_bytes(b"\x89PNG\r\n\x1a\n broken")
    Path("model.py").write_text(BY_ID)
    for command in ("benchmark", "replay"):
        output = mufora(command, "images", "--model=model:detect", code=2)
        assert "nothing was scored" in output.splitlines()[-1]
