"""The run in words, and as a table for the terminal."""

import pandas as pd

from mufora.evaluate.envelope import REQUIRED_RATE
from mufora.report.analysis import Analysis

_MAX_COLUMNS = 10


def subject(model: str, remedy: str) -> str:
    return f"{model} with {remedy}" if remedy else model


def verdicts(analysis: Analysis) -> list[str]:
    """Return one sentence per model."""
    label, trials = analysis.main_class, analysis.matches.trials
    if trials.empty:
        return [f"Nothing was scored in {len(analysis.run.frames)} frames."]
    reach = analysis.envelope.reach if analysis.envelope else None
    sentences = []
    for (model, remedy), own in trials[trials.label == label].groupby(["model", "remedy"]):
        name = subject(str(model), str(remedy))
        if (
            reach is not None
            and len(
                rows := reach[
                    (reach.model == model) & (reach.remedy == remedy) & (reach.label == label)
                ]
            )
            and rows.reach_m.max() > 0
        ):
            best, worst = rows.loc[rows.reach_m.idxmax()], rows.loc[rows.reach_m.idxmin()]
            limit = ", the farthest tested" if best.reach_m == best.farthest_tested_m else ""
            sentence = f'{name} finds {REQUIRED_RATE:.0%} of "{label}" targets '
            sentence += f"out to {best.reach_m:g} m ({best.condition}{limit})"
            if worst.reach_m < worst.farthest_tested_m and worst.reach_m < best.reach_m:
                end = (
                    f"only to {worst.reach_m:g} m"
                    if worst.reach_m
                    else f"not even at {worst.nearest_tested_m:g} m"
                )
                sentence += f", but {end} in {worst.condition}"
        else:
            rates = own.groupby("condition").hit.mean().sort_values()
            sentence = f'{name} finds {rates.iloc[-1]:.0%} of "{label}" targets'
            if len(rates) > 1:
                sentence += f" in {rates.index[-1]}, and {rates.iloc[0]:.0%} in {rates.index[0]}"
        sentences.append(sentence + ".")
    return sentences


def caveats(analysis: Analysis) -> list[str]:
    run, notes = analysis.run, []
    if run.info["state"] != "complete" or len(run.frames) < run.info.get("planned_frames", 0):
        notes.append(
            f"The run did not finish: it holds {len(run.frames)} of "
            f"{run.info.get('planned_frames', 'its')} frames."
        )
    if synthetic := int(run.frames.synthetic.sum()):
        notes.append(
            f"Synthetic data: {synthetic} of {len(run.frames)} frames are rendered or have added "
            "weather."
        )
    if not analysis.matches.trials.verified.all():
        notes.append(
            "Hits are unverified: without labels or --targets, "
            "the best detection of a class counts wherever it is."
        )
    counts = run.frames.status.value_counts()
    meanings = {
        "unanswered": "count as misses",
        "dropped": "count as misses",
        "unreadable": "are left out",
    }
    notes += [
        f"{counts[status]} {status} frames {meaning}."
        for status, meaning in meanings.items()
        if status in counts
    ]
    if unknown := int(
        ((run.frames.weather == "fog") & run.frames.visibility_smoothed_m.isna()).sum()
    ):
        notes.append(f"{unknown} fog frames have no visibility.")
    return notes


def terminal_table(analysis: Analysis) -> str:
    """The main class's confidence and detection rate, by condition and distance."""
    rows = analysis.summary[
        (analysis.summary.label == analysis.main_class) & (analysis.summary.frames > 0)
    ]
    if rows.empty:
        return ""
    cells = [
        f"{'-' if pd.isna(c) else f'{c:.2f}'} {r:4.0%}"
        for c, r in zip(rows.confidence, rows.detection_rate, strict=True)
    ]
    distances = sorted(rows.distance_m.dropna().unique())[:_MAX_COLUMNS]
    rows = rows.assign(
        cell=cells, at=[f"{d:g} m" if d in distances else "any" for d in rows.distance_m]
    )
    index = [name for name in ("model", "variant") if rows[name].nunique() > 1] + ["condition"]
    table = rows.pivot_table("cell", index, "at", "first", sort=False)
    order = [name for name in (*(f"{d:g} m" for d in distances), "any") if name in table]
    title = f"{analysis.main_class}: confidence and detection rate"
    table = table[order].fillna("").rename_axis(columns=None).reset_index()
    return f"{title}\n{table.to_string(index=False)}"


def closing_text(analysis: Analysis) -> str:
    parts = [terminal_table(analysis), "\n".join(verdicts(analysis) + caveats(analysis))]
    return "\n\n".join([*filter(None, parts), f"Report: {analysis.run.folder / 'report.html'}"])
