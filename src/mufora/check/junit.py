"""Verdicts as JUnit XML, for CI systems."""

import re
from pathlib import Path
from xml.etree import ElementTree

from mufora.check.judge import Verdict
from mufora.files import atomic

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(path: Path, name: str, verdicts: list[Verdict], notes: list[str]) -> None:
    root, failures = ElementTree.Element("testsuites"), sum(not v.passed for v in verdicts)
    suite = ElementTree.SubElement(
        root, "testsuite", name=name, tests=str(len(verdicts)), failures=str(failures)
    )
    for verdict in verdicts:
        case = ElementTree.SubElement(
            suite, "testcase", classname=verdict.requirement, name=verdict.where
        )
        if not verdict.passed:
            ElementTree.SubElement(case, "failure", message=verdict.measured)
        ElementTree.SubElement(case, "system-out").text = verdict.measured
    ElementTree.SubElement(suite, "system-out").text = "\n".join(notes)
    ElementTree.indent(root)
    with atomic(path) as partial:
        partial.write_text(_NOT_XML.sub(" ", ElementTree.tostring(root, "unicode")) + "\n", "utf-8")
