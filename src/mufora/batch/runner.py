"""A whole run without ROS: score every frame, resuming where an earlier attempt ended."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mufora.batch.scoring import Item, OwnDetector, Scorer, keys, model_names
from mufora.errors import InputError
from mufora.evaluate import paper
from mufora.evaluate.rows import Rows
from mufora.evaluate.run_writer import RunWriter
from mufora.files import new_run_folder, read_json, require_new
from mufora.progress import Progress, say, warn
from mufora.settings import Settings
from mufora.sources.opening import open_source
from mufora.sources.sequence import Source

if TYPE_CHECKING:
    from mufora.report.analysis import Analysis


def chosen_frames(settings: Settings) -> tuple[Source, dict[str, Any]]:
    """Return what to score, and what run.json should say of that choice."""
    source = open_source(settings)
    if settings.protocol != "paper":
        return source, {}
    source, facts = paper.sample(source)
    return source, {"paper": facts}


def run_benchmark(settings: Settings, own: Mapping[str, OwnDetector] | None = None) -> "Analysis":
    folder, source = score_into_folder(settings, own or {})
    from mufora.evaluate.run import read_run
    from mufora.report.build import write_report

    return write_report(read_run(folder), source)


def score_into_folder(settings: Settings, own: Mapping[str, OwnDetector]) -> tuple[Path, Source]:
    settings = paper.paper_settings(settings) if settings.protocol else settings
    folder = new_run_folder(settings.out)
    if (
        not (folder / "run.json").exists()
        or read_json(folder / "run.json").get("state") == "complete"
    ):
        require_new(folder)
    source, facts = chosen_frames(settings)
    warn(source.problems)
    planned = list(keys(source, settings, model_names(settings, own)))
    with ExitStack() as stack:
        scorer = _scorer(source, settings, own, stack)
        writer = RunWriter(folder, settings, "benchmark", resume=True)
        total, state = sum(len(row_keys) for _, row_keys in planned), "interrupted"
        try:
            _require_same_models(writer, scorer.describe())
            writer.note(*source.problems)
            writer.save(models=scorer.describe(), planned_frames=total, **facts)
            if writer.done:
                say(f"resuming {folder} after {len(writer.done)} of {total} frames")
            progress = stack.enter_context(Progress(total, len(writer.done)))
            rows_of = scorer.rows(
                [item for item, row_keys in planned if not writer.done.issuperset(row_keys)]
            )
            for rows in stack.enter_context(closing(rows_of)):
                writer.add(rows)
                progress.step(rows.key not in writer.done)
            writer.info["models"], state = scorer.describe(), "complete"
        except Exception:
            state = "failed"
            raise
        finally:
            # With the disk full this fails too, and the first error is the one to tell.
            with suppress(OSError) if state != "complete" else ExitStack():
                writer.close(state)
    warn([problem for problem in writer.info["problems"] if problem not in source.problems])
    return folder, source


def _require_same_models(writer: RunWriter, models: dict[str, Any]) -> None:
    for name, before in writer.info["models"].items():
        now = models.get(name, {})
        if any(before[key] != now.get(key) for key in ("sha256", "precision")):
            raise InputError(
                f"{writer.folder}: was begun with other weights or precision for {name}; "
                "choose another --out"
            )


class _Local:
    def __init__(self, scorer: Scorer, settings: Settings, stack: ExitStack) -> None:
        self._scorer, self.describe = scorer, scorer.describe
        self._show = None
        if settings.video:
            from mufora.view.video import write_video

            self._show = stack.enter_context(write_video(Path(settings.video), settings.threshold))

    def rows(self, items: list[Item]) -> Iterator[Rows]:
        for scored in self._scorer.score(items):
            if self._show:
                self._show(scored.frame, scored.fused)
            yield scored.rows


def _scorer(
    source: Source, settings: Settings, own: Mapping[str, OwnDetector], stack: ExitStack
) -> Any:
    if settings.workers or settings.ray_address:
        from mufora.batch.cluster import Cluster

        return stack.enter_context(closing(Cluster(settings, own)))
    return _Local(Scorer(source, settings, own), settings, stack)
