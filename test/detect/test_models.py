"""The models that teams ship: every kind gives what its own library gives."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny_models
import torch
from stock import stock, stock_yolo
from tiny_models import NAMES, pictures

from mufora.detect import offline, weights
from mufora.detect.detector import Detector
from mufora.detect.networks import rcnn
from mufora.detect.spec import Spec
from mufora.detect.weights import find_weights
from mufora.errors import InputError
from mufora.frames import Detections

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        best = b[np.argsort(-b.score, kind="stable")[:5]]
        assert len(best) == 5
        np.testing.assert_allclose(a.score[:5], best.score, atol=1e-3)
        np.testing.assert_allclose(a.xyxy[:3], best.xyxy[:3], atol=0.6)
        assert list(a.label[:3]) == list(best.label[:3])


def run(model, images=None):
    return Detector(str(model), "cpu")(images or pictures())


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return tiny_models.yolo(tmp_path_factory.mktemp("yolo") / "best.pt")


@pytest.mark.parametrize(
    ("name", "channels"), [("yolov8-seg", 3), ("yolo26-pose", 3), ("yolov8", 1)]
)
def test_ultralytics_models_give_their_boxes_as_weights_and_exported(tmp_path, name, channels):
    path = tiny_models.yolo(tmp_path / "m.pt", name, channels)
    assert_same(ours := run(path), list(map(stock_yolo(str(path)), pictures())))
    assert_same(run(tiny_models.export(path, dynamic=True)), ours)


@pytest.mark.parametrize(
    ("form", "settings"),
    [("onnx", {}), ("onnx", {"nms": True}), ("onnx", {"batch": 2}), ("openvino", {})],
)
def test_a_fixed_export_gives_the_rows_of_its_weights(plain, tmp_path, form, settings):
    images = pictures(3, [(90, 160)])  # Its weights pad these to the exported size.
    exported = tiny_models.export(shutil.copy(plain, tmp_path), form, imgsz=[96, 128], **settings)
    assert_same(run(exported, images), run(plain, images))
    assert Detector(exported).describe()["classes"] == NAMES
    with pytest.raises(InputError, match="cuda"):
        Detector(exported, "cuda")


@pytest.mark.parametrize("size", [(90, 160), (161, 97), (128, 128)])
def test_a_fixed_size_is_padded_as_ultralytics_does(size):
    offline.ultralytics()
    from ultralytics.data.augment import LetterBox

    (image,) = pictures(1, [size])
    ours = Spec([], "letterbox", 96, stride=0, columns=128).prepare(image)
    assert np.array_equal(ours, LetterBox((96, 128), auto=False)(image=image))


class Constant(torch.nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.outputs = [torch.tensor(output, dtype=torch.float32)[None] for output in outputs]

    def forward(self, images):
        return tuple(output + 0 * images.mean() for output in self.outputs)


def constant(path, *outputs, shape=(1, 3, 64, 64)):
    torch.onnx.export(Constant(outputs), (torch.zeros(shape),), path, dynamo=False)
    return path


def table(rows, first, rest=0.0):
    return [first] + [np.broadcast_to(rest, len(first)).tolist()] * (rows - 1)


CELLS, PIXELS, SHARES = 8 * 8 + 4 * 4 + 2 * 2, [32, 32, 32, 16], [0.5, 0.5, 0.5, 0.25]
LAYOUTS = {
    "v8": [np.transpose(table(CELLS, [*PIXELS, 0.1, 0.8]))],
    "v8 masks": [np.transpose(table(CELLS, [*PIXELS, 0.1, 0.8, 7, 7])), np.zeros((2, 16, 16))],
    "v5": [table(3 * CELLS, [*PIXELS, 0.9, 0.1, 0.8 / 0.9])],
    "end to end": [table(30, [16, 24, 48, 40, 0.8, 1])],
    "rt-detr": [table(30, [*SHARES, 0.8, 1])],
    "rt-detr, each class": [table(30, [*SHARES, 0.1, 0.8])],
    "detr": [table(30, np.log([0.1, 0.8, 0.1]).tolist(), [0, 0, 9]), table(30, SHARES)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_usual_outputs_are_told_apart_without_metadata(tmp_path, layout):
    shape = (1, 64, 64, 3) if layout == "v5" else (1, 3, 64, 64)
    detector = Detector(str(constant(tmp_path / "m.onnx", *LAYOUTS[layout], shape=shape)))
    (found,) = detector(pictures(1, [(128, 128)]))
    assert (found.xyxy.tolist(), list(found.label)) == ([[32, 48, 96, 80]], ["1"])
    assert found.score == pytest.approx([0.8])
    assert "has no" in detector.describe()["note"]


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        ([table(CELLS, [*PIXELS, 0.9, 0.1, 0.8])], r"shape \(84, 7\)"),  # YOLOX.
        ([np.transpose(table(CELLS, [*PIXELS, 0.8, 30, 30, 1]))], "scores are not between"),
        ([np.transpose(table(CELLS, [*SHARES, 0.8]))], "not in pixels"),
        ([table(30, [*PIXELS, 0.8, 0.3])], "no column of classes"),
        ([np.transpose([[x, 8, x + 9, 20, 0.8] for x in range(CELLS)])], "corners"),
        ([table(30, [0.1, 0.1, 0.8]), table(30, SHARES)], "probabilities"),
        ([[0.2, 0.8]], "outputs have the shapes"),
        ([table(30, [2, -3, -3], [-2, -3, -3]), table(30, SHARES)], "config.json"),
        ([table(30, [2, -3, -3]), table(30, PIXELS)], "outputs have the shapes"),
    ],
)
def test_other_outputs_are_never_guessed_at(tmp_path, outputs, cause):
    with pytest.raises(InputError, match=f"{cause}.*module:function"):
        Detector(str(constant(tmp_path / "m.onnx", *outputs)))


def test_an_export_that_prepares_its_own_input_is_refused(tmp_path):
    ov = offline.openvino()
    model = ov.Core().read_model(constant(tmp_path / "m.onnx", *LAYOUTS["v8"]))
    steps = ov.preprocess.PrePostProcessor(model)
    steps.input().preprocess().scale(255.0)
    ov.save_model(steps.build(), tmp_path / "m.xml")
    with pytest.raises(InputError, match="scales or reorders"):
        run(tmp_path / "m.xml")


def test_models_without_upright_boxes_are_refused(tmp_path):
    path = tiny_models.yolo(tmp_path / "m.pt", "yolov8-obb")
    for model in (path, tiny_models.export(path)):
        with pytest.raises(InputError, match="upright boxes"):
            run(model)


TUTORIAL = {
    "size": {"max_height": 96, "max_width": 96},
    "do_pad": True,
    "pad_size": {"height": 96, "width": 96},
}


@pytest.mark.parametrize(
    ("kind", "processor", "engine"),
    [
        ("Detr", {}, "openvino"),
        ("Detr", TUTORIAL, "torch"),
        ("Detr", {"do_normalize": False}, "torch"),
        ("ConditionalDetr", {}, "torch"),
        ("Yolos", {}, "torch"),
    ],
)
def test_hugging_face_detectors_give_their_stock_results(tmp_path, kind, processor, engine):
    folder = str(tiny_models.hugging_face(tmp_path, kind, **processor))
    detector = Detector(folder, "cpu")
    assert_same(detector(pictures()), list(map(stock(folder), pictures())))
    assert detector.describe()["engine"] == engine
    assert ("plain torch" in detector.describe().get("note", "")) == (engine == "torch")


def test_an_exported_hugging_face_detector_is_fed_by_its_processor(tmp_path):
    tiny_models.hugging_face(tmp_path, "ConditionalDetr", **TUTORIAL)
    model = offline.transformers().AutoModelForObjectDetection.from_pretrained(tmp_path).eval()

    class Outputs(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, pixels, mask):
            outputs = self.model(pixels, mask)
            return outputs.logits, outputs.pred_boxes

    (tmp_path / "onnx").mkdir()
    example = torch.zeros(1, 3, 96, 96), torch.eye(96, dtype=torch.long)[None]
    names = {"input_names": ["pixel_values", "pixel_mask"], "output_names": ["logits", "boxes"]}
    torch.onnx.export(
        Outputs().eval(), example, tmp_path / "onnx/model.onnx", dynamo=False, **names
    )
    assert_same(run(tmp_path / "onnx"), run(tmp_path))


def test_a_folder_that_is_not_a_whole_detector_is_refused(tmp_path):
    library = offline.transformers()
    whole = tiny_models.hugging_face(tmp_path / "whole", "Yolos")
    library.YolosModel.from_pretrained(whole).save_pretrained(tmp_path / "headless")
    library.ResNetModel(library.ResNetConfig(depths=[1] * 4)).save_pretrained(tmp_path / "resnet")
    (whole / "preprocessor_config.json").unlink()
    causes = {"headless": "no weights for", "resnet": "a resnet model", "whole": "image processor"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            run(tmp_path / name)


def test_a_faster_rcnn_has_any_number_of_classes_and_any_wrapping(tmp_path):
    from torchvision.models.detection import fasterrcnn_resnet50_fpn_v2

    model = fasterrcnn_resnet50_fpn_v2(num_classes=3, min_size=64, max_size=106).eval()
    state = {f"module.{name}": tensor for name, tensor in model.state_dict().items()}
    torch.save({"epoch": 3, "model_state_dict": state | {"module.size": 64}}, tmp_path / "best.pt")
    network, spec = rcnn.load(find_weights(str(tmp_path / "best.pt")).path)
    assert find_weights(str(tmp_path / "best.pt")).family == "rcnn"
    assert spec.classes == ["background", "1", "2"]
    pixels = torch.rand(1, 3, 64, 96) * 255
    with torch.no_grad():
        ours, (theirs,) = network.eval()(pixels)[0], model(pixels / 255)
    assert len(theirs["scores"])
    torch.testing.assert_close(ours[4, : len(theirs["scores"])], theirs["scores"])
    torch.save({"roi_heads.box_predictor.cls_score.weight": torch.ones(3, 4)}, tmp_path / "o.pth")
    with pytest.raises(InputError, match="module:function"):
        run(tmp_path / "o.pth")


def test_names_are_ultralytics_assets_or_hub_ids(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(weights, "download", lambda url: Path(url))
    asked = []
    monkeypatch.setattr(weights, "hub_folder", lambda name: asked.append(name) or tmp_path)
    offline.ultralytics()
    from ultralytics.utils.downloads import GITHUB_ASSETS_NAMES

    others = ("-cls", "-obb", "-sem", "-depth", "-reid", "world", "yoloe", "yolo_nas")
    for name in (*GITHUB_ASSETS_NAMES, "yolo11q.pt", "yolov5n.pt", "yolo12nu.pt"):
        is_detector = name.startswith(("yolo", "rtdetr")) and name in GITHUB_ASSETS_NAMES
        if is_detector and not any(word in name for word in others):
            assert find_weights(name.removesuffix(".pt")).path.name == name
        else:
            with pytest.raises(InputError, match="no weights"):
                find_weights(name)
    (tmp_path / "runs").mkdir()
    for name in ("runs/gone", "weights/best.pt", "/a/b", "./gone", "someone/detector"):
        with pytest.raises(InputError, match="no weights"):
            find_weights(name)
    assert asked == ["someone/detector"]


class Untraceable(torch.nn.Module):
    def __init__(self, fails):
        super().__init__()
        self.fails = fails

    def forward(self, rgb):
        if self.fails and torch.jit.is_tracing():
            raise RuntimeError("no")
        right = float(rgb.shape[-1])  # A trace keeps the width that it saw.
        return torch.tensor([0, 0, right / 2, 20, 0.9, 0]).view(1, 6, 1) + 0 * rgb.mean()


@pytest.mark.parametrize(("fails", "why"), [(True, "cannot be traced"), (False, "other results")])
def test_what_cannot_be_traced_runs_on_torch_and_says_so(tmp_path, monkeypatch, fails, why):
    monkeypatch.setenv("MUFORA_CACHE", str(tmp_path))
    monkeypatch.setattr(rcnn, "load", lambda path: (Untraceable(fails), Spec(["car"], "none")))
    (tmp_path / "m.pth").touch()
    detector = Detector(str(tmp_path / "m.pth"), "cpu")
    assert detector(pictures(1, [(50, 70)]))[0].xyxy.tolist() == [[0, 0, 35, 20]]
    assert why in detector.describe()["note"]


def zeroed(path):
    path.write_bytes(bytes(path.stat().st_size))


@pytest.mark.parametrize(("name", "damage"), [("model.bin", zeroed), ("model.xml", Path.unlink)])
def test_a_damaged_engine_is_rebuilt(plain, tmp_path, monkeypatch, name, damage):
    monkeypatch.setenv("MUFORA_CACHE", str(tmp_path))
    before = run(plain)
    damage(next(tmp_path.glob(f"engines/*/{name}")))
    after = Detections.join(run(plain))
    assert len(after)
    assert np.array_equal(after.score, Detections.join(before).score)


def test_damaged_exports_get_one_line(tmp_path):
    (tmp_path / "m.onnx").write_bytes(b"not a model")
    (tmp_path / "n.xml").touch()
    for model, cause in ((tmp_path / "m.onnx", "not loadable"), (tmp_path, "name one")):
        with pytest.raises(InputError, match=cause):
            run(model)
