"""Verdicts as JUnit XML, for CI systems."""

import re
from pathlib import Path
from xml.etree import ElementTree

from mufora.check.verdict import FAIL, PASS, Verdict
from mufora.files import atomic

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(path: Path, name: str, verdicts: list[Verdict], notes: list[str]) -> None:
    """What is not shown is a failure too, since CI systems take a skipped test for good."""
    root, failures = ElementTree.Element("testsuites"), sum(v.outcome != PASS for v in verdicts)
    suite = ElementTree.SubElement(
        root, "testsuite", name=name, tests=str(len(verdicts)), failures=str(failures)
    )
    for verdict in verdicts:
        title = ": ".join(filter(None, [verdict.where, verdict.limit.partition(":")[0]]))
        case = ElementTree.SubElement(suite, "testcase", classname=verdict.requirement, name=title)
        if verdict.outcome != PASS:
            message = verdict.text if verdict.outcome == FAIL else f"not shown: {verdict.text}"
            failure = ElementTree.SubElement(case, "failure", message=message, type=verdict.outcome)
            more = verdict.failed_frames - len(verdict.frames)
            failure.text = "\n".join([*verdict.frames, *([f"and {more} more"] if more else [])])
        ElementTree.SubElement(case, "system-out").text = verdict.text
    ElementTree.SubElement(suite, "system-out").text = "\n".join(notes)
    ElementTree.indent(root)
    with atomic(path) as partial:
        partial.write_text(_NOT_XML.sub(" ", ElementTree.tostring(root, "unicode")) + "\n", "utf-8")
