"""What changed between two runs, such as before and after an upgrade."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from conformance.backends.catalog import BACKENDS, REFERENCE, strip_release
from conformance.report import wording
from conformance.report.fault_identity import has_spread, is_same_fault
from conformance.report.harm import sort_by_harm
from conformance.results.schema import Count, Finding, Results

# Smaller relative changes of an error are not reported.
_MIN_RELATIVE_CHANGE = 0.1
_ROUNDING_NOISE = 1e-6


class FindingPair(NamedTuple):
    before: Finding
    after: Finding


class ErrorChange(NamedTuple):
    """The worst error over all cases of a dtype, or that of one finding."""

    op: str
    backend: str
    subject: str
    before: float
    after: float

    @property
    def text(self) -> str:
        change = "grew" if abs(self.after) > abs(self.before) else "shrank"
        return (
            f"{self.op} on {self.backend}, {self.subject}: "
            f"the worst error {change} from {abs(self.before):.3g} to {abs(self.after):.3g}"
        )


@dataclass
class Comparison:
    """`fixed` and `not_rechecked` hold the baseline's findings."""

    new: list[Finding]
    fixed: list[Finding]
    unchanged: list[FindingPair]
    # Absent now, but this run had too few cases of their op and backend to show a fix.
    not_rechecked: list[Finding]
    error_changes: list[ErrorChange]
    # Per backend, its name and version in the baseline and now, where they differ.
    versions: list[tuple[str, str]]

    @property
    def headline(self) -> str:
        parts = [f"{len(self.new)} new", f"{len(self.fixed)} fixed"]
        parts.append(f"{len(self.unchanged)} unchanged")
        if self.not_rechecked:
            parts.append(f"{len(self.not_rechecked)} not rechecked")
        return f"Against the baseline: {', '.join(parts)}."

    def is_unchanged(self, finding: Finding) -> bool:
        """Whether the baseline has `finding`, one of the current run."""
        return any(pair.after is finding for pair in self.unchanged)

    def format_lines(self) -> list[str]:
        """For a terminal; the caller makes the kernels' text in them printable."""
        groups = {"new": self.new, "fixed": self.fixed, "not rechecked": self.not_rechecked}
        return [
            "Changes since the baseline:",
            *(f"  {before} -> {after}" for before, after in self.versions),
            *(
                f"  {label}: {finding.id}: {wording.format_sentence(finding)}"
                for label, findings in groups.items()
                for finding in sort_by_harm(findings)
            ),
            *(f"  {change.text}" for change in self.error_changes),
        ]


def compare_results(results: Results, baseline: Results) -> Comparison:
    predecessors = _find_predecessors(results, baseline)
    pairs = _match_findings(results.findings, baseline.findings, predecessors)
    # A fault that has spread is new, and its predecessor is not fixed.
    unchanged = [
        pair for pair in pairs if not has_spread(pair.before, baseline, pair.after, results)
    ]
    matched = {id(pair.before) for pair in pairs} | {id(pair.after) for pair in unchanged}
    # Per op and backend of the baseline, what this run did there.
    counts = {(c.op, predecessors.get(c.backend)): c for c in results.counts}
    fixed: list[Finding] = []
    not_rechecked: list[Finding] = []
    for finding in baseline.findings:
        if id(finding) not in matched:
            count = counts.get((finding.op, finding.backend))
            (fixed if _is_fixed(finding, count, results) else not_rechecked).append(finding)
    versions = [
        (_format_release(baseline, before), _format_release(results, after))
        for after, before in predecessors.items()
    ]
    return Comparison(
        [finding for finding in results.findings if id(finding) not in matched],
        fixed,
        unchanged,
        not_rechecked,
        _find_error_changes(baseline, counts, unchanged),
        [(before, after) for before, after in versions if before != after],
    )


def _list_backends(results: Results) -> list[str]:
    names = [count.backend for count in results.counts]
    return list(dict.fromkeys([*names, *(finding.backend for finding in results.findings)]))


def _format_release(results: Results, backend: str) -> str:
    return wording.format_release(backend, results.versions.get(backend, ""))


def _find_predecessors(results: Results, baseline: Results) -> dict[str, str]:
    """Per backend, its name in the baseline: the same, or that of another release of it."""
    current, before = _list_backends(results), _list_backends(baseline)
    predecessors = {}
    for name in current:
        releases = [other for other in before if strip_release(other) == strip_release(name)]
        if releases:
            predecessors[name] = name if name in releases else releases[0]
    # One kernel of the user's in each run, such as old.py and new.py.
    added = [name for name in current if name not in predecessors]
    dropped = [name for name in before if name not in predecessors.values()]
    if len(added) == len(dropped) == 1 and all(map(_is_user_backend, added + dropped)):
        predecessors[added[0]] = dropped[0]
    return predecessors


def _is_user_backend(backend: str) -> bool:
    return backend != REFERENCE and strip_release(backend) not in BACKENDS


def _match_findings(
    current: list[Finding], before: list[Finding], predecessors: dict[str, str]
) -> list[FindingPair]:
    """By id first; then by behaviour, since ids depend on the backend's name and the status."""
    candidates: dict[tuple[str, str | None], list[Finding]] = {}
    for old in before:
        candidates.setdefault((old.op, old.backend), []).append(old)
    pairs: dict[int, FindingPair] = {}
    matched_keys: set[tuple[int, str]] = set()
    predicates: list[Callable[[Finding, Finding], bool]] = [
        lambda old, new: old.id == new.id and is_same_fault(old, new),
        lambda old, new: old.status == new.status and is_same_fault(old, new),
        lambda old, new: old.status != new.status and is_same_fault(old, new),
    ]
    for is_match in predicates:
        for new in current:
            for old in candidates.get((new.op, predecessors.get(new.backend)), ()):
                is_unmatched = id(new) not in pairs and (id(old), new.backend) not in matched_keys
                if is_unmatched and is_match(old, new):
                    pairs[id(new)] = FindingPair(old, new)
                    matched_keys.add((id(old), new.backend))
    return [pairs[id(finding)] for finding in current if id(finding) in pairs]


def _is_fixed(finding: Finding, count: Count | None, results: Results) -> bool:
    if count is None:
        return False
    if finding.status == "known":
        # A known fault that no case of this run hit is still there, unless its witness passes.
        return any(
            (each.id, each.backend) == (finding.cause, count.backend) for each in results.fixed
        )
    reached = count.cases + count.skipped > (finding.origin or 0) // results.shard[1]
    return bool(count.checks) and reached and not results.interrupted


def _find_error_changes(
    baseline: Results, counts: dict[tuple[str, str | None], Count], unchanged: list[FindingPair]
) -> list[ErrorChange]:
    changes = [
        ErrorChange(old.op, new.backend, dtype, old.errors[dtype].worst, errors.worst)
        for old in baseline.counts
        if (new := counts.get((old.op, old.backend)))
        for dtype, errors in new.errors.items()
        if dtype in old.errors
    ]
    for before, after in unchanged:
        first, second = ((finding.worst or finding).error for finding in (before, after))
        if first is not None and second is not None and before.status == after.status:
            changes.append(ErrorChange(after.op, after.backend, after.id, first, second))
    return [
        change
        for change in changes
        if wording.has_error_sizes(change.op)
        and _is_significant_change(abs(change.before), abs(change.after))
    ]


def _is_significant_change(before: float, after: float) -> bool:
    return abs(after - before) > max(_MIN_RELATIVE_CHANGE * max(before, after), _ROUNDING_NOISE)
