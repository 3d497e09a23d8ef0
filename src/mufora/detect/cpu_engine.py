"""OpenVINO in float32. With a converted model in the cache, torch is never imported."""

import json
import warnings
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import numpy as np

from mufora.detect import offline
from mufora.detect.networks import load_network
from mufora.detect.spec import Spec
from mufora.detect.weights import Weights
from mufora.files import atomic, read_json
from mufora.frames import Array, Image


class CpuEngine:
    device, precision, name = "cpu", "float32", "openvino"

    def __init__(self, weights: Weights) -> None:
        folder = weights.engine_folder(version("openvino"))
        if not folder.exists():
            try:
                _convert(weights, folder)
            except OSError:
                if not folder.exists():  # Else another process finished first.
                    raise
        self.spec = Spec(**read_json(folder / "spec.json"))
        # Left to itself, OpenVINO picks bfloat16, which shifts scores by 0.01 to 0.04.
        options = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        compiled = offline.openvino().Core().compile_model(folder / "model.xml", "CPU", options)
        self._request = compiled.create_infer_request()

    def __call__(self, images: list[Image]) -> list[Array]:
        prepared = (self.spec.prepare(image)[None] for image in images)
        return [self._request.infer([image], share_inputs=True)[0][0] for image in prepared]


def _convert(weights: Weights, folder: Path) -> None:
    import torch

    ov = offline.openvino()
    network, spec = load_network(weights)
    height, width, _ = spec.prepare(np.zeros((96, 160, 3), np.uint8)).shape
    example = (
        torch.rand(1, 3, *((192, 256) if spec.resize == "shortest" else (height, width))) * 255
    )
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        traced = torch.jit.trace(network, example, check_trace=False)
        model = ov.convert_model(traced, example_input=example, input=[[1, 3, -1, -1]])
    steps = ov.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    steps.input().preprocess().convert_layout(
        ov.Layout("NCHW")
    ).reverse_channels().convert_element_type()
    with atomic(folder) as partial:
        partial.mkdir()
        ov.save_model(steps.build(), partial / "model.xml", compress_to_fp16=False)
        (partial / "spec.json").write_text(json.dumps(asdict(spec)))
