"""Frames in, rows out, without ROS: decoding runs ahead of batched inference."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from mufora.batch.models import Models, Timed, tiled, timed
from mufora.batch.plan import Item
from mufora.cores import threads
from mufora.detect.detector import GPU_BATCH
from mufora.detect.function import OwnDetector
from mufora.evaluate import ball
from mufora.evaluate.rows import NO_MODEL, OK, UNREADABLE, Outcome, Rows, rows_of, scored_targets
from mufora.frames import Frame
from mufora.frames.classes import ClassNames
from mufora.frames.rig import VEHICLE
from mufora.fuse.fusion import Fused, fuse, with_lidar_points
from mufora.options import Options
from mufora.pipeline.ahead import ahead
from mufora.pipeline.stages import Stages
from mufora.pipeline.variants import variants
from mufora.sources.ball_labels import BallLabels
from mufora.sources.cameras import require_cameras
from mufora.sources.sequence import Source
from mufora.view.scene import Scene


@dataclass(frozen=True)
class _Job:
    """A frame in one variant."""

    frame: Frame
    tile: int | None
    measures: Mapping[tuple[str, str], float]
    results: dict[tuple[str, str], Timed] = field(default_factory=dict)
    """By model and camera, once it has been through the models."""


@dataclass(frozen=True)
class Scored:
    """What one model made of a frame."""

    rows: list[Rows]
    scene: Scene


class Scorer:
    def __init__(self, source: Source, options: Options, own: Mapping[str, OwnDetector]) -> None:
        if options.detector.models or own:
            require_cameras(source)
        self._source, self._scoring, self._stages = source, options.scoring, Stages.of(options)
        self._names = ClassNames(options.source.truth.class_names)
        self._variants = variants(options, with_baselines=True)
        self._balls = BallLabels(source, options.paper.ball_labels)
        self._models = Models(options, own)
        self._makes_video = bool(options.output.video)
        changes_data = any(variant.changes_data for variant in self._variants)
        self._only_images = not (
            options.scoring.fuse or options.output.video or self._balls or changes_data
        )

    def describe(self) -> dict[str, Any]:
        return self._models.describe()

    def score(self, items: Iterable[Item]) -> Iterator[Scored]:
        cameras = max(1, *(len(sequence.scored) for sequence in self._source.sequences))
        # On a CPU the model takes all cores, and more loaders would get in its way.
        images, loaders = (GPU_BATCH, threads()) if self._models.on_gpu else (2 * threads(), 1)
        batch = max(images // cameras, 1) if self._models.takes_batches else 1
        depth = max(2 * batch // len(self._variants), 2)
        jobs = (job for jobs in ahead(self._load, items, loaders, depth) for job in jobs)
        for detected in ahead(self._detect, iter(lambda: list(islice(jobs, batch)), []), 1, 1):
            for job in detected:
                yield from (
                    self._finish(job, model) for model in self._models.by_name or [NO_MODEL]
                )

    def _load(self, item: Item) -> list[_Job]:
        sequence, jobs = self._source.sequences[item[0]], []
        recorded = sequence.frame(item[1], only_images=self._only_images)
        frames = self._stages.apply(recorded, self._variants, sequence)
        for frame, variant in zip(frames, self._variants, strict=True):
            measures = ball.measure(frame, self._balls.of(frame))
            jobs.append(
                _Job(
                    with_lidar_points(frame) if self._scoring.fuse else frame,
                    variant.tile,
                    measures,
                )
            )
        return jobs

    def _detect(self, jobs: list[_Job]) -> list[_Job]:
        images = [
            (job, name) for job in jobs for name in job.frame.scored if name in job.frame.views
        ]
        whole = [(job, camera) for job, camera in images if not job.tile]
        for model, detect in self._models.by_name.items():
            results = timed(detect, [job.frame.views[camera].image for job, camera in whole])
            for (job, camera), result in zip(whole, results, strict=True):
                job.results[model, camera] = result
            for job, camera in images:
                if job.tile:
                    job.results[model, camera] = tiled(
                        detect, job.frame.views[camera].image, job.tile
                    )
        return jobs

    def _finish(self, job: _Job, model: str) -> Scored:
        frame, scoring, fused, outcomes = job.frame, self._scoring, {}, list[Outcome]()
        for camera in frame.scored:
            measures = {} if outcomes else job.measures
            result = job.results.get((model, camera))
            if result is None:
                status = OK if camera in frame.views else UNREADABLE
                outcomes.append(Outcome(frame, camera, model, status, measures=measures))
                continue
            fused[camera] = Fused(result.found)
            if scoring.fuse:
                fused[camera] = fuse(frame, camera, result.found, scoring.threshold)
            outcomes.append(
                Outcome(
                    frame,
                    camera,
                    model,
                    found=fused[camera].detections,
                    latency_ms=result.latency_ms + frame.restore_ms / len(frame.scored),
                    result_age_ms=0.0,
                    inferences=result.inferences,
                    measures=measures,
                )
            )
        if model == NO_MODEL and not frame.scored:
            outcomes.append(Outcome(frame, VEHICLE, model, measures=job.measures))
        rows = [rows_of(outcome, scoring, self._names) for outcome in outcomes]
        is_shown = self._makes_video and model != NO_MODEL
        targets = scored_targets(outcomes, scoring, self._names) if is_shown else {}
        scene = Scene(frame, fused, [], scoring.threshold, targets)
        return Scored(rows, scene.renamed(self._names.rename) if is_shown else scene)
