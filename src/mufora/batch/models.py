"""The detectors of a run: ours, and a user's own functions."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mufora.batch.own_detector import OwnDetector, code_hash, one_by_one
from mufora.batch.plan import model_names
from mufora.detect.detector import Detector, pick_device
from mufora.detect.tiling import Detect, detect_tiled
from mufora.frames import Detections, Image
from mufora.options import DetectorOptions


@dataclass(frozen=True)
class Timed:
    found: Detections
    latency_ms: float
    inferences: int


class Models:
    def __init__(self, options: DetectorOptions, own: Mapping[str, OwnDetector]) -> None:
        self._own = own
        self._ours = {
            name: Detector(model, options.device, options.precision, options.min_score)
            for name, model in zip(model_names(options.models, own), options.models, strict=False)
        }
        self.by_name: dict[str, Detect] = {
            **self._ours,
            **{name: one_by_one(call) for name, call in own.items()},
        }
        self.has_python = any(own["engine"] == "python" for own in self.describe().values())
        """Then no hash covers what it loads."""
        self.on_gpu = bool(self._ours) and pick_device(options.device) != "cpu"

    def describe(self) -> dict[str, Any]:
        own = {
            name: {"sha256": code_hash(call), "engine": "python"}
            for name, call in self._own.items()
        }
        return {name: detector.describe() for name, detector in self._ours.items()} | own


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
