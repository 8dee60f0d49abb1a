"""Findings as JUnit XML, for a CI server: a suite for each step and a test case for each check."""

from __future__ import annotations

from collections import defaultdict
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from dcc.engine import ledger
from dcc.engine.detect import Detection
from dcc.engine.results import Findings
from dcc.errors import plural
from dcc.model.display import clipped, printable
from dcc.model.findings import SEVERITIES
from dcc.model.masking import masked

_MOST_EXAMPLES = 20


def _legal(text: str) -> str:
    """Without the characters that XML 1.0 cannot hold."""
    return printable(text).replace("\ufffe", "").replace("\uffff", "")


def _examples(found: Findings, detection: Detection) -> dict[str, list[str]]:
    lines = defaultdict(list)
    for page in ledger.pages(detection, _MOST_EXAMPLES):
        for row in masked(page.findings, found.masks).to_pylist():
            where = ", ".join(filter(None, [row["record_id"], row["variable"]])) or "the table"
            lines[row["check_id"]].append(clipped(f"{where}: {row['evidence']}", 500))
    return lines


def _suite(found: Findings, detection: Detection) -> Element:
    step, examples = detection.stage.number, _examples(found, detection)
    checks = [check for check in found.summary.checks if check.step == step]
    failing = detection.counts[:, SEVERITIES.index("fail")]
    suite = Element("testsuite", name=f"dcc step {step}", tests=str(len(checks)), errors="0")
    suite.set("failures", str((failing > 0).sum()))
    for check, failures in zip(checks, failing, strict=True):
        case = SubElement(suite, "testcase", name=_legal(check.id), classname=f"dcc.{check.type}")
        if not check.findings:
            continue
        heading = f"{plural(check.findings, 'finding')} in {plural(check.evaluated, 'record')}"
        heading = _legal(": ".join(filter(None, [heading, check.label or check.description])))
        lines = [heading, *examples[check.id]]
        if more := check.findings - len(examples[check.id]):
            lines.append(f"... and {more:,} more.")
        # Only `fail` findings fail a case, as only they set the exit status.
        detail = (
            SubElement(case, "failure", message=heading, type=check.type)
            if failures
            else SubElement(case, "system-out")
        )
        detail.text = _legal("\n".join(lines))
    return suite


def junit_report(found: Findings) -> bytes:
    root = Element("testsuites", name="dcc")
    root.extend([_suite(found, detection) for detection in found.detections])
    for count in ("tests", "failures"):
        root.set(count, str(sum(int(suite.attrib[count]) for suite in root)))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"
