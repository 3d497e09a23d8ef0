"""Pass (exit 0) or fail (exit 1) a stack against a scenario."""

import argparse
from contextlib import closing
from dataclasses import asdict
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
        "device",
        "out",
        "viewer",
        "record",
        "network",
        "video",
    )


def run(arguments: argparse.Namespace) -> int:
    from mufora.check.judge import Verdict, judge, require_judgeable
    from mufora.check.junit import write_junit
    from mufora.check.scenario import read_scenario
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
    with closing(Graph(scenario.options, report=False)) as graph:
        code = run_graph(graph)
    if code not in (0, RunError.exit_code):
        return code
    verdicts, notes, result = list[Verdict](), list[str](), None
    if (graph.folder / "run.json").exists():
        result = read_run(graph.folder)
        verdicts, notes = judge(scenario, Analysis(result))
    if code or result is None or not result.finished:
        reason = result.info.get("error") if result else None
        verdicts.insert(
            0, Verdict("the run", "to its end", False, reason or "not every frame was played")
        )
    write_junit(graph.folder / "junit.xml", scenario.name, verdicts, notes)
    if result:
        result.info["check"] = list(map(asdict, verdicts))
        result.info["requirements"] = [
            r.model_dump(by_alias=True, exclude_none=True) for r in scenario.requirements
        ]
        write_info(graph.folder, result.info)
        write_report(Analysis(result))
    failed = sum(not verdict.passed for verdict in verdicts)
    lines = [
        f"{'pass' if v.passed else 'FAIL'}  {v.requirement}: {v.where}: {v.measured}"
        for v in verdicts
    ]
    outcome = f"{'FAILED' if failed else 'PASSED'}: {scenario.name}"
    held = f"{len(verdicts) - failed} of {len(verdicts)} hold"
    try:
        print("", *lines, *notes, f"{outcome}, {held}", sep="\n", flush=True)
    except BrokenPipeError:  # The verdict stands, whether or not anyone reads it.
        exit_now(int(failed > 0))
    return int(failed > 0)
