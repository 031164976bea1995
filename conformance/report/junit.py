"""`junit.xml`: a suite per backend, and in it a test per op. An audit adds a test per node."""

import re
from xml.etree import ElementTree

from conformance.report import wording
from conformance.report.harm import sort_by_harm
from conformance.report.terminal import describe_finding
from conformance.results.audit import AuditedNode
from conformance.results.schema import Count, Finding, Results

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def render_junit(results: Results) -> str:
    root = ElementTree.Element("testsuites", name="conformance", time=f"{results.seconds:.2f}")
    for backend in dict.fromkeys(count.backend for count in results.counts):
        suite = ElementTree.SubElement(root, "testsuite", name=backend)
        properties = ElementTree.SubElement(suite, "properties")
        for name, value in (("seed", results.seed), ("version", results.versions.get(backend))):
            if value is not None:
                ElementTree.SubElement(properties, "property", name=name, value=str(value))
        suite.extend(
            _make_op_test(count, results) for count in results.counts if count.backend == backend
        )
    if results.audit:
        suite = ElementTree.SubElement(root, "testsuite", name=results.audit.model)
        suite.extend(
            _make_node_test(node) for node in results.audit.nodes if node.status != "shape"
        )
    if results.interrupted or results.exit_status == 2:
        # A CI page that shows only this file must not show success for an incomplete run.
        suite = ElementTree.SubElement(root, "testsuite", name="conformance")
        test = ElementTree.SubElement(suite, "testcase", classname="conformance", name="run")
        ElementTree.SubElement(test, "error", message=wording.format_verdict(results))
    elif results.snapshot_differences:
        suite = ElementTree.SubElement(root, "testsuite", name="conformance")
        test = ElementTree.SubElement(suite, "testcase", classname="conformance", name="snapshot")
        ElementTree.SubElement(test, "failure", message=wording.format_verdict(results))
    for element in (root, *root):
        totals = {"tests": "testcase", "failures": "failure", "errors": "error"}
        if element is not root:
            # junit-10.xsd has no such attribute on <testsuites>.
            totals["skipped"] = "skipped"
        for total, tag in totals.items():
            element.set(total, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def format_failures(findings: list[Finding], results: Results) -> str:
    """Return `findings` of `results` in full, for a test's failure message."""
    return "\n\n".join(
        "\n  ".join(
            [f"{each.id}: {wording.format_sentence(each)}", *describe_finding(each, results)]
        )
        for each in sort_by_harm(findings)
    )


def get_skip_reason(count: Count) -> str:
    return "; ".join(count.unsupported_reasons) or "no case was judged"


def _make_node_test(node: AuditedNode) -> ElementTree.Element:
    test = ElementTree.Element("testcase", classname="conformance.audit", name=node.title)
    if node.status == "affected":
        ElementTree.SubElement(test, "failure", message="; ".join(node.check_lines))
    elif node.status == "unchecked":
        ElementTree.SubElement(test, "skipped", message=node.reason)
    return test


def _make_op_test(count: Count, results: Results) -> ElementTree.Element:
    test = ElementTree.Element("testcase", classname=f"conformance.{count.backend}", name=count.op)
    findings = [f for f in results.findings if (f.op, f.backend) == (count.op, count.backend)]
    if new := [finding for finding in findings if finding.status == "new"]:
        # Most readers show only a test's first failure, so one holds them all.
        message = "; ".join(map(wording.format_sentence, new))
        failure = ElementTree.SubElement(test, "failure", message=message, type=new[0].kind)
        failure.text = format_failures(new, results)
    elif not count.checks:
        ElementTree.SubElement(test, "skipped", message=get_skip_reason(count))
    lines = [
        f"{wording.format_count(count.cases, 'case')}: {count.passed} passed, "
        f"{count.failed} failed, {count.known} known, {count.unsupported} unsupported",
        *(f"known: {f.id}: {f.explanation}" for f in findings if f.status == "known"),
    ]
    ElementTree.SubElement(test, "system-out").text = "\n".join(lines)
    return test
