"""One replay through the user's stack."""

from contextlib import closing
from pathlib import Path

from mufora.check.guards import control_verdict
from mufora.check.scenario import FORGET_S
from mufora.check.verdict import FAIL
from mufora.errors import ReportedError, RunError
from mufora.evaluate.control import read_control
from mufora.evaluate.run import Run, read_run
from mufora.options import Options
from mufora.ros.graph import Graph
from mufora.ros.supervisor import run_graph


def replayed(options: Options, folder: Path, with_control: bool = False) -> Run:
    unseen = options.changed(out=str(folder), viewer="none", video="", record="")
    with closing(
        Graph(unseen, report=False, control_s=FORGET_S if with_control else -1.0)
    ) as graph:
        code = run_graph(graph)
    if code:
        raise ReportedError(code)
    run = read_run(folder)
    if (control := read_control(run)) is not None:
        verdict = control_verdict(run, control, FORGET_S, has_memory=True)
        if verdict.outcome == FAIL:
            raise RunError(f"the stack has no limit to find: {verdict.measured}")
    return run
