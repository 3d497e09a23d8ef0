"""Pairs a run with an earlier one, on the earlier one's objects."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mufora.errors import InputError
from mufora.evaluate.conditions import split_variant
from mufora.evaluate.levels import CLEAR
from mufora.evaluate.limits import SIGHTING, frames_by_step, read_limits
from mufora.evaluate.matching import UNMATCHED, match
from mufora.evaluate.rows import NO_MODEL, UNREADABLE
from mufora.evaluate.run import Run, detections_by_row, read_run
from mufora.evaluate.sightings import VIEW, labelled_in, seen_in_clear
from mufora.frames.detections import ANY_CLASS
from mufora.frames.frame import RECORDED
from mufora.options import Options
from mufora.sources.sequence import Source
from mufora.weather.sensor_model import load_sensor_model

PAIR_COLUMNS = ["model", *SIGHTING, "label", "range_m", "variant", "before", "after"]
"""`after` is missing where today's run did not try it."""


def read_baseline(options: Options, command: str) -> Run | None:
    """Refuse, before anything runs, one that could not be compared."""
    if not options.against.baseline:
        return None
    run = read_run(Path(options.against.baseline))
    name, settings = f"--baseline {run.folder}", run.info["settings"]
    if not run.finished:
        raise InputError(f"{name}: did not finish; resume it first")
    if (run.info["command"] == "limit") != (command == "limit"):
        wanted = "limit" if command == "limit" else "benchmark, replay or check"
        raise InputError(f"{name}: is of another kind; give a run of {wanted}")
    if command == "limit" and settings["vary"] != options.limit.vary:
        raise InputError(f"{name}: varied {settings['vary']}; add --vary {settings['vary']}")
    if command == "limit" and options.against.reference not in ("auto", settings["reference"]):
        raise InputError(f"{name}: its objects are the ones that are judged; drop --reference")
    if (run.frames.model == NO_MODEL).all() and command != "limit":
        raise InputError(f"{name}: has no results; give a run of a model or a stack")
    weather = options.weather
    if command == "limit" or weather.fog or weather.rain or weather.snow:
        ours = load_sensor_model(weather.sensor_model).model_dump(mode="json")
        if run.info.get("sensor_model") != ours or any(
            settings.get(key, 0) != getattr(weather, key) for key in ("patchiness", "lens_drops")
        ):
            raise InputError(
                f"{name}: its weather was made otherwise; give its --sensor-model, --patchiness "
                "and --lens-drops, or take a new baseline"
            )
    return run


def paired_limits(baseline: Run, run: Run) -> pd.DataFrame:
    """`before` and `after` are the steps at which each sighting is last found."""
    before, after = read_limits(baseline), read_limits(run)
    keys = [*SIGHTING, "label"]
    pairs = before.rename(columns={"found": "before"}).merge(
        after[keys].assign(after=after.found), "left", keys
    )
    pairs = pairs.assign(model=next(iter(after.model), ""))
    return pairs.loc[(pairs.before >= CLEAR) | (pairs.after >= CLEAR), PAIR_COLUMNS]


def clear_part(search: Run) -> Run:
    frames = frames_by_step(search).query("step == @CLEAR")
    return replace(search, frames=frames.assign(variant=RECORDED))


def paired_hits(baseline: Run, run: Run, source: Source) -> pd.DataFrame:
    """`before` and `after` are 1 for a hit. `check` has no need to play clear air."""
    objects, tables = _objects(baseline, source), []
    common = set(run.frames.variant) | set(baseline.frames.variant[~is_clear(baseline.frames)])
    for old, new in _paired_models(baseline, run):
        before, after = _hits(baseline, old, objects), _hits(run, new, objects)
        keys = ["number", "variant"]
        pairs = before[before.variant.isin(common)].merge(after, "left", keys, suffixes=("", "_"))
        pairs = pairs.rename(columns={"hit": "before", "hit_": "after"}).join(objects, on="number")
        tables.append(pairs.assign(model=new, object=pairs.track))
    pairs = pd.concat(tables, ignore_index=True)
    pairs["label"] = pairs.label.replace(ANY_CLASS, baseline.classes[0])
    return pairs.loc[(pairs.before > 0) | (pairs.after > 0), PAIR_COLUMNS]


def is_clear(pairs: pd.DataFrame) -> pd.Series:
    """Whether no random weather stands between the two sides."""
    return pairs.variant.map({v: not split_variant(v)[0] for v in pairs.variant.unique()}) == 1


def _paired_models(baseline: Run, run: Run) -> Iterator[tuple[str, str]]:
    before = list(baseline.frames.model.unique())
    for name in run.frames.model.unique():
        if name not in before and len(before) > 1:
            raise InputError(
                f"--baseline {baseline.folder}: has several models, and none is {name}; give a "
                "run of one"
            )
        yield name if name in before else before[0], name


def _objects(baseline: Run, source: Source) -> pd.DataFrame:
    if (baseline.frames.truth == "").all():
        found = seen_in_clear(baseline, source)[0]
        objects = found[found.steady].assign(truth="labels", counts=1)
    else:
        objects = labelled_in(baseline, source).assign(counts=1)
        objects = objects.merge(
            baseline.frames[[*VIEW, "truth"]].query("truth != ''").drop_duplicates(VIEW)
        )
    stated_m = baseline.frames.drop_duplicates(VIEW).set_index(VIEW).distance_m
    range_m = objects.join(stated_m, on=VIEW).distance_m.fillna(objects.range_m)
    return objects.assign(range_m=range_m).reset_index(drop=True)


def _hits(run: Run, model: str, objects: pd.DataFrame) -> pd.DataFrame:
    """Return for each object, by its `number`, and each variant of its frame, whether it is hit."""
    frames = run.frames[(run.frames.model == model) & (run.frames.status != UNREADABLE)]
    wanted = objects.reset_index(names="number").merge(
        frames[[*VIEW, "variant"]].reset_index(names="row")
    )
    places = wanted.groupby("row").indices
    found = detections_by_row(run.confident, places)
    labels, hit = detections_by_row(wanted, places), np.zeros(len(wanted))
    in_3d, are_regions = bool(run.info.get("results_in_3d")), wanted.truth.to_numpy() == "regions"
    for row, own in places.items():
        label_of = match(found[row], labels[row], are_regions[own[0]], in_3d).label_of
        hit[own[label_of[label_of != UNMATCHED]]] = 1
    return wanted[["number", "variant"]].assign(hit=hit)
