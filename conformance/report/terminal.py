"""The closing summary of a command."""

import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console

from conformance.backends.catalog import BACKENDS, REFERENCE, strip_release
from conformance.evaluation.case_files import format_json_line
from conformance.report import wording
from conformance.report.baseline import Comparison
from conformance.report.gaps import describe_gaps
from conformance.report.harm import sort_by_harm
from conformance.report.matrix import build_matrix
from conformance.report.terminal_matrix import render_matrix
from conformance.report.wording import escape_unprintable
from conformance.results.schema import Count, Document, Finding, Results

_MAX_CASE_CHARACTERS = 1200
_MAX_SHOWN_VALUES = 16
_FINDINGS_IN_FULL = 12
_MAX_EARLIER_CALLS = 3
_REASONS_PER_RUNTIME = 4
_LOG_WIDTH = 80
# Lines to be copied, which only the terminal itself may break.
_UNWRAPPED_PREFIXES = ("case:", "earlier call:", "repeat:", "Report:")


def create_console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    return console


def print_summary(
    results: Results, output_directory: Path | None, comparison: Comparison | None = None
) -> None:
    """Print the matrix, the new findings and the verdict.

    Args:
        results: What to print.
        output_directory: The directory of the report, if one was written.
        comparison: The changes since a baseline.
    """
    console = create_console()

    def print_line(text: str, style: str | None = None, indent: str = "") -> None:
        lines = [indent + escape_unprintable(text)]
        # A log keeps whole sentences, for searching.
        if console.is_terminal and not text.startswith(_UNWRAPPED_PREFIXES):
            wrapper = textwrap.TextWrapper(console.width, subsequent_indent=f"{indent}  ")
            wrapper.break_long_words = wrapper.break_on_hyphens = False
            lines = wrapper.wrap(lines[0])
        console.print("\n".join(lines), style=style)

    for part in render_matrix(build_matrix(results.counts), console) if results.counts else ():
        console.print(part, soft_wrap=False)
    if notes := list(_iter_notes(results)):
        console.print()
    for note in notes:
        print_line(note)
    findings = sort_by_harm(results.new_findings)
    for index, finding in enumerate(findings):
        if index <= _FINDINGS_IN_FULL:
            console.print()
        label = "UNCHANGED" if comparison and comparison.is_unchanged(finding) else "NEW"
        print_line(f"{label} {finding.kind}: {wording.format_sentence(finding)}", "bold red")
        details = describe_finding(finding, results) if index < _FINDINGS_IN_FULL else []
        for line in (*details, f"id: {finding.id}"):
            print_line(line, indent="  ")
    console.print()
    for line in wording.describe_blame(results):
        print_line(line)
    verdict = wording.format_verdict(results, comparison.headline if comparison else None)
    print_line(verdict, "bold red" if results.exit_status else "bold green")
    if output_directory:
        print_line(f"Report: {output_directory / 'index.html'}")


def describe_finding(finding: Finding, results: Results) -> list[str]:
    """Return the lines that follow the headline of `finding`, one of `results`."""
    case = format_json_line(finding.case)
    error = finding.worst and wording.has_error_sizes(finding.op) and finding.worst.error
    log = (finding.log or "").rpartition("\n")[2][-200:]
    lines = [
        finding.diagnosis and f"It {finding.diagnosis}.",
        wording.format_convention_hint(finding),
        finding.region.text if finding.region else wording.format_count(finding.count, "case"),
        error
        and f"the worst case is off by {wording.format_tolerance(error)} more than is accepted",
        wording.format_blame(finding, results),
        log and f"its log ends: {log}",
        *(
            f"earlier call: {_shorten_case(format_json_line(call))}"
            for call in finding.earlier_calls[-_MAX_EARLIER_CALLS:]
        ),
        f"case: {_shorten_case(case)}",
        *_format_outputs(finding.expected, finding.actual),
        finding.command and f"repeat: {finding.command}",
    ]
    return [line for line in lines if line]


def _shorten_case(line: str) -> str:
    return line if len(line) <= _MAX_CASE_CHARACTERS else "too long to print; see its file"


def _format_outputs(expected: Document | None, actual: Document | None) -> list[str]:
    if not expected or not actual or expected["shape"] != actual["shape"]:
        return []
    if math.prod(actual["shape"]) > _MAX_SHOWN_VALUES or expected["data"] == actual["data"]:
        return []
    return [f"expected: {expected['data']}", f"actual:   {actual['data']}"]


def _iter_notes(results: Results) -> Iterator[str]:
    by_backend = defaultdict(list)
    for count in results.counts:
        by_backend[count.backend].append(count)
    # With many runtimes, their reasons are too many to print; the report lists them.
    has_few_backends = len(results.versions) <= 3
    for backend, counts in by_backend.items():
        is_runtime = strip_release(backend) in BACKENDS
        if has_few_backends or not is_runtime:
            yield from _describe_unsupported(
                backend, counts, _REASONS_PER_RUNTIME if is_runtime else None
            )
    if not has_few_backends:
        yield from describe_gaps(results)
    for count in results.counts:
        if count.skipped:
            cases = wording.format_count(count.skipped, "case")
            yield f"{count.op} on {count.backend}: {cases} not judged, after failures like them"
        if count.backend != REFERENCE:
            yield from _describe_budget_errors(count, results.tolerances)
    yield from wording.describe_ignored_functions(results)
    for fixed in results.fixed:
        yield f"fixed: {fixed.id} on {fixed.backend}; its witness passes"


def _describe_unsupported(
    backend: str, counts: list[Count], max_reasons: int | None
) -> Iterator[str]:
    totals: Counter[str] = Counter()
    for count in counts:
        totals.update(count.unsupported_reasons)
    top_reasons = totals.most_common(max_reasons)
    for reason, total in top_reasons:
        ops = [count.op for count in counts if reason in count.unsupported_reasons]
        op_names = " and ".join(ops) if len(ops) <= 2 else f"{len(ops)} ops"
        yield f"{op_names} on {backend}: {total} unsupported: {reason}"
    if other_count := totals.total() - sum(total for _, total in top_reasons):
        yield f"{backend}: {other_count} unsupported for other reasons; see the report"


def _describe_budget_errors(count: Count, tolerances: dict[str, float]) -> Iterator[str]:
    """A budget hides small errors, so show them: a mean far from zero is a rounding fault."""
    for dtype, errors in count.errors.items():
        if f"{count.op}:{dtype}" in tolerances:
            yield (
                f"{count.op} on {count.backend}, {dtype}: worst error {errors.worst:+.3g}, "
                f"mean {errors.mean:+.2g}, mean away from zero {errors.mean_away_from_zero:+.2g}"
            )
