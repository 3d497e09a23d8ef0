"""Frames in, rows out, without ROS: decoding runs ahead of batched inference."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from mufora.detect.detector import GPU_BATCH, Detector, model_name, pick_device
from mufora.detect.tiling import Detect, detect_tiled
from mufora.errors import InputError
from mufora.evaluate import ball
from mufora.evaluate.ball_labels import BallLabels
from mufora.evaluate.rows import Key, Outcome, Rows, frame_key
from mufora.frames import Detections, Frame, Image
from mufora.frames.classes import common_name
from mufora.frames.frame import LABELS, LEFT
from mufora.fuse.fusion import Fused, fuse, with_lidar_points
from mufora.pipeline.stages import Stages, ahead
from mufora.pipeline.variants import Variant, variants
from mufora.settings import Settings
from mufora.sources.sequence import EVERYTHING, Source

Item = tuple[int, int]
"""The numbers of a sequence and of a frame in it."""
OwnDetector = Callable[[Image], Any]


@dataclass(frozen=True)
class _Job:
    frame: Frame
    variant: Variant
    stamped: bool
    measures: Mapping[tuple[str, str], float]


@dataclass(frozen=True)
class Scored:
    rows: Rows
    frame: Frame
    fused: Fused


def model_names(settings: Settings, own: Mapping[str, OwnDetector]) -> list[str]:
    names = [*map(model_name, settings.models), *own]
    if len(set(names)) < len(names):
        raise InputError("--model: two models have the same name; rename one's file")
    return names or ["none"]


def keys(source: Source, settings: Settings, names: list[str]) -> Iterator[tuple[Item, list[Key]]]:
    """Yield each frame of the source with the keys of its rows."""
    chosen = variants(settings, with_baselines=True)
    for number, sequence in enumerate(source.sequences):
        kinds = [(model, variant.name(sequence.variant)) for variant in chosen for model in names]
        for index in sequence.indices:
            yield (
                (number, index),
                [frame_key(sequence.name, sequence.frame_name(index), *kind) for kind in kinds],
            )


class Scorer:
    def __init__(self, source: Source, settings: Settings, own: Mapping[str, OwnDetector]) -> None:
        self._source, self._settings, self._stages = source, settings, Stages(settings)
        self._variants, self._balls = (
            variants(settings, with_baselines=True),
            BallLabels(source, settings),
        )
        if settings.models and not all(LEFT in sequence.streams for sequence in source.sequences):
            raise InputError(f"{source.name}: has no camera images to detect in; use --model none")
        self._ours = {
            model_name(m): Detector(m, settings.device, settings.precision, settings.min_score)
            for m in settings.models
        }
        self._models: dict[str, Detect] = {
            **self._ours,
            **{name: _one_by_one(call) for name, call in own.items()},
        }
        self._on_gpu = bool(self._ours) and pick_device(settings.device) != "cpu"
        whole = (
            settings.fuse
            or settings.video
            or self._balls
            or any(v.changes_data for v in self._variants)
        )
        self._parts = EVERYTHING if whole else {LEFT, LABELS}

    def describe(self) -> dict[str, Any]:
        return {name: detector.describe() for name, detector in self._ours.items()}

    def score(self, items: Iterable[Item]) -> Iterator[Scored]:
        # On a CPU the model takes all cores, and more threads would only get in its way.
        batch, threads = (
            (GPU_BATCH, min(len(os.sched_getaffinity(0)), 8)) if self._on_gpu else (1, 1)
        )
        depth = max(2 * batch // len(self._variants), 2)
        jobs = (job for jobs in ahead(self._load, items, threads, depth) for job in jobs)
        for detected in ahead(self._detect, iter(lambda: list(islice(jobs, batch)), []), 1, 1):
            yield from (self._finish(*result) for result in detected)

    def _load(self, item: Item) -> list[_Job]:
        sequence, index = self._source.sequences[item[0]], item[1]
        frames = self._stages.apply(
            sequence.frame(index, self._parts), self._variants, sequence.progress(index)
        )
        return [
            _Job(
                with_lidar_points(frame) if self._settings.fuse else frame,
                variant,
                sequence.stamped,
                ball.measure(frame, self._balls.of(frame)),
            )
            for frame, variant in zip(frames, self._variants, strict=True)
        ]

    def _detect(self, jobs: list[_Job]) -> list[tuple[_Job, str, Detections | None, float | None]]:
        results: dict[tuple[int, str], tuple[Detections | None, float | None]] = defaultdict(
            lambda: (None, None)
        )
        images = {i: job.frame.left for i, job in enumerate(jobs) if job.frame.left is not None}
        plain = [i for i in images if not jobs[i].variant.tile]
        for name, detect in self._models.items():
            for group in [plain] * bool(plain) + [[i] for i in images if i not in plain]:
                start, tile = time.perf_counter(), jobs[group[0]].variant.tile
                found = (
                    [detect_tiled(detect, images[group[0]], tile)]
                    if tile
                    else detect([images[i] for i in group])
                )
                each_ms = 1000 * (time.perf_counter() - start) / len(group)
                results |= {(i, name): (one, each_ms) for i, one in zip(group, found, strict=True)}
        return [
            (job, name, *results[i, name])
            for i, job in enumerate(jobs)
            for name in self._models or ["none"]
        ]

    def _finish(
        self, job: _Job, model: str, found: Detections | None, latency_ms: float | None
    ) -> Scored:
        frame, fused = job.frame, Fused(Detections.of() if found is None else found, [])
        if self._settings.fuse:
            fused = fuse(frame, fused.detections, self._settings.threshold)
        outcome = Outcome(
            frame,
            model,
            frame.size,
            job.stamped,
            "unreadable" if frame.unreadable else "ok",
            fused.detections,
            None if latency_ms is None else latency_ms + frame.restore_ms,
            None if found is None else 0.0,
            measures=job.measures,
        )
        return Scored(outcome.rows(), frame, fused)


def _one_by_one(call: OwnDetector) -> Detect:
    def detect(image: Image) -> Detections:
        result = call(image.copy())  # Theirs to draw on.
        found = result if isinstance(result, Detections) else Detections.of(*result)
        return replace(
            found, label=np.array([common_name(str(name)) for name in found.label], object)
        )

    return lambda images: [detect(image) for image in images]
