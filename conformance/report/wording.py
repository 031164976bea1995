"""The sentences that every kind of report shares."""

import json
import re
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context, Decimal

from conformance.backends.catalog import BACKENDS, REFERENCE, strip_release
from conformance.ops import get_op, get_op_names
from conformance.report.matrix import is_thin
from conformance.results.schema import Count, Finding, Results

_MAX_NAMED_NODES = 4
MATRIX_LEGEND = "Cells give passed cases, then known and NEW failures; - is unsupported."
_UNDECIDED = "Blame is undecided: no other runtime in this run agrees with the reference here."
_NO_RUNTIME = "Blame is undecided, since no runtime ran. Add --backend tf to confirm the findings."


def escape_unprintable(text: str) -> str:
    """Replace the control characters in `text`, which a terminal would interpret."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def format_list(items: Sequence[str], max_count: int = 12) -> str:
    """Join `items` as in a sentence, naming at most `max_count` of them."""
    if len(items) > max_count:
        items = [*items[:max_count], f"{len(items) - max_count:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def format_tolerance(error: float) -> str:
    """Round `error` up to six digits, so that the printed tolerance is enough."""
    return f"{float(Context(6, ROUND_CEILING).plus(Decimal(repr(error)))):.6g}"


def has_error_sizes(op: str) -> bool:
    """Whether the magnitude of an error is meaningful; false for an op that only copies."""
    return op not in get_op_names() or not get_op(op).copies_values


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_verdict(results: Results, baseline_headline: str | None = None) -> str:
    """Return the run's result. With a `baseline_headline`, only that calls a finding new."""
    text = _format_backend_verdict(results, "open finding" if baseline_headline else "new finding")
    if baseline_headline:
        text = f"{baseline_headline} {text}"
    if results.snapshot_differences:
        text += f" Cases that differ from the snapshot: {results.snapshot_differences:,}."
    if reasons := results.incomplete_reasons:
        text = f"Incomplete: {'; '.join(reasons)}. {text}"
    return f"{results.audit.verdict} {text}".strip() if results.audit else text.strip()


def describe_ignored_functions(results: Results) -> list[str]:
    """One line per user's implementation that has public functions which are not ops."""
    return [
        f"{backend}: ignored functions that are not ops: {', '.join(names)}"
        for backend, names in results.ignored_functions.items()
    ]


def _format_backend_verdict(results: Results, noun: str) -> str:
    new = len(results.new_findings)
    if not new and not results.checks:
        return "" if results.incomplete_reasons else "Nothing was checked."
    opening = format_count(new, noun) if new else f"No {noun}"
    known = len(results.findings) - new
    text = f"{opening} in {format_count(results.checks, 'check')}"
    text += f"; {format_count(known, 'known finding')}." if known else "."
    if results.tolerances:
        budgets = ", ".join(f"{key}={budget:g}" for key, budget in results.tolerances.items())
        text += f" Accuracy budget: {budgets}."
    declared = [item for by_op in results.conventions.values() for item in by_op.items()]
    if conventions := dict.fromkeys(f"{op}:{name}" for op, names in declared for name in names):
        text += f" Conventions: {', '.join(conventions)}."
    return text + (" The run was interrupted." if results.interrupted else "")


def format_subject(finding: Finding) -> str:
    """Return the op's name, or for a small graph the names of its ops."""
    nodes = finding.case.get("nodes")
    if not isinstance(nodes, list) or len(nodes) > _MAX_NAMED_NODES:
        return finding.op
    return f"{finding.op} of {format_list([str(node.get('op')) for node in nodes])}"


def format_sentence(finding: Finding) -> str:
    return f"{format_subject(finding)} on {format_backend(finding.backend)} {finding.detail}"


def format_gist(finding: Finding) -> str:
    """Return the shortest predicate that describes `finding`, with the backend as subject."""
    if finding.explanation and finding.kind == "error":
        # The explanation replaces the runtime's error message.
        return finding.detail.partition(": ")[0]
    return finding.diagnosis or finding.detail or "has a known fault"


def format_release(backend: str, version: str) -> str:
    name = format_backend(backend)
    return name if name.endswith(f"@{version}") else f"{name} {version}".strip()


def describe_blame(results: Results) -> list[str]:
    """Return one note for all findings of a run that has no runtime, or nothing."""
    is_undecided = any(finding.blame == "undecided" for finding in results.findings)
    return [_NO_RUNTIME] if is_undecided and not _has_runtime(results) else []


def _has_runtime(results: Results) -> bool:
    return any(strip_release(name) in BACKENDS for name in results.versions)


def format_blame(finding: Finding, results: Results) -> str | None:
    """Return the blame for `finding` of `results`; None if it is simply the backend's."""
    if finding.blame == "undecided":
        return _UNDECIDED if _has_runtime(results) else None
    if finding.blame == "impl" and finding.witnesses:
        return f"The reference is at fault, as {format_list(finding.witnesses)} show."
    if finding.stage:
        return f"Each node is right alone; the {finding.stage} is at fault."
    return None


def format_backend(name: str) -> str:
    """Return the display name of a backend. Results store the reference as `impl`."""
    return "reference" if name == REFERENCE else name


def format_cell(count: Count) -> str:
    """Return the text of the matrix cell for `count`."""
    if not count.checks:
        return "-"
    extras = [f"{n} {word}" for n, word in ((count.known, "known"), (count.failed, "NEW")) if n]
    text = ", ".join([str(count.passed), *extras])
    return f"{text} (of {count.cases})" if is_thin(count) else text


_KINDS = {
    "values": "wrong values",
    "shape": "wrong shape",
    "dtype": "wrong dtype",
    "error": "error on a valid input",
    "accepts-invalid": "accepts an invalid input",
    "mutates-input": "changes its input",
    "overrun": "writes outside its output",
    "unwritten": "leaves output unwritten",
    "state": "wrong after an earlier call",
    "flaky": "fails only at times",
}


def format_kind(name: str) -> str:
    return _KINDS.get(name, name)


def format_region(finding: Finding) -> str:
    assert finding.region
    return f"Failing region: {finding.region.text}."


def describe_count(count: Count) -> list[str]:
    """One op on one backend: how it is lowered, its counts, and why cases did not run."""
    numbers = (
        (count.passed, "passed"),
        (count.known, "known"),
        (count.failed, "new"),
        (count.skipped, "not judged"),
    )
    how = f"{count.how} ({count.composed})" if count.composed else count.how
    reasons = sorted(count.unsupported_reasons.items(), key=lambda item: -item[1])
    lines = [
        ", ".join(f"{n:,} {word}" for n, word in numbers if n),
        "" if count.how == "unsupported" else how,
        *(f"{n:,} unsupported: {reason}" for reason, n in reasons),
    ]
    return [line for line in lines if line] or ["unsupported"]


def get_status_class(status: str) -> str:
    """The CSS class for the `status` of a verdict or of an audit's check."""
    if status == "passed":
        return "agrees"
    return "abstains" if status in ("unsupported", "skipped") else "fails"


def format_convention_hint(finding: Finding) -> str | None:
    """Return the line to add to `LIMITS`, if a convention accepts the finding's failures."""
    if (suggestion := finding.suggestion) is None:
        return None
    is_partial = suggestion.accepted < suggestion.examined
    share = f" ({suggestion.accepted} of {suggestion.examined} failures)" if is_partial else ""
    return (
        f"If it {suggestion.description} by design{share}, "
        f'add to LIMITS["{finding.op}"]: "conventions": {json.dumps(suggestion.names)}'
    )
