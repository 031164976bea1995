"""The closing summary of an audit."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from conformance.report import wording
from conformance.report.harm import sort_by_harm
from conformance.report.terminal import create_console, describe_finding
from conformance.report.wording import escape_unprintable
from conformance.results.audit import Audit
from conformance.results.schema import Results

# Of each group of unchecked nodes; the report has them all.
_NAMED_NODES = 5


def print_audit(results: Results, audit: Audit, output_directory: Path) -> None:
    console = create_console()

    def print_block(heading: str, lines: list[str], style: str = "bold") -> None:
        console.print(escape_unprintable(heading), style=style)
        for line in lines:
            console.print(f"  {escape_unprintable(line)}")
        console.print()

    scope = [f"backends: {', '.join(results.versions)}", f"checked: {audit.coverage_text}"]
    scope += wording.describe_ignored_functions(results)
    print_block(f"Model: {audit.model}", [*scope, *audit.scope_notes, *audit.notes])
    if passed := Counter(node.builtin for node in audit.select_nodes("passed")):
        print_block(
            "Passed", [", ".join(f"{count} {builtin}" for builtin, count in passed.items())]
        )
    if audit.unchecked_groups:
        print_block("Not checked", list(_describe_unchecked(audit)))
    for node in audit.affected:
        print_block(f"AFFECTED {node.title}", node.check_lines, "bold red")
    for finding in sort_by_harm(results.new_findings):
        heading = f"NEW {finding.kind}: {wording.format_sentence(finding)}"
        print_block(heading, describe_finding(finding, results), "bold red")
    ids_by_explanation = defaultdict(list)
    for finding in results.findings:
        if finding.status == "known" and finding.explanation:
            ids_by_explanation[finding.explanation].append(finding.id)
    for explanation, ids in ids_by_explanation.items():
        print_block(f"Known: {', '.join(ids)}", [explanation])
    style = "bold red" if results.exit_status else "bold green"
    console.print(escape_unprintable(wording.format_verdict(results)), style=style)
    console.print(f"Report: {output_directory / 'index.html'}")


def _describe_unchecked(audit: Audit) -> Iterator[str]:
    unsupported_builtins = defaultdict(list)
    for builtin, reason, nodes in audit.unchecked_groups:
        if nodes[0].op is None:
            unsupported_builtins[reason].append(f"{len(nodes)} {builtin}")
            continue
        yield f"{len(nodes)} {builtin}: {reason}"
        yield from (f"  {node.location}, tensor {node.tensor}" for node in nodes[:_NAMED_NODES])
        if len(nodes) > _NAMED_NODES:
            yield f"  and {len(nodes) - _NAMED_NODES:,} more, named in the report"
    yield from (f"{', '.join(counts)}: {reason}" for reason, counts in unsupported_builtins.items())
