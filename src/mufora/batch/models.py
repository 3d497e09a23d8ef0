"""The detectors of a run: ours, and a user's own functions."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mufora.batch.plan import model_names
from mufora.cores import threads
from mufora.detect.detector import Detector, open_detector
from mufora.detect.function import PYTHON, Function, OwnDetector
from mufora.detect.tiling import Detect, detect_tiled
from mufora.frames import Detections, Image
from mufora.frames.classes import ClassNames
from mufora.options import Options


@dataclass(frozen=True)
class Timed:
    found: Detections
    latency_ms: float
    inferences: int


class Models:
    def __init__(self, options: Options, own: Mapping[str, OwnDetector]) -> None:
        detector, names = options.detector, ClassNames(options.source.truth.class_names)
        self.by_name: dict[str, Detector | Function] = {
            name: open_detector(model, detector, names, threads())
            for name, model in zip(model_names(detector.models, own), detector.models, strict=False)
        }
        self.by_name |= {name: Function(name, call, names) for name, call in own.items()}
        self.on_gpu = any("cuda" in facts.get("device", "") for facts in self.describe().values())
        self.takes_batches = self.on_gpu or any(m.is_thread_safe for m in self.by_name.values())

    def describe(self) -> dict[str, Any]:
        return {name: detector.describe() for name, detector in self.by_name.items()}


def has_function(models: Mapping[str, Any]) -> bool:
    """`models` is as `describe` gives it."""
    return any(facts["engine"] == PYTHON for facts in models.values())


def timed(detect: Detect, images: list[Image]) -> list[Timed]:
    start = time.perf_counter()
    found = detect(images) if images else []
    return [Timed(one, 1000 * (time.perf_counter() - start) / len(images), 1) for one in found]


def tiled(detect: Detect, image: Image, size: int) -> Timed:
    start, counts = time.perf_counter(), []

    def counting(images: list[Image]) -> list[Detections]:
        counts.append(len(images))
        return detect(images)

    found = detect_tiled(counting, image, size)
    return Timed(found, 1000 * (time.perf_counter() - start), sum(counts))
