import os
from unittest.mock import patch

import cv2
import numpy as np
import pytest
import torch
from stock import drift, stock
from torchvision.transforms.v2 import functional

from mufora.detect import offline, resample
from mufora.detect.cuda_network import FromPixels
from mufora.detect.detector import Detector
from mufora.detect.networks import load_network
from mufora.detect.spec import Spec
from mufora.detect.tiling import detect_tiled, tiles
from mufora.detect.weights import find_weights
from mufora.errors import InputError
from mufora.frames import Detections
from mufora.frames.detections import iou

DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    ),
]


def photos(data, count):
    files = sorted(data.glob("dawn_fog/images/*")) + sorted(data.glob("coco_val2017/val2017/*"))
    return [cv2.imread(str(file)) for file in files[:: len(files) // count]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("model", "count"), [("yolo", 40), ("detr", 3)])
def test_engines_keep_the_stock_scores_and_boxes(data, yolo, model, count, device):
    model, images = str(yolo) if model == "yolo" else model, photos(data, count)
    ours, theirs = Detector(model, device)(images), list(map(stock(model), images))
    found = drift(ours, theirs)
    assert found.detections > 15
    assert found.holds, found
    best = [
        (a.xyxy[0], b.xyxy[b.score.argmax()]) for a, b in zip(ours, theirs, strict=True) if len(a)
    ]
    assert np.median([iou(*pair) for pair in best]) > 0.99
    assert any("car" in one.label for one in ours)


@pytest.mark.parametrize("seed", range(12))
def test_resizing_equals_the_libraries_on_both_engines(seed):
    from transformers.image_transforms import get_size_with_aspect_ratio

    rng = np.random.default_rng(seed)
    image = rng.integers(256, size=(*rng.integers(20, 300, size=2), 3), dtype=np.uint8)
    spec = Spec([], "shortest", 80, 133)
    size = get_size_with_aspect_ratio(image.shape[:2], 80, 133)
    expected = functional.resize(torch.from_numpy(image).permute(2, 0, 1), size)
    assert np.array_equal(spec.prepare(image), expected.permute(1, 2, 0))
    assert np.array_equal(resample.resize(image, *image.shape[:2]), image)
    on_device = FromPixels(torch.nn.PReLU(init=1), spec, *image.shape[:2])(
        torch.from_numpy(image)[None]
    )
    assert torch.equal(on_device[0].flip(0), expected.float())
    offline.ultralytics()
    from ultralytics.data.augment import LetterBox

    assert np.array_equal(
        Spec([], "letterbox", 640).prepare(image), LetterBox(auto=True)(image=image)
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("resize", ["letterbox", "stretch"])
@pytest.mark.parametrize(
    "size", [(360, 640), (720, 1280), (1216, 1936), (1242, 375), (320, 320), (97, 211), (1, 3)]
)
def test_the_gpu_engine_gives_yolo_the_pixels_that_opencv_does(size, resize, device):
    images = np.random.default_rng(0).integers(256, size=(2, *size, 3), dtype=np.uint8)
    spec = Spec([], resize, 640)
    unchanged = torch.nn.PReLU(init=1).to(device).requires_grad_(False)
    rgb = FromPixels(unchanged, spec, *size)(torch.from_numpy(images).to(device))
    assert np.array_equal(rgb.flip(1).permute(0, 2, 3, 1).cpu(), list(map(spec.prepare, images)))


@pytest.mark.parametrize("name", ["yolov8n", "yolov10n", "yolo26n"])
def test_other_ultralytics_heads_decode_as_their_own(tmp_path, name):
    torch.manual_seed(0)
    model = offline.ultralytics().YOLO(f"{name}.yaml").model.eval()
    torch.save({"model": model, "train_args": {}}, tmp_path / "m.pt")
    pixels = torch.rand(1, 3, 64, 96) * 255
    model.end2end = False
    with torch.no_grad():
        theirs, ours = (
            model(pixels / 255)[0][0],
            load_network(find_weights(str(tmp_path / "m.pt")))[0](pixels)[0],
        )
    torch.testing.assert_close(ours[0], theirs[0] - theirs[2] / 2, atol=1e-2, rtol=0)
    torch.testing.assert_close(ours[4], theirs[4:].amax(0))


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("ending", ["pt", "pth"])
def test_weights_cannot_run_code(tmp_path, monkeypatch, ending):
    monkeypatch.chdir(tmp_path)
    torch.save({"model": Payload()}, f"evil.{ending}")
    with pytest.raises(InputError, match="not loadable"):
        Detector(f"evil.{ending}", "cpu")
    assert not (tmp_path / "ran").exists()


WATCHED = """
import sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("NETWORK", event, arguments, file=sys.stderr)
        raise OSError("refused")
sys.addaudithook(watch)
"""


def test_a_run_with_cached_weights_contacts_no_host(mufora, tiny, tmp_path, monkeypatch):
    find_weights("detr")
    (tmp_path / "sitecustomize.py").write_text(WATCHED)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), os.pathsep)
    monkeypatch.setenv("MUFORA_CACHE", str(tmp_path / "empty"))  # So that the converters run too.
    monkeypatch.delenv("CI", raising=False)  # Which silences some libraries by itself.
    probe = mufora.spawn("-c", "import socket; socket.socket().connect_ex(('127.0.0.1', 9))")
    assert "NETWORK" in mufora.finish(probe, 1)
    assert "NETWORK" not in mufora(
        "benchmark", "--sequence=dry_light_10m", "--frames=1", "--model=detr", "--model", tiny
    )


@pytest.mark.parametrize("size", [(360, 640), (100, 900), (321, 320)])
def test_tiles_cover_the_image_with_overlap(size):
    covered = np.zeros(size, int)
    for x1, y1, x2, y2 in tiles(*size, 320):
        covered[y1:y2, x1:x2] += 1
        assert (x2 - x1, y2 - y1) == (min(320, size[1]), min(320, size[0]))
    assert covered.min() == 1 < covered.max()


def test_tiling_adds_small_objects_and_does_not_break_up_large_ones():
    def blobs(images):
        """Sees what is at least 2% of the image wide."""
        found = []
        for image in images:
            boxes = [
                (x, y, x + w, y + h)
                for x, y, w, h, _ in cv2.connectedComponentsWithStats(image[..., 0].copy())[2][1:]
                if w >= 0.02 * image.shape[1]
            ]
            found.append(Detections.of(boxes, [0.9] * len(boxes), ["car"] * len(boxes)))
        return found

    image, boxes = (
        np.zeros((600, 1000, 3), np.uint8),
        [[100, 100, 700, 300], [315, 400, 325, 420], [990, 580, 1000, 600]],
    )
    for x1, y1, x2, y2 in boxes:
        image[y1:y2, x1:x2] = 1
    assert len(blobs([image])[0]) == 1
    assert sorted(detect_tiled(blobs, image, 320).xyxy.tolist()) == boxes


def test_streams_give_the_same_detections_and_make_their_first_call_alone(tiny):
    from tiny_models import pictures

    images, detector = pictures(7), Detector(str(tiny), "cpu", streams=2)
    assert detector._engine._idle.qsize() == 1
    for ours, alone in zip(detector(images), Detector(str(tiny), "cpu")(images), strict=True):
        assert len(ours)
        assert np.array_equal(ours.score, alone.score)
        assert np.array_equal(ours.xyxy, alone.xyxy)
    assert detector._engine._idle.qsize() == 2
    with patch.object(detector._engine, "_threads", wraps=detector._engine._threads) as threads:
        detector(images[:2])  # Of two sizes, and still at once.
    assert threads.map.call_count == 1
