"""A whole search: the reference, the choice of sightings, their limits and their pictures."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace

import pandas as pd

from mufora.batch import cluster, resuming
from mufora.batch.models import Models, has_function
from mufora.detect.function import OwnDetector
from mufora.errors import InputError
from mufora.evaluate.baseline import read_baseline
from mufora.evaluate.csv_files import write_table
from mufora.evaluate.limits import limits_table
from mufora.evaluate.regression import save_comparison
from mufora.evaluate.run import read_run
from mufora.evaluate.run_writer import RunWriter, earlier_attempt
from mufora.evaluate.sightings import labelled
from mufora.evaluate.tables import LIMITS
from mufora.files import REFERENCE, STACK_LOG, new_run_folder, require_new
from mufora.frames.classes import ClassNames, not_emitted
from mufora.options import Options
from mufora.pipeline.fingerprint import inputs_hash
from mufora.pipeline.reportable import require_emitted, wanted_classes
from mufora.progress import say, warn
from mufora.report.answer import Answer
from mufora.report.limit_page import write_limit_report
from mufora.search.by_model import Searcher, search_images
from mufora.search.by_stack import StackSearch
from mufora.search.choice import chosen
from mufora.search.evidence import save_evidence
from mufora.search.reference import Reference, reference_for
from mufora.search.subject import is_stack, require_one_subject
from mufora.sources.cameras import require_cameras, unscored_cameras
from mufora.sources.opening import open_source
from mufora.sources.sequence import Source

_CLEAR_AIR = (None, "dry")


def run_limit(options: Options, own: Mapping[str, OwnDetector] | None = None) -> Answer:
    own = own or {}
    if options.source.source == "hall" and not options.source.sequence:
        options = options.changed(sequence=("street",))
    require_one_subject(options, own)
    baseline = read_baseline(options, "limit")
    folder = new_run_folder(options.output.out)
    earlier = earlier_attempt(folder, options, "limit")
    if earlier is None:
        require_new(folder, but=(STACK_LOG,))
    recorded = open_source(options.source)
    _in_clear_air(recorded)
    warn(recorded.problems)
    inputs = inputs_hash(recorded, options)
    models = None
    if not is_stack(options):
        require_cameras(recorded)
        models = Models(options, own)
    described = models.describe() if models else {}
    if earlier:
        resuming.require_same_inputs(folder, earlier, inputs, described)
        say(f"resuming {folder}")
    writer = RunWriter(folder, options.as_parameters(), "limit", earlier)
    with writer.until_complete():
        if not writer.done and (not models or has_function(described)):  # It may have changed.
            shutil.rmtree(folder / REFERENCE, ignore_errors=True)
            writer.info.pop("reference", None)
        writer.save(models=described, inputs_hash=inputs)
        reference = reference_for(options, own, recorded, folder, baseline)
        source, notes = _in_clear_air(open_source(reference.options.source))
        require_emitted(described, wanted_classes(source, options), options)
        writer.note(*source.problems)
        if "reference" not in writer.info:
            writer.info["inferences"] += reference.facts.get("inferences", 0)
            writer.save(reference=reference.facts, notes=notes)
        sightings = _search(source, reference, own, models, writer)
        run = read_run(folder)
        limits = limits_table(run, sightings)
        write_table(folder / f"{LIMITS}.csv", limits)
        evidence = save_evidence(run, source, options)
        writer.save(unfinished=len(sightings) - len(limits), evidence=evidence)
    warn([problem for problem in writer.info["problems"] if problem not in source.problems])
    run = replace(run, info=writer.info)
    if baseline:
        save_comparison(baseline, run, source)
    write_limit_report(answer := Answer(run))
    return answer


def _in_clear_air(source: Source) -> tuple[Source, list[str]]:
    """Return the sequences that have clear frames, and notes on what is left out."""
    counts = {
        s: sum(s.conditions_at(index).weather in _CLEAR_AIR for index in s.indices)
        for s in source.sequences
    }
    if not any(counts.values()):
        raise InputError(
            f"{source.name}: has no frame in clear air to start from; `mufora benchmark` scores "
            "recorded weather"
        )
    notes = []
    if others := sum(len(s.indices) - count for s, count in counts.items()):
        notes.append(f"{others} frames were recorded in fog, rain or snow, and are left out.")
    return replace(source, sequences=[s for s, count in counts.items() if count]), notes


def _search(
    source: Source,
    reference: Reference,
    own: Mapping[str, OwnDetector],
    models: Models | None,
    writer: RunWriter,
) -> pd.DataFrame:
    """Return the sightings whose limits were searched."""
    options = reference.options
    names = ClassNames(options.source.truth.class_names)
    stack = StackSearch(source, options, writer) if models is None else None
    every = stack.clear_sightings() if stack else labelled(source, names, options.scoring.scope)
    frames = pd.DataFrame(_frames(source), columns=["sequence", "frame", "index", "is_clear"])
    every = every.merge(frames.astype({"sequence": str, "frame": str}), how="left")
    # A stack may get frames of its own, from the scans. Those go by their sequence.
    is_clear = every.is_clear.fillna(every.sequence.map(frames.groupby("sequence").is_clear.all()))
    every = every[is_clear.astype(bool)]
    if classes := names.renamed(options.scoring.classes):
        every = every[every.label.isin(classes)]
    elif lacking := not_emitted(writer.info["models"], set(every.label), names):
        every = every[~every.label.isin(lacking)]
    sightings = every if stack else chosen(every)  # A stack gets all frames anyway.
    writer.save(sightings={"all": len(every), "chosen": len(sightings)})
    if stack:
        stack.search(sightings)
    elif models:
        writer.save(notes=list(dict.fromkeys(writer.info["notes"] + _unlabelled(source))))
        with _workers(source, options, own, models) as workers:
            search_images(
                workers,
                every,
                sightings,
                reference,
                writer,
                may_differ=has_function(models.describe()),
            )
    return sightings


def _frames(source: Source) -> Iterator[tuple[str, str, int, bool]]:
    for sequence in source.sequences:
        for index in sequence.indices:
            is_clear = sequence.conditions_at(index).weather in _CLEAR_AIR
            yield sequence.name, sequence.frame_name(index), index, is_clear


def _unlabelled(source: Source) -> list[str]:
    missing: dict[str, int] = {}
    for sequence in source.sequences:
        for index in sequence.indices:
            for camera in sequence.scored - sequence.labels_at(index)[0].keys():
                if sequence.stamp_of(camera, index) is not None:
                    missing[camera] = missing.get(camera, 0) + 1
    notes = [
        f"{count} images of camera {camera} have no labels or are unreadable, and are not tested."
        for camera, count in missing.items()
    ]
    return unscored_cameras(source) + notes


@contextmanager
def _workers(
    source: Source, options: Options, own: Mapping[str, OwnDetector], models: Models
) -> Iterator[cluster.Workers]:
    def start() -> Searcher:
        return Searcher(open_source(options.source), options, Models(options, own))

    if cluster.is_wanted(options):
        with closing(cluster.Cluster(options, start)) as workers:
            yield workers
    else:
        yield Searcher(source, options, models)
