"""A whole run without ROS: score every frame, resuming where an earlier attempt ended."""

from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mufora.batch import cluster, resuming
from mufora.batch.cluster import Workers
from mufora.batch.models import has_function
from mufora.batch.plan import Item, chosen_frames, model_names, planned_rows
from mufora.batch.scoring import Scorer
from mufora.detect.function import OwnDetector
from mufora.evaluate.rows import Rows
from mufora.evaluate.run_writer import RunWriter, earlier_attempt
from mufora.files import new_run_folder
from mufora.options import Options
from mufora.pipeline.fingerprint import inputs_hash
from mufora.pipeline.reportable import require_emitted, wanted_classes
from mufora.progress import Progress, say, warn
from mufora.sources.ball_labels import BallLabels
from mufora.sources.cameras import unscored_cameras
from mufora.sources.paper import paper_options
from mufora.sources.sequence import Source

if TYPE_CHECKING:
    from mufora.report.analysis import Analysis


def run_benchmark(options: Options, own: Mapping[str, OwnDetector] | None = None) -> "Analysis":
    options = paper_options(options) if options.paper.protocol else options
    baseline = None
    if options.against.baseline:
        from mufora.evaluate.baseline import read_baseline

        baseline = read_baseline(options, "benchmark")
    folder, source = score_into_folder(options, own or {})
    # Only now, since they are slow to import.
    from mufora.batch.pictures import save_worst
    from mufora.evaluate.regression import save_comparison
    from mufora.evaluate.run import read_run
    from mufora.report.analysis import Analysis
    from mufora.report.build import write_report

    analysis = Analysis(read_run(folder))
    save_worst(analysis.trials, source, options)
    if baseline:
        save_comparison(baseline, analysis.run, source)
    write_report(analysis)
    return analysis


def score_into_folder(options: Options, own: Mapping[str, OwnDetector]) -> tuple[Path, Source]:
    folder = new_run_folder(options.output.out)
    earlier = earlier_attempt(folder, options, "benchmark")
    source, facts = chosen_frames(options)
    warn(source.problems)
    planned = dict(planned_rows(source, options, model_names(options.detector.models, own)))
    inputs = inputs_hash(source, options, BallLabels(source, options.paper.ball_labels).files)
    total = sum(map(len, planned.values()))
    with ExitStack() as stack:
        workers = _workers(source, options, own, stack)
        require_emitted(workers.describe(), wanted_classes(source, options), options)
        if earlier:
            resuming.require_same_inputs(folder, earlier, inputs, workers.describe())
        writer = RunWriter(folder, options.as_parameters(), "benchmark", earlier)
        with writer.until_complete():
            finished = {item for item, keys in planned.items() if writer.done.issuperset(keys)}
            if writer.done and has_function(workers.describe()):
                resuming.require_same_results(folder, sorted(finished), workers.rows)
            writer.note(*source.problems)
            facts |= {
                "planned_frames": total,
                "inputs_hash": inputs,
                "notes": unscored_cameras(source),
            }
            writer.save(models=workers.describe(), **facts)
            if writer.done:
                say(f"resuming {folder} after {len(writer.done)} of {total} frames")
            progress = stack.enter_context(Progress(total, len(writer.done)))
            left = [item for item in planned if item not in finished]
            for rows in stack.enter_context(closing(workers.rows(left))):
                writer.add(rows)
                progress.step(rows.key not in writer.done)
            writer.info["models"] = workers.describe()
    warn([problem for problem in writer.info["problems"] if problem not in source.problems])
    writer.require_scored()
    return folder, source


class _ThisProcess:
    def __init__(self, scorer: Scorer, video: str, stack: ExitStack) -> None:
        self._scorer, self._show = scorer, None
        if video:
            from mufora.view.video import write_video

            self._show = stack.enter_context(write_video(Path(video)))

    def describe(self) -> dict[str, Any]:
        return self._scorer.describe()

    def rows(self, items: list[Item]) -> Generator[Rows, None, None]:
        for scored in self._scorer.score(items):
            if self._show:
                self._show(scored.scene)
            yield from scored.rows


def _workers(
    source: Source, options: Options, own: Mapping[str, OwnDetector], stack: ExitStack
) -> Workers:
    if cluster.is_wanted(options):

        def start() -> Workers:
            return _ThisProcess(Scorer(chosen_frames(options)[0], options, own), "", ExitStack())

        return stack.enter_context(closing(cluster.Cluster(options, start)))
    return _ThisProcess(Scorer(source, options, own), options.output.video, stack)
