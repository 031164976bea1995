"""A finding with everything that is derived to display it."""

from contextlib import suppress
from dataclasses import dataclass, field

from conformance.core.case import Case
from conformance.core.errors import ConformanceError
from conformance.core.literals import format_keywords
from conformance.evaluation.case_format import decode_case
from conformance.ops import get_op
from conformance.report.bug_report import render_bug_report
from conformance.report.decoded_finding import DecodedFinding, decode_finding
from conformance.report.diagram import Diagram, build_diagram
from conformance.report.grids import Grid, make_grids
from conformance.report.harm import Harm, classify_harm, sort_by_harm
from conformance.report.reproducers import get_file_stem, get_script_suffix, render_reproducer_files
from conformance.results.schema import Document, Finding, Results
from conformance.triage.examples import format_call

_MAX_DIAGRAM_NODES = 40


@dataclass(eq=False)
class Card:
    """`calls` has one line for a single op, and one per node for a graph."""

    finding: Finding
    harm: Harm
    stem: str
    # The files under repro/, by suffix.
    files: dict[str, str | bytes]
    bug_report: str
    calls: list[str] = field(default_factory=list)
    earlier_calls: list[str] = field(default_factory=list)
    grids: list[Grid] = field(default_factory=list)
    diagram: Diagram | None = None

    @property
    def script(self) -> str | bytes:
        return self.files[get_script_suffix(self.files)]


def make_cards(results: Results) -> list[Card]:
    """Return a card per finding of `results`, in the order of harm."""
    return [make_card(finding, results) for finding in sort_by_harm(results.findings)]


def make_card(finding: Finding, results: Results) -> Card:
    """Return the card of `finding`, one of `results`."""
    decoded = decode_finding(finding, results)
    version = results.versions.get(finding.backend, "")
    files = render_reproducer_files(finding, decoded, version)
    bug_report = render_bug_report(finding, version, files, _describe_violation(decoded))
    card = Card(finding, classify_harm(finding), get_file_stem(finding), files, bug_report)
    card.earlier_calls = list(map(_format_stored_call, finding.earlier_calls))
    if decoded:
        case = decoded.prepared.case
        card.calls, card.grids = _format_calls(case), make_grids(decoded)
        if case.is_graph and len(case.nodes) <= _MAX_DIAGRAM_NODES:
            card.diagram = build_diagram(case, decoded.prepared.request.types, finding.output_name)
    return card


def _describe_violation(decoded: DecodedFinding | None) -> str:
    """The reference's message, which starts with the label of the constraint."""
    if decoded and decoded.must_refuse:
        return decoded.prepared.reference_outcome.message.partition(": ")[2]
    return ""


def _format_calls(case: Case) -> list[str]:
    if not case.is_graph:
        return [format_call(case)]
    lines = []
    for node in case.nodes:
        keywords = format_keywords(get_op(node.op).get_explicit_attrs(node))
        lines.append(f"{node.output} = {node.op}({', '.join([*node.inputs, *keywords])})")
    return lines


def _format_stored_call(document: Document) -> str:
    with suppress(ConformanceError):
        return "; ".join(_format_calls(decode_case(document)))
    return "a case that this release cannot read"
