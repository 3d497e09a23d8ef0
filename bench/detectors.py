"""Image in, detections out: speed, parity and the first result, beside the stock libraries."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path

import cv2
import torch
from stock import drift, stock, stock_yolo
from timing import show, side_by_side

from mufora.detect import offline
from mufora.detect.detector import Detector

_FIRST = {
    "mufora": "from mufora.detect.detector import Detector; Detector({0!r}, {1!r})([image])",
    "stock": "from stock import stock; stock({0!r}, {1!r})(image)",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="+", type=Path, help="folders of JPEG files")
    parser.add_argument("--model", action="append", required=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--every", type=int, default=1, help="use every Nth image for parity; 0 for none"
    )
    parser.add_argument(
        "--first", action="store_true", help="also time a new process's first result"
    )
    arguments = parser.parse_args()
    device = arguments.device
    native = [
        cv2.imread(str(file))
        for folder in arguments.images
        for file in sorted(folder.glob("*.jpg"))
    ]
    small = [cv2.resize(image, (640, 360)) for image in native]
    for model in arguments.model:
        ours, theirs = Detector(model, device), stock(model, device)
        rivals = {"mufora": lambda image, ours=ours: ours([image]), "stock": theirs}
        with tempfile.TemporaryDirectory() as folder:
            if device == "cpu" and model.endswith(".pt"):
                rivals["OpenVINO export"] = _export(model, Path(folder))
            for title, images in (
                ("640x360", small),
                ("1920x1080", [cv2.resize(native[0], (1920, 1080))]),
            ):
                calls = {
                    name: partial(lambda call, source: call(next(source)), call, cycle(images))
                    for name, call in rivals.items()
                }
                times = side_by_side(calls, *((5, 2) if device == "cpu" else (40, 4)))
                show(f"{Path(model).name} {title} ({ours.describe()['engine']})", times)
        for title, images in (
            {"640x360": small, "own sizes": native}.items() if arguments.every else ()
        ):
            images = images[:: arguments.every]
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                reference = list(map(theirs, images))
            found = drift([ours([image])[0] for image in images], reference)
            print(
                f"  parity on {len(images)} images at {title}: {found}, "
                f"{'holds' if found.holds else 'FAILS'}",
                flush=True,
            )
        if arguments.first:
            start = "import numpy; image = numpy.zeros((360, 640, 3), 'u1'); "
            scripts = {
                name: [
                    sys.executable,
                    "-c",
                    start
                    + code.format(
                        os.path.abspath(model) if os.path.exists(model) else model, device
                    ),
                ]
                for name, code in _FIRST.items()
            }
            calls = {
                name: partial(subprocess.run, script, cwd=Path(__file__).parent, check=True)
                for name, script in scripts.items()
            }
            show("  first result", side_by_side(calls, 2, 0))


def _export(model: str, folder: Path):
    """Ultralytics' own export at its best fixed size for 16:9, held to float32."""
    ov = offline.openvino()
    exported = (
        offline.ultralytics()
        .YOLO(shutil.copy(model, folder))
        .export(format="openvino", imgsz=(384, 640))
    )
    compile_model = ov.Core.compile_model

    def in_float32(core, network, device_name, config):
        return compile_model(
            core, network, device_name, config | {"INFERENCE_PRECISION_HINT": "f32"}
        )

    ov.Core.compile_model = in_float32
    predict = stock_yolo(exported)
    predict(cv2.UMat(360, 640, cv2.CV_8UC3).get())
    ov.Core.compile_model = compile_model
    return predict


if __name__ == "__main__":
    main()
