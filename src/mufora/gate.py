"""`mufora check` from start to verdict."""

import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from mufora.check.judge import judge
from mufora.check.junit import write_junit
from mufora.check.plan import require_judgeable
from mufora.check.scenario import Scenario
from mufora.check.verdict import FAIL, PASS, Verdict, headline, worst
from mufora.errors import InputError, ReportedError, RunError
from mufora.evaluate.baseline import read_baseline
from mufora.evaluate.model_error import parts_used, uncalibrated
from mufora.evaluate.regression import save_comparison
from mufora.evaluate.run import Run, read_run
from mufora.evaluate.run_writer import write_info
from mufora.files import REFERENCE, STACK_LOG, new_run_folder, require_new
from mufora.pipeline.variants import weathers
from mufora.report.analysis import Analysis
from mufora.report.preload import preload_report
from mufora.report.sentences import reference_note
from mufora.ros.graph import Graph
from mufora.ros.supervisor import run_graph
from mufora.search.reference import CLEAR, LABELS, reference_for
from mufora.sources.opening import open_source
from mufora.sources.sequence import Source


def run_check(scenario: Scenario) -> tuple[str, int]:
    """Return the verdicts as text, and the exit code."""
    baseline = read_baseline(scenario.options, "check")
    folder = new_run_folder(scenario.options.output.out)
    require_new(folder, but=(STACK_LOG,))
    scenario = replace(scenario, options=scenario.options.changed(out=str(folder)))
    source: Source | None
    try:
        scenario, source, reference = _with_reference(scenario, folder, baseline)
        require_judgeable(scenario, source)
        control_s = scenario.forget_within_s if scenario.control else -1.0
        with closing(Graph(scenario.options, report=False, control_s=control_s)) as graph:
            code = run_graph(graph, meanwhile=preload_report)
    except ReportedError as error:
        code, reference, source = error.exit_code, {}, None
    finally:
        if not (folder / "run.json").exists():  # So that a false start leaves nothing in the way.
            shutil.rmtree(folder / REFERENCE, ignore_errors=True)
    if code not in (0, RunError.exit_code):
        return "", code
    try:
        return _judged(scenario, folder, code, reference, baseline, source)
    except OSError:
        if not code:
            raise
        return "", code  # The disk is full, as a node has said.


def _judged(
    scenario: Scenario,
    folder: Path,
    code: int,
    reference: dict[str, Any],
    baseline: Run | None,
    source: Source | None,
) -> tuple[str, int]:
    run = read_run(folder) if (folder / "run.json").exists() else None
    verdicts, notes = list[Verdict](), list[str]()
    if run:
        run.info["settings"] |= vars(scenario.options.against)
        run.info["reference"] = reference
        run.info["requirements"] = [
            r.model_dump(by_alias=True, exclude_none=True) for r in scenario.requirements
        ]
        verdicts, notes = judge(scenario, Analysis(run))
        notes = [*filter(None, [reference_note(run)]), *notes]
    if run is None or (code and run.finished):
        verdicts.insert(0, Verdict("the run", "to its end", FAIL, "it failed; see above why"))
    elif baseline and source and run.finished:
        outcome = save_comparison(baseline, run, source).outcome
        limit = f"tolerance: {100 * scenario.options.against.tolerance:g}%"
        said = run.info["baseline"]["verdict"]
        verdicts.append(Verdict("the baseline", "its objects", outcome, said, limit))
    write_junit(folder / "junit.xml", scenario.name, verdicts, notes)
    summary = headline(scenario.name, verdicts) + (_provisos(run) if run else "")
    if run:
        from mufora.report.build import write_report

        run.info.update(verdict=summary, check=[verdict.as_json() for verdict in verdicts])
        write_info(folder, run.info)
        write_report(Analysis(run))
        notes.append(f"Report: {folder / 'report.html'}")
    lines = [
        f"{PASS if v.outcome == PASS else v.outcome.upper()}  {v.requirement}: {v.where}: {v.text}"
        for v in verdicts
    ]
    code = int(worst(verdict.outcome for verdict in verdicts) != PASS)
    return "\n".join(["", *lines, *notes, summary]), code


def _with_reference(
    scenario: Scenario, folder: Path, baseline: Run | None
) -> tuple[Scenario, Source, dict[str, Any]]:
    options, source = scenario.options, open_source(scenario.options.source)
    if not scenario.names_reference:
        return scenario, source, {"kind": LABELS}
    reference = reference_for(options, {}, source, folder, baseline)
    if reference.facts["kind"] == CLEAR and not weathers(options.weather):
        raise InputError(
            "reference: without added weather, the results would be judged against themselves; "
            "add `fog`, `rain` or `snow`, or name another model"
        )
    if reference.options is not options:
        source = open_source(reference.options.source)
    return replace(scenario, options=reference.options), source, reference.facts


def _provisos(run: Run) -> str:
    text = ", on model-labelled objects" if reference_note(run) else ""
    if uncalibrated(run, parts_used(run)):
        text += ", in weather from an uncalibrated sensor model"
    return text + ("; treat the rows as not repeatable" if run.info.get("not_repeatable") else "")
