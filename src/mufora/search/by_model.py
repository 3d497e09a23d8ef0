"""The search with a model. All objects of an image share each inference."""

import math
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import pandas as pd

from mufora.batch.cluster import Workers
from mufora.batch.models import Models, Timed, tiled, timed
from mufora.batch.resuming import require_same_results
from mufora.cores import threads
from mufora.evaluate.levels import CLEAR, next_step
from mufora.evaluate.limits import brackets
from mufora.evaluate.rows import UNREADABLE, Outcome, Rows, rows_of
from mufora.evaluate.run import detections_by_row, read_run
from mufora.evaluate.run_writer import RunWriter
from mufora.evaluate.sightings import VIEW
from mufora.frames import Detections, Frame
from mufora.frames.classes import ClassNames
from mufora.options import Options
from mufora.pipeline.ahead import ahead
from mufora.pipeline.stages import Stages
from mufora.pipeline.variants import Variant, variants
from mufora.progress import Progress
from mufora.search.reference import Reference
from mufora.search.subject import variant_at
from mufora.sources.sequence import Source


@dataclass(frozen=True)
class Task:
    """One camera's image, and the objects in it whose limits are wanted."""

    sequence: str
    index: int
    camera: str
    objects: tuple[str, ...]
    clear: Detections | None = None
    """What the model finds in it, if that is known."""


class Searcher:
    def __init__(self, source: Source, options: Options, models: Models) -> None:
        self._sequences = {sequence.name: sequence for sequence in source.sequences}
        self._options, self._stages = options, Stages.of(options)
        self._names = ClassNames(options.source.truth.class_names)
        self._models = models
        ((self._name, self._detect),) = self._models.by_name.items()
        self._model_threads = ThreadPoolExecutor(threads() if self._detect.is_thread_safe else 1)

    def describe(self) -> dict[str, Any]:
        return self._models.describe()

    def rows(self, items: list[Task]) -> Generator[Rows, None, None]:
        """While the model sees one image, the weather of others is made."""
        for rows in ahead(self._search, items, threads(), 2 * threads()):
            yield from rows

    def _search(self, task: Task) -> list[Rows]:
        sequence = self._sequences[task.sequence]
        if not task.objects and not (clear := variant_at(CLEAR, self._options)).changes_data:
            frame = sequence.frame(task.index, [task.camera], only_images=True)
            (frame,) = self._stages.apply(frame, [clear], sequence)
            return [self._try(frame, task.camera, clear.tile, task.clear)]
        only_images = "physical" not in self._options.remedies.dehaze
        frame_in = self._stages.varying(
            sequence.frame(task.index, [task.camera]), sequence, only_images
        )
        tried: dict[int, Rows] = {}
        step: int | None = CLEAR
        while step is not None:
            variant, known = variant_at(step, self._options), None if tried else task.clear
            tried[step] = self._try(frame_in(variant), task.camera, variant.tile, known)
            if tried[step].status == UNREADABLE:
                break
            scores = [
                {at: rows.scores.get(name, math.nan) for at, rows in tried.items()}
                for name in task.objects
            ]
            step = next_step(scores, self._options.scoring.threshold)
        return list(tried.values())

    def _try(self, frame: Frame, camera: str, tile: int | None, known: Detections | None) -> Rows:
        outcome = Outcome(frame, camera, self._name, UNREADABLE)
        if camera in frame.views and known is not None:
            outcome = Outcome(frame, camera, self._name, found=known)
        elif camera in frame.views:
            image, detect = frame.views[camera].image, self._detect
            result: Timed = self._model_threads.submit(
                lambda: tiled(detect, image, tile) if tile else timed(detect, [image])[0]
            ).result()
            outcome = Outcome(
                frame,
                camera,
                self._name,
                found=result.found,
                latency_ms=result.latency_ms + frame.restore_ms,
                inferences=result.inferences,
            )
        return rows_of(outcome, self._options.scoring, self._names)


def search_images(
    workers: Workers,
    every: pd.DataFrame,
    sightings: pd.DataFrame,
    reference: Reference,
    writer: RunWriter,
    may_differ: bool,
) -> None:
    """Try `every` sighting in clear air, and search the limits of `sightings`.

    An image that an earlier attempt left unfinished is searched again from the start. A detector
    that `may_differ` from that attempt's has to repeat some of its results first.
    """
    earlier = read_run(writer.folder)
    begun = set(earlier.frames[VIEW].itertuples(index=False, name=None))
    ended = brackets(earlier, sightings).query("lost - found == 1").groupby(VIEW).size().to_dict()
    wanted = sightings.groupby(VIEW).object.agg(tuple).to_dict()
    clear, done, tasks = _clear_results(reference, every), list[Task](), list[Task]()
    for view, index in every.groupby(VIEW, sort=False)["index"].first().items():
        task = Task(view[0], int(index), view[2], wanted.get(view, ()), clear.get(view))
        is_done = view in begun and ended.get(view, 0) == len(task.objects)
        (done if is_done else tasks).append(task)
    if may_differ and done:
        require_same_results(writer.folder, [replace(t, clear=None) for t in done], workers.rows)
    with Progress(len(done) + len(tasks), len(done), "images") as progress:
        for _, of_image in groupby(workers.rows(tasks), lambda r: (*r.key[:2], r.key[-1])):
            for rows in of_image:
                writer.add(rows)
            progress.step()


def _clear_results(reference: Reference, sightings: pd.DataFrame) -> dict[Any, Detections]:
    """Spare the inferences that finding the objects has made already."""
    run = reference.own_run
    if run is None or variants(reference.options) != [Variant()]:
        return {}
    frames = run.frames[VIEW].reset_index(names="row").merge(sightings[VIEW].drop_duplicates())
    found = detections_by_row(run.detections, frames.row)
    return {tuple(view): found[row] for row, *view in frames.itertuples(index=False)}
