"""The run in words, and as a table for the terminal."""

from typing import Any

import pandas as pd

from mufora.evaluate.envelope import REQUIRED_RATE
from mufora.evaluate.metrics import Rate, rates, reported
from mufora.evaluate.model_error import (
    parts_behind,
    parts_used,
    uncalibrated,
    unchecked,
    visibility_error,
)
from mufora.evaluate.rows import DROPPED, OK, UNANSWERED, UNREADABLE
from mufora.evaluate.run import Run
from mufora.frames.classes import lacking_note
from mufora.frames.rig import VEHICLE
from mufora.report.analysis import Analysis
from mufora.report.condition_names import in_plain_words

SUBJECT = ["model", "remedy", "sensor"]
_PLURALS = {"person": "people", "sheep": "sheep", "skis": "skis", "knife": "knives"}
_MAX_COLUMNS, _MAX_PROBLEMS = 10, 8
_MEANINGS = {UNANSWERED: "count as misses", DROPPED: "count as misses", UNREADABLE: "are left out"}


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def plural(label: str) -> str:
    if label in _PLURALS:
        return _PLURALS[label]
    return label + ("es" if label.endswith(("s", "x", "ch", "sh")) else "s")


def percent(share: float) -> str:
    """Rounded down, so that 94.9% does not read as 95."""
    return f"{int(share * 100 + 1e-9)}%"


def sensor_words(run: Run, sensor: str) -> str:
    """A stack's boxes in an image may well come from its LiDAR."""
    read = " and ".join(parts_behind(run, sensor)).replace("lidar", "LiDAR")
    if sensor == VEHICLE:
        return f"{read}, all round"
    return f"camera {sensor}" if read == "camera" else f"{read}, in the view of camera {sensor}"


def findings(analysis: Analysis) -> list[str]:
    """Return a sentence or two on the main class, per model and sensor."""
    trials, label = analysis.trials, analysis.main_class
    if trials.frames.empty:
        return [f"Nothing was scored in {counted(len(analysis.run.frames), 'frame')}."]
    targets, reports = (rows[rows.label == label] for rows in (trials.targets, trials.reports))
    sentences = []
    for key, frames in trials.frames.groupby(SUBJECT, sort=False):
        name, own = analysis.subject(*key), targets[targets.row.isin(frames.index)]
        if len(own):
            sentences.append(f"{name} {_found(own, analysis)}.{_reach(key, analysis)}")
        elif (frames.truth != "").any():
            sentences.append(f'{name} is untested: no "{label}" is labelled there.')
        else:
            sentences.append(
                f"{name} {_reported(reports[reports.row.isin(frames.index)], analysis)}."
            )
    return sentences


def _found(targets: pd.DataFrame, analysis: Analysis) -> str:
    whole = Rate.of(targets)
    text = (
        f'found {whole.found} of {whole.targets} "{analysis.main_class}" targets '
        f"({percent(whole.detection_rate)}; {counted(whole.objects, 'object')})"
    )
    cells = analysis.named(rates(targets, ["condition"]))
    if cells.detection_rate.nunique() < 2:
        return text
    best, worst = (
        cells.loc[cells.detection_rate.idxmax()],
        cells.loc[cells.detection_rate[::-1].idxmin()],
    )
    ends = (
        f"{cell.found} of {cell.targets} in {in_plain_words(cell.condition)}"
        for cell in (best, worst)
    )
    return f"{text}: {', and '.join(ends)}"


def _reach(subject: tuple[Any, ...], analysis: Analysis) -> str:
    if analysis.envelope is None:
        return ""
    reach = analysis.envelope.reach
    reach = reach[
        (reach[SUBJECT] == list(subject)).all(axis=1) & (reach.label == analysis.main_class)
    ]
    if reach.empty or not reach.reach_m.max():
        return ""
    rate = percent(REQUIRED_RATE)
    if reach.reach_low_m.max():
        best = reach.loc[reach.reach_low_m.idxmax()]
        return (
            f" A rate of {rate} is shown out to {best.reach_low_m:.4g} m in "
            f"{in_plain_words(best.condition)} ({counted(best.objects, 'object')}).{_band(best)}"
        )
    best = reach.loc[reach.reach_m.idxmax()]
    end = ", the farthest tested" if best.reach_m == best.farthest_tested_m else ""
    return (
        f" Its best reach is {best.reach_m:.4g} m in {in_plain_words(best.condition)}{end}, on "
        f"too little data to show a rate of {rate}.{_band(best)}"
    )


