"""OpenVINO in float32. With a converted model in the cache, torch is never imported."""

import json
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from mufora.cache import cached
from mufora.detect import offline
from mufora.detect.networks import load_network
from mufora.detect.spec import Spec
from mufora.detect.weights import FAMILIES, Weights
from mufora.files import read_json
from mufora.frames import Array, Image

_WHY_NOT = "untraceable.txt"
_PARITY = np.array([1, 1, 1, 1, 0.002])
"""How far a traced network's box, in pixels, and its score may be off."""


class UntraceableError(Exception):
    """Says why, as the end of a sentence."""


class CpuEngine:
    device, precision, name, note = "cpu", "float32", "openvino", ""

    def __init__(self, weights: Weights, streams: int = 1) -> None:
        """With several `streams`, so many images run at once, each on its share of the cores."""
        if why := FAMILIES[weights.family].why_untraceable:
            raise UntraceableError(why)
        folder = cached(weights.engine_folder(version("openvino")), partial(_convert, weights))
        if (folder / _WHY_NOT).exists():
            raise UntraceableError((folder / _WHY_NOT).read_text())
        self.spec = Spec(**read_json(folder / "spec.json"))
        compiled = compiled_for_cpu(folder / "model.xml", streams)
        self._idle, self._threads = SimpleQueue[Any](), ThreadPoolExecutor(streams)
        # OpenVINO's bindings deadlock if two threads make a process's first call together.
        first, *self._held_back = (compiled.create_infer_request() for _ in range(streams))
        self._idle.put(first)

    def __call__(self, images: list[Image]) -> list[Array]:
        if len(images) == 1:
            return [self._run(images[0])]
        return list(self._threads.map(self._run, images))

    def _run(self, image: Image) -> Array:
        prepared, request = self.spec.prepare(image)[None], self._idle.get()
        try:
            return np.asarray(request.infer([prepared], share_inputs=True)[0][0])
        finally:
            others, self._held_back = self._held_back, []
            for idle in (request, *others):
                self._idle.put(idle)


def compiled_for_cpu(model: Any, streams: int = 1) -> Any:
    # Left to itself, OpenVINO picks bfloat16, which shifts scores by 0.01 to 0.04.
    options = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    if streams > 1:
        options["NUM_STREAMS"] = streams
    return offline.openvino().Core().compile_model(model, "CPU", options)


def _convert(weights: Weights, folder: Path) -> None:
    from mufora.detect.torch_engine import run_network

    network, spec = load_network(weights)
    folder.mkdir()
    # Of another shape than the trace saw, which shows sizes that it took for constants.
    probe = spec.prepare(np.random.default_rng(0).integers(256, size=(200, 60, 3), dtype=np.uint8))
    expected = run_network(network, probe)
    try:
        model = _traced(network, spec)
        rows = compiled_for_cpu(model)([probe[None]])[0][0]
    except Exception as error:  # Each step fails in its own way.
        (folder / _WHY_NOT).write_text(f"it cannot be traced ({type(error).__name__})")
        return
    if not _are_alike(rows, expected):
        (folder / _WHY_NOT).write_text("its trace gives other results")
        return
    offline.openvino().save_model(model, folder / "model.xml", compress_to_fp16=False)
    (folder / "spec.json").write_text(json.dumps(asdict(spec)))


def _traced(network: Any, spec: Spec) -> Any:
    import torch

    ov = offline.openvino()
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
    return steps.build()


def _are_alike(rows: Array, expected: Array) -> bool:
    """By their quartiles, since near ties may come in another order."""
    if not rows.size or not expected.size:
        return rows.size == expected.size
    ours, theirs = (np.quantile(one[:5], [0.25, 0.5, 0.75], axis=1) for one in (rows, expected))
    best = abs(rows[4].max() - expected[4].max())
    return bool((np.abs(ours - theirs) <= _PARITY).all() and best <= _PARITY[4])
