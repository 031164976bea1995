"""`summary.md`, made for GitHub's step summary."""

import re

from conformance.evaluation.case_files import format_json_line
from conformance.report import wording
from conformance.report.baseline import Comparison
from conformance.report.bug_report import format_code_block
from conformance.report.gaps import describe_gaps
from conformance.report.harm import sort_by_harm
from conformance.report.matrix import Matrix, build_matrix
from conformance.results.audit import AuditedNode
from conformance.results.schema import Count, Finding, Results

# GitHub drops a step summary of over 1 MiB.
_MAX_FINDINGS = 50
_MAX_CHARACTERS = 2000


def render_markdown(results: Results, comparison: Comparison | None = None) -> str:
    """Return the summary of `results`, with the changes in `comparison` if there is a baseline."""
    verdict = wording.format_verdict(results, comparison.headline if comparison else None)
    findings = sort_by_harm(results.new_findings)[:_MAX_FINDINGS]
    facts = [f"Seed {results.seed}", *(f"{k}: {v}" for k, v in results.versions.items() if v)]
    if results.shard[1] > 1:
        facts.insert(1, "shard {}/{}".format(*results.shard))
    blocks = [
        f"## Op conformance\n\n**{_escape_text(verdict)}**",
        *map(_escape_text, results.audit.scope_notes if results.audit else ()),
        *map(
            _render_affected_node, results.audit.affected[:_MAX_FINDINGS] if results.audit else ()
        ),
        *map(_escape_text, wording.describe_ignored_functions(results)),
        *map(_escape_text, wording.describe_blame(results)),
        *(_render_finding(finding, results, comparison) for finding in findings),
    ]
    if (omitted_count := len(results.new_findings) - _MAX_FINDINGS) > 0:
        blocks.append(
            f"The full report has {wording.format_count(omitted_count, 'more new finding')}."
        )
    known = [finding for finding in results.findings if finding.status == "known"]
    blocks += [
        _render_matrix(build_matrix(results.counts)) if results.counts else "",
        "\n".join(f"- {_escape_text(gap)}" for gap in describe_gaps(results)),
        _render_details("Fixed", [f"{each.id} on {each.backend}" for each in results.fixed]),
        _render_details(
            "Known", [f"{f.id}, {wording.format_count(f.count, 'case')}" for f in known]
        ),
        _render_details("Run", facts),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _render_matrix(matrix: Matrix) -> str:
    def format_cell(count: Count | None) -> str:
        text = wording.format_cell(count) if count else "-"
        return f"**{text}**" if count and count.failed else text

    names = [_escape_text(wording.format_backend(name)) for name in matrix.backends]
    rows = [["family", "op", *names], ["---", "---", *("--:" for _ in names)]]
    for family, ops in matrix.families.items():
        for op in ops:
            cells = [format_cell(matrix.rows[op].get(name)) for name in matrix.backends]
            rows.append([_escape_text(family) if op == ops[0] else "", _escape_text(op), *cells])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{table}\n\n{wording.MATRIX_LEGEND}"


def _render_affected_node(node: AuditedNode) -> str:
    checks = "\n".join(f"- {_escape_text(line)}" for line in node.check_lines)
    return f"### Affected: {_escape_text(node.title)}\n\n{checks}"


def _render_finding(finding: Finding, results: Results, comparison: Comparison | None) -> str:
    label = "Unchanged" if comparison and comparison.is_unchanged(finding) else "New"
    facts = [
        wording.format_sentence(finding),
        finding.diagnosis and f"It {finding.diagnosis}.",
        wording.format_convention_hint(finding),
        finding.region.text if finding.region else wording.format_count(finding.count, "case"),
        wording.format_blame(finding, results),
    ]
    case = "\n".join(map(format_json_line, [*finding.earlier_calls, finding.case]))
    blocks = [
        f"### {label}: {_escape_text(finding.id)}",
        "\n".join(f"- {_escape_text(fact)}" for fact in facts if fact),
        format_code_block(case, "json")
        if len(case) <= _MAX_CHARACTERS
        else "The case is in the full report.",
        finding.command and format_code_block(finding.command, "sh"),
    ]
    return "\n\n".join(filter(None, blocks))


def _render_details(title: str, items: list[str]) -> str:
    listed = "\n".join(f"- {_escape_text(item)}" for item in items)
    return listed and f"<details><summary>{title}</summary>\n\n{listed}\n\n</details>"


def _escape_text(text: str) -> str:
    """One line in which nothing is markup. An underscore inside a word is none already."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text[:_MAX_CHARACTERS]).split())
    line = line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", line)