def _band(reach: Any) -> str:
    if pd.isna(reach.model_low_m):
        return ""
    return f" Other sensor models give {reach.model_low_m:.3g} to {reach.model_high_m:.3g} m."


def _reported(reports: pd.DataFrame, analysis: Analysis) -> str:
    cells = analysis.named(reported(reports, ["condition"]))
    text = (
        f'reported "{analysis.main_class}" in {cells.frames_with_detection.sum()} of '
        f"{counted(cells.frames.sum(), 'frame')}"
    )
    counts = cells.detections_per_frame
    if counts.nunique() < 2:
        return f"{text}, {counts.iloc[0]:.1f} a frame"
    most, least = cells.loc[counts.idxmax()], cells.loc[counts[::-1].idxmin()]
    return (
        f"{text}: {most.detections_per_frame:.1f} a frame in {in_plain_words(most.condition)}, and "
        f"{least.detections_per_frame:.1f} in {in_plain_words(least.condition)}"
    )


def reference_note(run: Run) -> str:
    """Say so if the objects are a model's."""
    facts = run.info.get("reference", {})
    if facts.get("kind", "labels") == "labels":
        return ""
    whose = {"clear": "the subject itself", "baseline": f"the baseline's {facts['model']}"}
    flicker = f" Left out as flicker: {facts['flickering']} more."
    return (
        f"The objects are model-labelled: {whose.get(facts['kind'], facts['model'])} found them in "
        "clear air. What it missed there is not tested, and what it imagined counts as an object."
    ) + (flicker if facts["flickering"] else "")


def caveats(analysis: Analysis) -> list[str]:
    run, frames, notes = analysis.run, analysis.trials.frames, []
    if not run.finished:
        notes.append(f"The run did not finish: it holds {counted(len(run.frames), 'frame')}.")
    if synthetic := int(run.frames.synthetic.sum()):
        notes.append(
            f"Synthetic data: {synthetic} of {len(run.frames)} frames are rendered or have added "
            "weather."
        )
    if len(frames) and not analysis.trials.has_reference:
        notes.append(
            "Without --labels or --targets, nothing says that a detection is right or that an "
            "object was missed."
        )
    if analysis.trials.has_reference and not run.info.get("check"):
        if cause := cause_of_no_hits(analysis, analysis.main_class):
            notes.append(f"Nothing was found, as {cause}.")
        notes += [
            f"Results had {f} in {counted(n, 'frame')}."
            for f, n in run.info.get("faults", {}).items()
        ]
    return [*notes, *filter(None, [reference_note(run)]), *left_out(run)]


def cause_of_no_hits(analysis: Analysis, label: str) -> str:
    """Say so if the results' classes or scores rule out any hit."""
    run, targets = analysis.run, analysis.trials.targets
    scores = run.detections.score[run.detections.label == label]
    is_answered = (analysis.trials.frames.status == OK).mean() > 0.5
    if run.detections.empty or not is_answered or not (targets.label == label).any():
        return ""
    if scores.empty:
        others = ", ".join(f'"{name}"' for name in run.detections.label.value_counts().index[:5])
        return f'no result has the class "{label}", but some have {others}; --class-names renames'
    if scores.max() >= run.threshold:
        return ""
    if not scores.any():
        return f'every "{label}" has the score 0; fill it in, or set --threshold 0'
    return f'the best "{label}" scores {scores.max():.3g}, below --threshold {run.threshold:g}'


