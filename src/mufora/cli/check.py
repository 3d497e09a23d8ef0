"""Judge a stack against a scenario: pass (exit 0), fail or not shown (exit 1)."""

import argparse
from contextlib import closing
from pathlib import Path

from mufora import options
from mufora.cli.options import add_options, given
from mufora.errors import RunError, exit_now

USAGE = "SCENARIO.yaml"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenario", type=Path, metavar="SCENARIO.yaml")
    add_options(
        parser,
        options.WeatherOptions,
        options.RemedyOptions,
        "sequence",
        "frames",
        "model",
        "device",
        "out",
        "viewer",
        "record",
        "network",
        "video",
    )


def run(arguments: argparse.Namespace) -> int:
    from mufora.check.judge import judge
    from mufora.check.junit import write_junit
    from mufora.check.plan import require_judgeable
    from mufora.check.scenario import read_scenario
    from mufora.check.verdict import FAIL, PASS, Verdict, headline, worst
    from mufora.evaluate.model_error import parts_used, uncalibrated
    from mufora.evaluate.run import read_run
    from mufora.evaluate.run_writer import write_info
    from mufora.report.analysis import Analysis
    from mufora.report.build import write_report
    from mufora.ros.graph import Graph
    from mufora.ros.supervisor import run_graph
    from mufora.sources.opening import open_source

    from_file = options.read_parameters(Path(arguments.config)) if arguments.config else {}
    scenario = read_scenario(arguments.scenario, **from_file | given(arguments))
    require_judgeable(scenario, open_source(scenario.options.source))
    control_s = scenario.forget_within_s if scenario.control else -1.0
    graph = Graph(scenario.options, report=False, control_s=control_s)
    with closing(graph):
        code = run_graph(graph)
    if code not in (0, RunError.exit_code):
        return code
    result = read_run(graph.folder) if (graph.folder / "run.json").exists() else None
    verdicts, notes = judge(scenario, Analysis(result)) if result else ([], [])
    if result is None or (code and result.finished):
        verdicts.insert(0, Verdict("the run", "to its end", FAIL, "it failed; see above why"))
    write_junit(graph.folder / "junit.xml", scenario.name, verdicts, notes)
    summary = headline(scenario.name, verdicts)
    if result:
        if uncalibrated(result, parts_used(result)):
            summary += ", in weather from an uncalibrated sensor model"
        if result.info.get("not_repeatable"):
            summary += "; treat the rows as not repeatable"
        result.info["verdict"] = summary
        result.info["check"] = [verdict.as_json() for verdict in verdicts]
        result.info["requirements"] = [
            r.model_dump(by_alias=True, exclude_none=True) for r in scenario.requirements
        ]
        write_info(graph.folder, result.info)
        write_report(Analysis(result))
        notes = [*notes, f"Report: {graph.folder / 'report.html'}"]
    lines = [
        f"{PASS if v.outcome == PASS else v.outcome.upper()}  {v.requirement}: {v.where}: {v.text}"
        for v in verdicts
    ]
    code = int(worst(verdict.outcome for verdict in verdicts) != PASS)
    try:
        print("", *lines, *notes, summary, sep="\n", flush=True)
    except BrokenPipeError:  # The verdict stands, whether or not anyone reads it.
        exit_now(code)
    return code
