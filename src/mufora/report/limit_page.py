"""The report of a search: each class's sentence and curve, and then the objects themselves."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mufora.evaluate.limits import ALWAYS_FOUND, EXACT, LOST_AT_ONCE, NOT_SEEN_CLEAR
from mufora.evaluate.tables import EVIDENCE
from mufora.report import limit_sentences as words
from mufora.report.answer import Answer
from mufora.report.build import drawing, provenance, title_of
from mufora.report.condition_names import LIGHTS
from mufora.report.gallery import Card, Gallery
from mufora.report.limit_figures import curve_plot
from mufora.report.page import Section, write_page
from mufora.report.sentences import plural, sensor_words
from mufora.report.verdicts import baseline_section, opening

_MOST_PLOTS, _LEAST_TO_PLOT = 16, 3
_OUTCOMES = {
    EXACT: "lost to the weather",
    LOST_AT_ONCE: "lost at once",
    ALWAYS_FOUND: "never lost",
    NOT_SEEN_CLEAR: "missed in clear air",
}


def write_limit_report(answer: Answer) -> None:
    answer.save_tables()
    run = answer.run
    with drawing():
        leads = list(_leads(answer))
        write_page(
            run.folder / "report.html",
            title_of(run),
            words.untested(answer) if leads else words.findings(answer),
            words.caveats(answer),
            list(_sections(answer)),
            opening(run.info),
            leads,
        )


def _leads(answer: Answer) -> Iterator[Section]:
    plotted = 0
    for group in answer.groups:
        plots = []
        if plotted < _MOST_PLOTS and group.searched.range_m.count() >= _LEAST_TO_PLOT:
            plotted += 1
            plots.append(curve_plot(answer, group, f"curve_{plotted}"))
        note = " ".join(filter(None, [words.band(answer, group), words.counts(answer, group)]))
        yield Section(words.sentence(answer, group), note, plots)


def _sections(answer: Answer) -> Iterator[Section]:
    run, unit = answer.run, answer.scale.unit
    yield from baseline_section(run)
    cards = list(_cards(answer))
    some = ""
    if len(cards) < len(answer.limits):
        some = (
            f" These are {len(cards)} of {len(answer.limits)}: of each class, distance and "
            "outcome, those that are lost first. limits.csv has them all."
        )
    yield Section(
        "The objects",
        "Green is found, and red is not. Each command replays the moment of the last picture in "
        f"RViz, or in Rerun with --viewer=rerun, from the folder in which the search ran.{some}",
        gallery=Gallery(cards),
    )
    yield Section(
        "New false alarms",
        "What was reported in the weather, matches no object, and was not reported in clear air. "
        "A changed class counts too. The search tries most levels where objects are being lost.",
        tables={"By sensor and weather": _in_unit(answer.alarms, ["from", "to"], unit)},
    )
    levels = ["limit", "low", "high", "model_low", "model_high"]
    yield Section(
        "The curves as numbers",
        "Low and high bound the limit at 95% confidence, and model low and high span the plausible "
        "sensor models. An empty cell takes so many more objects.",
        tables={"Curves": _in_unit(answer.curves, levels, unit)},
    )
    yield Section("Data problems", lines=run.info["problems"])
    yield Section("Provenance", tables={"This run": provenance(run)})


def _in_unit(table: pd.DataFrame, columns: list[str], unit: str) -> pd.DataFrame:
    def text(level: float) -> str:
        if level == 0 or level == np.inf:
            return "above the search" if level else "below the search"
        return "" if np.isnan(level) else f"{level:.3g}".replace("1e+03", "1000")

    table = table.assign(**{name: table[name].map(text) for name in columns})
    if "lighting" in table:
        table = table.assign(
            lighting=table.lighting.map(LIGHTS), keep=table.keep.map("{:.1%}".format)
        )
    return table.rename(columns={name: f"{name} ({unit})" for name in columns})


def _cards(answer: Answer) -> Iterator[Card]:
    entries = {entry["row"] - 1: entry["command"] for entry in answer.run.info["evidence"]}
    rank = {
        label: place for place, label in enumerate(dict.fromkeys(g.label for g in answer.groups))
    }
    rows = answer.limits[answer.limits.index.isin(entries)]
    rows = rows.assign(rank=rows.label.map(rank), missed=rows.bound == NOT_SEEN_CLEAR)
    for number, row in rows.sort_values(["rank", "missed", "range_m"]).iterrows():
        file = answer.run.folder / EVIDENCE / f"{number + 1}.jpg"
        far_m = max(np.ceil(row.range_m / 10), 1) * 10
        is_ranged = np.isfinite(row.range_m)
        tags = {
            "Class": (row["rank"], plural(row.label)),
            "Distance": (far_m, f"{far_m - 10:g} to {far_m:g} m")
            if is_ranged
            else (np.inf, "unknown"),
            "Condition": (0, LIGHTS[row.lighting]),
            "Sensor": (0, sensor_words(answer.run, row.sensor)),
            "Outcome": (list(_OUTCOMES).index(row.bound), _OUTCOMES[row.bound]),
        }
        if file.exists():
            title = row.label + (f" at {row.range_m:.1f} m" if is_ranged else "")
            where = f"{row.object}; {row.sequence}, {row.sensor}, frame {row.frame}"
            yield Card(
                title, where, file.read_bytes(), _captions(answer, row), entries[number], tags
            )


def _captions(answer: Answer, row: Any) -> list[str]:
    captions = ["missed in clear air" if row.bound == NOT_SEEN_CLEAR else "clear air"]
    for name, level in (("last found", row.limit), ("first lost", row.lost_at)):
        if np.isfinite(level):
            captions.append(f"{name}: {float(f'{level:.3g}'):g} {answer.scale.unit}")
    return captions
