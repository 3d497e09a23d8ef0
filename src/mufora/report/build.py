"""Puts the report of one run, or the comparison of several, together."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import matplotlib
import pandas as pd

from mufora.errors import InputError
from mufora.evaluate import envelope
from mufora.evaluate.paired import between_runs
from mufora.evaluate.run import Run, write_table
from mufora.evaluate.run_writer import write_info
from mufora.files import require_new
from mufora.report import figures, words
from mufora.report.analysis import Analysis
from mufora.report.page import Section, write_page
from mufora.report.paper import PaperResults
from mufora.report.worst import save_worst
from mufora.settings import Settings
from mufora.sources.sequence import Source

_STOPPING = (
    "Reach is the farthest distance up to which every tested distance has a "
    f"{envelope.REQUIRED_RATE:.0%} "
    "detection rate; low and high bound it at 95% confidence. The stopping speed assumes "
    f"{envelope.REACTION_S} s to react, then {envelope.BRAKING_MS2['dry']:g} m/s² when dry, "
    f"{envelope.WET_BRAKING_MS2:g} in fog or rain and {envelope.BRAKING_MS2['snow']:g} in snow."
)
_CHOICES = (
    "Our choices, where the paper is silent: left images, evenly spaced; `light` for dry; for fog, "
    "the 30 s after the densest moment whose mean is closest to the level, and within 20% of it. "
    "run.json lists each window's frames."
)


@contextmanager
def _drawing() -> Iterator[None]:
    with matplotlib.rc_context(figures.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        yield


def write_report(run: Run, source: Source | None = None) -> Analysis:
    """With the `source`, the worst frames are drawn anew."""
    analysis = Analysis(run)
    analysis.save_tables()
    if source and len(analysis.matches.trials):
        run.info["worst"] = save_worst(analysis, source)
        write_info(run.folder, run.info)
    with _drawing():
        title = f"{run.info['settings']['source']}, {run.info['started'][:16].replace('T', ' ')}"
        write_page(
            run.folder / "report.html",
            title,
            words.verdicts(analysis),
            words.caveats(analysis),
            list(_sections(analysis)),
        )
    return analysis


def _sections(analysis: Analysis) -> Iterator[Section]:
    run = analysis.run
    if verdicts := run.info.get("check"):
        yield Section("Requirements", tables={"Verdicts": pd.DataFrame(verdicts)})
    if limits := analysis.envelope:
        main = [
            t[t.label == analysis.main_class].drop(columns="label")
            for t in (limits.reach, limits.lost)
        ]
        tables = {
            "Reach": main[0],
            "Visibility at which each distance is lost": main[1],
            "Every cell, with intervals": limits.cells,
        }
        yield Section("Envelope", _STOPPING, figures.heat_maps(analysis), tables)
    yield Section("Confidence", plots=figures.weather_curves(analysis))
    if "paper" in run.info and len(analysis.matches.trials):
        yield _paper(analysis)
    yield Section(
        "Paired changes",
        "The same frames in each weather against none, and with each remedy against without. "
        "Worst first.",
        figures.change_plot(analysis.paired, ["model", "variant"], "paired"),
        {"Changes": analysis.paired},
    )
    yield Section("Sensor degradation", plots=figures.degradation_maps(analysis))
    yield Section(
        "Tables",
        f"A hit scores at least {run.threshold:g}. Sizes are areas below 16², "
        "32² and 96² pixels at a long side of 640.",
        tables={
            "By object size": analysis.sizes,
            "By class, condition and distance": analysis.summary,
            "Time per frame": analysis.timing,
        },
    )
    pictures = [
        (run.folder / "worst" / f"{int(w['number'])}.jpg", w["caption"])
        for w in run.info.get("worst", ())
    ]
    photos = [(file.read_bytes(), caption) for file, caption in pictures if file.exists()]
    yield Section(
        "Worst frames", "Detections are coloured; labels are thin white boxes.", photos=photos
    )
    yield Section("Data problems", lines=run.info["problems"])
    yield Section("Provenance", tables={"This run": _provenance(run)})


def _paper(analysis: Analysis) -> Section:
    paper = PaperResults(analysis)
    tables = {
        "paper_table_2": paper.table_2(),
        "paper_table_3": paper.table_3(),
        "paper_windows": paper.windows(),
        "paper_cells": paper.cells,
    }
    for name, table in tables.items():
        write_table(analysis.run.folder / "tables" / f"{name}.csv", table)
    titles = (
        "Table 2: counts",
        "Table 3: confidence and detection rate",
        "Fog windows",
        "Every cell",
    )
    origin = (
        ""
        if paper.is_archive
        else "This source is not the whole MuFoRa archive, so these are not the paper's results. "
    )
    return Section(
        "The paper's protocol",
        origin + _CHOICES,
        paper.plots(),
        dict(zip(titles, tables.values(), strict=True)),
    )


def _provenance(run: Run) -> pd.DataFrame:
    usual = Settings.load().as_parameters()
    changed = {
        k: ", ".join(v) if isinstance(v, list) else v
        for k, v in run.info["settings"].items()
        if v != usual.get(k)
    }
    models = {
        f"{name} {key}": value
        for name, facts in run.info["models"].items()
        for key, value in facts.items()
    }
    facts = {
        "command": run.info["command"],
        "state": run.info["state"],
        **run.frames.status.value_counts().add_prefix("frames "),
        **changed,
        **models,
        **run.info["versions"],
    }
    return pd.DataFrame({"item": list(facts), "value": list(map(str, facts.values()))})


def write_comparison(runs: list[Run], folder: Path) -> pd.DataFrame:
    """Compare each later run with the first, on their common frames and the first's classes."""
    require_new(folder)
    first = Analysis(runs[0])
    others = [
        Analysis(run.judged_with(threshold=runs[0].threshold, classes=first.matches.classes))
        for run in runs[1:]
    ]
    tables = [between_runs(first.matches, other.matches) for other in others]
    for run, table in zip(runs[1:], tables, strict=True):
        if table.empty:
            raise InputError(
                f"{run.folder}: has no frame in common with {runs[0].folder}; "
                "compare runs of one source"
            )
        table.insert(0, "run", str(run.folder))
    changes = pd.concat(tables, ignore_index=True)
    write_table(folder / "comparison.csv", changes)
    verdict = (
        f"{changes.beyond_noise.sum()} of {len(changes)} differences from {runs[0].folder} exceed "
        "the noise."
    )
    caveats = [f"{a.run.folder}: {note}" for a in (first, *others) for note in words.caveats(a)]
    note = "A difference needs five independent images, sequences or blocks to get an interval."
    plots = figures.change_plot(
        changes, ["run"] * (len(runs) > 2) + ["model", "variant", "condition"], "comparison"
    )
    sections = [Section("Differences", note, plots, {"Differences": changes})]
    for number, analysis in enumerate((first, *others), 1):
        maps = (
            replace(plot, name=f"run_{number}_{plot.name}") for plot in figures.heat_maps(analysis)
        )
        with _drawing():
            sections.append(
                Section(
                    str(analysis.run.folder),
                    " ".join(words.verdicts(analysis)),
                    list(maps),
                    {"Provenance": _provenance(analysis.run)},
                )
            )
    with _drawing():
        write_page(folder / "report.html", "comparison", [verdict], caveats, sections)
    return changes