def left_out(run: Run) -> list[str]:
    """Say what was not tested, and what was taken for granted."""
    frames, notes = run.frames, []
    counts = frames.status.value_counts()
    notes += [
        f"{counts[s]} {s} frames {meaning}." for s, meaning in _MEANINGS.items() if s in counts
    ]
    unlabelled = frames.sensor[(frames.truth == "") & (frames.status != UNREADABLE)]
    if len(unlabelled) and (frames.truth != "").any():
        where = f" ({', '.join(unlabelled.unique())})" if frames.sensor.nunique() > 1 else ""
        notes.append(f"{len(unlabelled)} frames have no labels{where}, and are in no rate.")
    if run.info.get("results_in_3d") and (frames.sensor != VEHICLE).any():
        notes.append(
            "The labels cover only the cameras' views, so results outside them are not judged."
        )
    if unknown := int(((frames.weather == "fog") & frames.visibility_smoothed_m.isna()).sum()):
        notes.append(f"{unknown} fog frames have no visibility.")
    added = frames[["added_fog_m", "added_rain_mmh", "added_snow_mmh"]].notna().any(axis=1)
    if (added & (frames.recorded_weather == "")).any():
        notes.append(
            "Nothing says what weather was recorded, so it was taken as clear; "
            "--recorded-weather states it."
        )
    notes += [
        f"Treat the rows as not repeatable: {why}." for why in run.info.get("not_repeatable", ())
    ]
    is_as_asked = run.scoring.classes and set(run.classes) <= set(run.labels.label)
    if run.lacking and not is_as_asked:
        notes.append(lacking_note(run.lacking))
    notes += [f"{name} {own['note']}." for name, own in run.info["models"].items() if "note" in own]
    notes += _weather_model(run)
    notes += _scope(run) + run.info.get("notes", [])
    problems = run.info["problems"]
    notes += [f"Problem: {problem}." for problem in problems[:_MAX_PROBLEMS]]
    if len(problems) > _MAX_PROBLEMS:
        notes.append(f"The report lists {len(problems) - _MAX_PROBLEMS} more.")
    return notes


def _weather_model(run: Run) -> list[str]:
    notes, read = [], parts_used(run)
    if run.labels.lidar_points.notna().any() and "requirements" not in run.info:
        read = sorted({*read, "lidar"})  # The envelope has its reach.
    if parts := uncalibrated(run, read):
        low, high = visibility_error(run, parts, run.frames)
        notes.append(
            f"The weather model is uncalibrated for the {' and '.join(parts)}: a real one may see "
            f"in 100 m visibility what it sees in {100 * low:.0f} to {100 * high:.0f} m. "
            "`mufora calibrate` narrows that for fog."
        )
    if names := unchecked(run, run.frames, read):
        notes.append(f"No real data has checked: {', '.join(names)}.")
    return notes


def _scope(run: Run) -> list[str]:
    scope, limits = run.scoring.scope, []
    if scope.region:
        limits.append(
            "within {:g} m ahead, {:g} m behind, {:g} m left and {:g} m right".format(*scope.region)
        )
    if scope.corridor:
        limits.append(f"in a corridor of {scope.corridor:g} m")
    if scope.max_occlusion < 1:
        limits.append(f"hidden by at most {scope.max_occlusion:.0%}")
    return [f"Only objects {' and '.join(limits)} count."] if limits else []


def terminal_table(analysis: Analysis) -> str:
    """The main class by condition and distance."""
    summary, labelled = analysis.summary, analysis.trials.has_reference
    counted_column = "targets" if labelled else "frames"
    rows = summary[(summary.label == analysis.main_class) & (summary[counted_column] > 0)]
    if rows.empty:
        return ""
    hits = rows.found if labelled else rows.frames_with_detection
    cells = [
        f"{'-' if pd.isna(score) else f'{score:.2f}'} {hit:.0f}/{count}"
        for score, hit, count in zip(rows.confidence, hits, rows[counted_column], strict=True)
    ]
    distances = sorted(rows.distance_m.dropna().unique())
    rows = rows.assign(
        cell=cells, at=rows.distance_m.map(lambda d: f"{d:g} m" if d >= 0 else "any")
    )
    index = [name for name in ("model", "sensor", "variant") if rows[name].nunique() > 1]
    table = rows.pivot_table("cell", [*index, "condition"], "at", "first", sort=False)
    order = [n for n in (*(f"{d:g} m" for d in distances[:_MAX_COLUMNS]), "any") if n in table]
    title = "targets found" if labelled else "frames with a detection"
    more = ", at the nearest distances" if len(distances) > _MAX_COLUMNS else ""
    table = table[order].fillna("").rename_axis(columns=None).reset_index()
    return f"{analysis.main_class}: confidence, and {title}{more}\n{table.to_string(index=False)}"


def closing_text(analysis: Analysis) -> str:
    parts = [terminal_table(analysis), "\n".join(findings(analysis) + caveats(analysis))]
    return "\n\n".join([*filter(None, parts), last_lines(analysis.run)])


def last_lines(run: Run) -> str:
    report = f"Report: {run.folder / 'report.html'}"
    return f"{report}\n{run.info['baseline']['verdict']}" if "baseline" in run.info else report
