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
from mufora.evaluate.csv_files import write_table
from mufora.evaluate.paired import between_runs
from mufora.evaluate.rows import NO_MODEL
from mufora.evaluate.run import Run
from mufora.evaluate.uncertainty import BLOCK_NS, MIN_UNITS
from mufora.files import require_new
from mufora.options import Options, ScoringOptions
from mufora.report import figures, sentences
from mufora.report.analysis import Analysis, with_verdicts
from mufora.report.page import Section, write_page
from mufora.report.paper import PaperResults
from mufora.report.verdicts import baseline_section, opening, requirements_section

_DERIVED = ("summary.csv", "report.html", "tables", "figures")
_UNITS = (
    f"An interval needs {MIN_UNITS} units: unrelated images, or blocks of a recording that last "
    f"about {BLOCK_NS // 10**9} s or more. With fewer, it is unknown whether a change exceeds the "
    "noise."
)
_CHOICES = (
    "Our choices, where the paper is silent: left images, evenly spaced; `light` for dry; for fog, "
    "the 30 s after the densest moment whose mean is closest to the level, and within 20% of it. "
    "run.json lists each window's frames."
)


@contextmanager
def drawing() -> Iterator[None]:
    with matplotlib.rc_context(figures.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        yield


def title_of(run: Run) -> str:
    models = [*run.frames.model[run.frames.model != NO_MODEL].unique()]
    subject = f"{', '.join(models)} on " if models else ""
    started = run.info["started"][:16].replace("T", " ")
    return f"{subject}{run.info['settings']['source']}, {started}"


def write_report(analysis: Analysis) -> None:
    run = analysis.run
    if run.info["format_version"] == 1:
        _set_aside(run.folder)
    analysis.save_tables()
    with drawing():
        findings, caveats = sentences.findings(analysis), sentences.caveats(analysis)
        sections, verdict = list(_sections(analysis)), opening(run.info)
        write_page(run.folder / "report.html", title_of(run), findings, caveats, sections, verdict)


def _set_aside(folder: Path) -> None:
    """Keep what was derived from the rows, since format 1 defines its figures otherwise."""
    kept = folder / "format_1"
    if not kept.exists():
        kept.mkdir()
        for name in _DERIVED:
            if (folder / name).exists():
                (folder / name).rename(kept / name)


def _reach_note(options: ScoringOptions) -> str:
    usual = (
        f"{envelope.BRAKING_MS2['dry']:g} m/s² when dry, {envelope.BRAKING_MS2['snow']:g} in snow "
        f"and {envelope.WET_BRAKING_MS2:g} otherwise"
    )
    return (
        "Reach is the farthest object found up to which every tested distance has a "
        f"{envelope.REQUIRED_RATE:.0%} detection rate; low and high bound it at 95% confidence. "
        "Apart from that, model low and high are what the plausible sensor models span in modelled "
        "weather: the figure times the sensor model's error in visibility. "
        f"The stopping speed comes from the low bound alone. It assumes {options.reaction:g} s to "
        f"react, then braking at {f'{options.braking:g} m/s²' if options.braking else usual}."
    )


def _sections(analysis: Analysis) -> Iterator[Section]:
    run = analysis.run
    if run.info.get("check"):
        yield requirements_section(run.info)
    yield from baseline_section(run)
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
        yield Section("Envelope", _reach_note(run.scoring), figures.heat_maps(analysis), tables)
    else:
        yield Section("Detections", plots=figures.heat_maps(analysis))
    yield Section("Confidence", plots=figures.weather_curves(analysis))
    if "paper" in run.info and len(analysis.trials.observations):
        yield _paper(analysis)
    changes = with_verdicts(analysis.paired)
    yield Section(
        "Paired changes",
        "The same frames in each weather against none, and with each remedy against without. "
        f"Worst first. {_UNITS}",
        figures.change_plot(changes, ["model", "variant"], "paired"),
        {"Changes": changes},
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
    yield Section("Provenance", tables={"This run": provenance(run)})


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
        "Table 3: confidence, and the frames with a detection",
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


def provenance(run: Run) -> pd.DataFrame:
    usual = Options().as_parameters()
    changed = {
        k: ", ".join(v) if isinstance(v, list) else v
        for k, v in run.info["settings"].items()
        if k in usual and v != usual[k]
    }
    models = {
        f"{name} {key}": value
        for name, facts in run.info["models"].items()
        for key, value in facts.items()
    }
    facts = {
        "command": run.info["command"],
        "state": run.info["state"],
        **{
            name: run.info[name]
            for name in ("inputs_hash", "inferences", "judged_from")
            if name in run.info
        },
        **run.frames.status.value_counts().add_prefix("frames "),
        **changed,
        **models,
        **run.info["versions"],
    }
    return pd.DataFrame({"item": list(facts), "value": list(map(str, facts.values()))})


def comparison_verdict(changes: pd.DataFrame, reference: Path) -> str:
    counts = changes.beyond_noise.value_counts()
    if unknown := counts.get("unknown", 0):
        return (
            f"Of {len(changes)} differences from {reference}, {unknown} are unknown for too little "
            f"data, and {counts.get('yes', 0)} exceed the noise."
        )
    return (
        f"{counts.get('yes', 0)} of {len(changes)} differences from {reference} exceed the noise."
    )


def write_comparison(runs: list[Run], folder: Path) -> pd.DataFrame:
    """Compare each later run with the first, on their common frames and the first's classes."""
    require_new(folder)
    first = Analysis(runs[0])
    others = [
        Analysis(run.judged_with(threshold=runs[0].threshold, classes=runs[0].classes))
        for run in runs[1:]
    ]
    tables = [other.named(between_runs(first.trials, other.trials)) for other in others]
    for run, table in zip(runs[1:], tables, strict=True):
        if table.empty:
            raise InputError(
                f"{run.folder}: has no frame in common with {runs[0].folder}, or only one of them "
                "has its labels; compare runs of one source with the same labels"
            )
        table.insert(0, "run", str(run.folder))
    changes = with_verdicts(pd.concat(tables, ignore_index=True).fillna({"condition": "all"}))
    write_table(folder / "comparison.csv", changes)
    verdict = comparison_verdict(changes, runs[0].folder)
    caveats = [f"{a.run.folder}: {note}" for a in (first, *others) for note in sentences.caveats(a)]
    names = ["run", "model", "variant", "condition"]
    plots = figures.change_plot(changes, names if len(runs) > 2 else names[1:], "comparison")
    sections = [Section("Differences", _UNITS, plots, {"Differences": changes})]
    for number, analysis in enumerate((first, *others), 1):
        maps = (
            replace(plot, name=f"run_{number}_{plot.name}") for plot in figures.heat_maps(analysis)
        )
        with drawing():
            sections.append(
                Section(
                    str(analysis.run.folder),
                    " ".join(sentences.findings(analysis)),
                    list(maps),
                    {"Provenance": provenance(analysis.run)},
                )
            )
    with drawing():
        write_page(folder / "report.html", "comparison", [verdict], caveats, sections)
    return changes
