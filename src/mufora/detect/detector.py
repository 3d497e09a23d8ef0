"""A model on the fastest engine that this machine has."""

import ctypes
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import cv2

from mufora.detect.cpu_engine import CpuEngine, UntraceableError
from mufora.detect.function import Function, import_function, is_function
from mufora.detect.spec import Spec
from mufora.detect.weights import EXPORTED, Weights, find_weights
from mufora.errors import InputError
from mufora.frames import Array, Detections, Image
from mufora.frames.classes import ClassNames
from mufora.options import DetectorOptions

GPU_BATCH = 32


class Engine(Protocol):
    spec: Spec
    device: str
    precision: str
    note: str
    """What a user should know of how the model runs, as the end of a sentence."""

    @property
    def name(self) -> str: ...

    def __call__(self, images: list[Image]) -> list[Array]: ...


@cache
def pick_device(wanted: str) -> str:
    """Return `cpu` or `cuda:N`. A GPU that was asked for is never replaced by the CPU."""
    count = 0 if wanted == "cpu" else _gpu_count()
    if wanted == "cpu" or (wanted == "auto" and not count):
        return "cpu"
    index = int(wanted.partition(":")[2] or 0)
    if index >= count:
        raise InputError(f"--device {wanted}: torch finds {count or 'no'} GPUs; use --device cpu")
    return f"cuda:{index}"


def _gpu_count() -> int:
    try:
        ctypes.CDLL("libcuda.so.1")  # Without a driver, spare the seconds of importing torch.
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def model_name(model: str) -> str:
    """The name under which a model's rows are kept."""
    path = Path(model).absolute()
    return path.name if path.is_dir() else path.name.removesuffix(".pt").removesuffix(".pth")


class Detector:
    """Calls take a list of BGR images of any sizes and return each one's detections."""

    def __init__(
        self,
        model: str,
        device: str = "auto",
        precision: str = "auto",
        min_score: float = 0.05,
        streams: int = 1,
    ) -> None:
        """On a CPU, several `streams` get through more images, and take longer for each."""
        pick_device(device)  # Before any download.
        self._weights, self._min_score = find_weights(model), min_score
        self._engine = _engine_for(self._weights, device, precision, streams)
        self.is_thread_safe = isinstance(self._engine, CpuEngine)

    def __call__(self, images: list[Image]) -> list[Detections]:
        if self._engine.spec.grey:
            images = [cv2.merge([cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)] * 3) for image in images]
        batches = defaultdict(list)
        for position, image in enumerate(images):  # A GPU's batch has one size.
            batches[None if self._engine.device == "cpu" else image.shape].append(position)
        found = {}
        for positions in batches.values():
            outputs = self._engine([images[position] for position in positions])
            for position, output in zip(positions, outputs, strict=True):
                height, width = images[position].shape[:2]
                found[position] = self._engine.spec.read(output, height, width, self._min_score)
        return [found[position] for position in range(len(images))]

    def compile(self, batch: int, height: int, width: int) -> None:
        """Build the GPU's fastest kernels for one shape, unless the cache has them."""
        if compile_now := getattr(self._engine, "compile", None):
            compile_now(batch, height, width)

    def describe(self) -> dict[str, Any]:
        engine = self._engine
        return {
            "sha256": self._weights.sha256,
            "device": engine.device,
            "precision": engine.precision,
            "engine": engine.name,
            "classes": engine.spec.classes,
            **({"note": engine.note} if engine.note else {}),
        }


def open_detector(
    model: str, options: DetectorOptions, names: ClassNames, streams: int = 1
) -> Detector | Function:
    """Return whatever `--model` names."""
    if is_function(model):
        return Function(model, import_function(model), names)
    return Detector(model, options.device, options.precision, options.min_score, streams)


def _engine_for(weights: Weights, wanted: str, precision: str, streams: int) -> Engine:
    if weights.family == EXPORTED:
        from mufora.detect.exported.engine import ExportedEngine

        if wanted.startswith("cuda"):
            raise InputError(
                f"--device {wanted}: {weights.path.name} runs on the CPU; drop --device, or give "
                "its torch weights"
            )
        return ExportedEngine(weights)
    if (device := pick_device(wanted)) != "cpu":
        from mufora.detect.cuda_engine import CudaEngine

        return CudaEngine(weights, device, half=precision == "auto")
    try:
        return CpuEngine(weights, streams)
    except UntraceableError as why:
        from mufora.detect.torch_engine import TorchEngine

        return TorchEngine(weights, str(why))
