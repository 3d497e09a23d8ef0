"""What a model made of one sensor's part of a frame, as rows of the run folder."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from mufora.evaluate.matching import UNMATCHED, Matching, match, within_scope
from mufora.evaluate.tables import Key, csv_lines, guarded, row_key
from mufora.frames import Array, Detections, Frame
from mufora.frames.classes import ClassNames
from mufora.frames.rig import VEHICLE
from mufora.options import ScoringOptions

OK, UNANSWERED, DROPPED, UNREADABLE = "ok", "unanswered", "dropped", "unreadable"
NO_MODEL = "none"
_NOTHING = Detections.of()


@dataclass(frozen=True)
class Outcome:
    frame: Frame
    sensor: str
    model: str
    status: str = OK
    found: Detections | None = None
    in_3d: bool = False
    """Whether the results were solids, which are matched by their position."""
    latency_ms: float | None = None
    result_age_ms: float | None = None
    timed_out: tuple[str, ...] = ()
    inferences: int = 0
    faults: tuple[str, ...] = ()
    """What was wrong with the result message."""
    measures: Mapping[tuple[str, str], float] = field(default_factory=dict)
    """By the sensor that was measured, and the measure."""


@dataclass(frozen=True)
class Rows:
    key: Key
    status: str
    lines: Mapping[str, str]
    """By table."""
    inferences: int
    problems: tuple[str, ...]
    scores: Mapping[str, float] = field(default_factory=dict)
    """Of the detection on each target that has one, whatever the threshold."""


def object_ids(labels: Detections, frame_name: str) -> list[str]:
    """A label without an id of its own is a new object in each frame."""
    counts = Counter(labels.id.tolist())
    return [
        name if name and counts[name] == 1 else f"{frame_name}#{place + 1}"
        for place, name in enumerate(labels.id.tolist())
    ]


def _matched(
    outcome: Outcome, scoring: ScoringOptions, names: ClassNames
) -> tuple[Detections, Detections, Matching, list[str]]:
    """Return the results, the labels, how they match, and what is in doubt."""
    frame, sensor = outcome.frame, outcome.sensor
    found = (outcome.found or _NOTHING).renamed(names.rename)
    labels = frame.labels[sensor].renamed(names.rename) if sensor in frame.labels else None
    matching = match(found, labels, frame.labels_are_regions, outcome.in_3d)
    labels, placed = labels or _NOTHING, _base_from(frame, sensor)
    return found, labels, *within_scope(matching, found, labels, placed, scoring.scope)


def scored_targets(
    outcomes: Iterable[Outcome], scoring: ScoringOptions, names: ClassNames
) -> dict[str, Detections]:
    """Return by sensor the labels that count, with the score of the detection on each, or 0."""
    targets, wanted = {}, names.renamed(scoring.classes)
    for outcome in outcomes:
        if outcome.sensor in outcome.frame.labels and outcome.status != UNREADABLE:
            found, labels, matching, _ = _matched(outcome, scoring, names)
            scores, on_one = np.zeros(len(labels)), matching.label_of != UNMATCHED
            scores[matching.label_of[on_one]] = found.score[on_one]
            is_wanted = np.isin(labels.label, wanted) | (not wanted)
            targets[outcome.sensor] = replace(labels, score=scores)[matching.counts & is_wanted]
    return targets


def rows_of(outcome: Outcome, scoring: ScoringOptions, names: ClassNames) -> Rows:
    frame, sensor = outcome.frame, outcome.sensor
    found, labels, matching, doubts = _matched(outcome, scoring, names)
    hits = (matching.label_of != UNMATCHED) & matching.judged & (found.score >= scoring.threshold)
    objects = object_ids(labels, frame.name)
    ids = [_cell(name) for name in objects]
    found_ends = (
        f"{'' if label == UNMATCHED else ids[label]},{_flag(hit)},{judged:d}"
        for label, hit, judged in zip(
            matching.label_of.tolist(), hits.tolist(), matching.judged.tolist(), strict=True
        )
    )
    was_found = np.isin(np.arange(len(labels)), matching.label_of[hits])
    label_ends = (
        f"{name},{_flag(hit)},{f'{hidden:.2f}' if hidden >= 0 else ''}"
        for name, hit, hidden in zip(ids, was_found, labels.occlusion, strict=True)
    )
    key = row_key(frame.sequence, frame.name, outcome.model, frame.variant, sensor)
    own_ns = frame.vehicle_ns if sensor == VEHICLE else frame.scored.get(sensor)
    start = (*key, own_ns or frame.stamp_ns)
    measures = ((*key[:-1], *name, round(value, 4)) for name, value in outcome.measures.items())
    lines = {
        "detections": _boxes(start, found, found.score, found_ends, ranged=True),
        "labels": _boxes(start, labels, matching.counts, label_ends, ranged=False),
        "sensors": csv_lines(measures),
        "frames": csv_lines([[*start, *_frame_cells(outcome)]]),
    }
    on_target = np.flatnonzero((matching.label_of != UNMATCHED) & matching.judged)
    scores = {objects[matching.label_of[i]]: float(found.score[i]) for i in on_target}
    return Rows(key, outcome.status, lines, outcome.inferences, (*frame.problems, *doubts), scores)


def _base_from(frame: Frame, sensor: str) -> Array | None:
    if sensor == VEHICLE:
        return np.eye(4)
    return frame.views[sensor].base_from_camera if sensor in frame.views else None


def _flag(value: Any) -> str:
    return "true" if value else "false"


@lru_cache(maxsize=1024)
def _cell(text: str) -> str:
    return csv_lines([[guarded(text), ""]])[:-2]


def _frame_cells(outcome: Outcome) -> list[Any]:
    frame, truth = outcome.frame, None
    if outcome.sensor in frame.labels:
        truth = "regions" if frame.labels_are_regions else "labels"
    conditions = [
        guarded(value)
        if isinstance(value, str)
        else _flag(value)
        if isinstance(value, bool)
        else value
        for value in vars(frame.conditions).values()
    ]
    times_ms = [
        None if ms is None else round(ms, 2) for ms in (outcome.latency_ms, outcome.result_age_ms)
    ]
    size = frame.views[outcome.sensor].size if outcome.sensor in frame.views else ("", "")
    timed_out = " ".join(outcome.timed_out)
    return [*conditions, outcome.status, *times_ms, timed_out, truth, _flag(frame.stamped), *size]


def _boxes(
    start: tuple[Any, ...], objects: Detections, scores: Array, ends: Iterable[str], ranged: bool
) -> str:
    if not len(objects):
        return ""
    prefix, lines = csv_lines([start])[:-1], []
    table = np.column_stack(
        [scores, objects.xyxy, objects.range_m, objects.nearest_xyz, objects.lidar_points]
    )
    for label, numbers, end in zip(objects.label, table.tolist(), ends, strict=True):
        score, x1, y1, x2, y2, range_m, x, y, z, points = numbers
        box = f"{x1:.3f},{y1:.3f},{x2:.3f},{y2:.3f}" if x1 == x1 else ",,,"
        place = f"{range_m:.3f},{x:.3f},{y:.3f},{z:.3f}" if range_m >= 0 else ",,,"
        count, sensor = int(points) if points >= 0 else "", ""
        if ranged and points >= 0 and range_m >= 0:
            sensor = "lidar" if points else "stereo"
        lines.append(f"{prefix},{_cell(label)},{score:.6f},{box},{place},{count},{sensor},{end}\n")
    return "".join(lines)
