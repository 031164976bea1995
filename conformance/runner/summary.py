"""Converts statistics to the counts and findings of a run. It needs no backend."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from conformance.backends.catalog import REFERENCE
from conformance.backends.handshake import OpSupport
from conformance.core.case import GRAPH
from conformance.oracle.comparison import ErrorSums
from conformance.results.coverage import measure_coverage
from conformance.results.schema import Count, Coverage, ErrorStatistics, Finding
from conformance.results.statistics import BackendStatistics, OpStatistics
from conformance.triage.graph_findings import find_graph_failure_groups, merge_op_findings
from conformance.triage.grouping import FailureGroup, find_failure_groups
from conformance.triage.known_examples import make_known_finding_id


def find_all_failure_groups(statistics: Sequence[OpStatistics]) -> list[tuple[int, FailureGroup]]:
    """Return every group of new failures, with the index of its entry in `statistics`."""
    return [
        (index, group)
        for index, op_statistics in enumerate(statistics)
        for group in (
            find_graph_failure_groups(op_statistics)
            if op_statistics.stream.op == GRAPH
            else find_failure_groups(reassign_undecided_failures(op_statistics))
        )
    ]


def assemble_results(
    statistics: Sequence[OpStatistics],
    support: Mapping[tuple[str, str], OpSupport | Count],
    new: Iterable[Finding],
    known: Sequence[Finding],
) -> tuple[list[Count], list[Finding]]:
    """Return the counts and findings of a run.

    `new` has a finding per failure group, and `known` one per known finding's witness.
    """
    counts = count_cases(map(reassign_undecided_failures, statistics), support)
    return counts, sort_findings([*merge_op_findings(list(new)), *count_known(statistics, known)])


def reassign_undecided_failures(op_statistics: OpStatistics) -> OpStatistics:
    """If the reference has failures, move the backends' undecided failures to it."""
    reference_statistics = op_statistics.by_backend.get(REFERENCE)
    if reference_statistics is None or not reference_statistics.failures:
        return op_statistics
    leading = min(reference_statistics.failures, key=lambda failure: failure.rank)
    joined = {failure.index: failure for failure in reference_statistics.failures}
    by_backend = {}
    for name, backend_statistics in op_statistics.by_backend.items():
        undecided = [failure for failure in backend_statistics.failures if failure.undecided]
        for failure in undecided:
            joining = replace(failure, kind=leading.kind, matching=[], failing=[], confirmed=False)
            joined.setdefault(failure.index, joining)
        by_backend[name] = replace(
            backend_statistics,
            failures=[failure for failure in backend_statistics.failures if not failure.undecided],
            skipped=backend_statistics.skipped + sum(failure.weight for failure in undecided),
        )
    reassigned_count = sum(f.weight for f in joined.values()) - sum(
        f.weight for f in reference_statistics.failures
    )
    by_backend[REFERENCE] = replace(
        reference_statistics,
        failures=list(joined.values()),
        passed=max(reference_statistics.passed - reassigned_count, 0),
        passed_indexes=[
            index for index in reference_statistics.passed_indexes if index not in joined
        ],
    )
    return replace(op_statistics, by_backend=by_backend)


def count_cases(
    statistics: Iterable[OpStatistics], support: Mapping[tuple[str, str], OpSupport | Count]
) -> list[Count]:
    """One row per op and backend. `support` has the pairs that a backend can run at all."""
    by_backend: dict[tuple[str, str], BackendStatistics] = {}
    coverage: dict[tuple[str, str], Coverage] = {}
    for op_statistics in statistics:
        for backend, covered in measure_coverage(op_statistics).items():
            coverage.setdefault((op_statistics.stream.op, backend), covered)
        for backend, backend_statistics in op_statistics.by_backend.items():
            # Only the reference is in several streams; its failures must not be condensed.
            total = by_backend.setdefault((op_statistics.stream.op, backend), BackendStatistics())
            total.merge(replace(backend_statistics, failures=[]))
            total.failures += backend_statistics.failures
    return [
        _make_count(
            op,
            backend,
            backend_statistics,
            sum(failure.weight for failure in backend_statistics.failures),
            OpSupport()
            if backend == REFERENCE or backend_statistics.chains
            else support.get((op, backend)),
            coverage.get((op, backend)),
        )
        for (op, backend), backend_statistics in by_backend.items()
    ]


def merge_counts(first: Count, second: Count) -> Count:
    """Add two rows of one op and backend that come from disjoint cases.

    Coverage cannot be added without the cases, so it is that of the row with more checks.
    """
    total = BackendStatistics()
    for count in (first, second):
        total.merge(
            BackendStatistics(
                passed=count.passed,
                skipped=count.skipped,
                unsupported=count.unsupported_reasons,
                known={"": count.known},
                errors={dtype: _to_error_sums(errors) for dtype, errors in count.errors.items()},
            )
        )
    larger = max(first, second, key=lambda count: count.checks)
    failed = first.failed + second.failed
    return _make_count(first.op, first.backend, total, failed, larger, larger.coverage)


def _make_count(
    op: str,
    backend: str,
    backend_statistics: BackendStatistics,
    failed: int,
    declared: OpSupport | Count | None,
    coverage: Coverage | None,
) -> Count:
    unsupported, known = (
        sum(backend_statistics.unsupported.values()),
        sum(backend_statistics.known.values()),
    )
    return Count(
        op,
        backend,
        backend_statistics.passed + unsupported + known + failed,
        backend_statistics.passed,
        unsupported,
        known,
        failed,
        backend_statistics.skipped,
        declared.how if declared else "unsupported",
        declared.composed if declared else "",
        dict(sorted(backend_statistics.unsupported.items())),
        {
            k: _to_error_statistics(sums)
            for k, sums in sorted(backend_statistics.errors.items())
            if sums.elements
        },
        coverage,
    )


def count_known(
    statistics: Iterable[OpStatistics], witness_findings: Sequence[Finding]
) -> list[Finding]:
    """Return those of `witness_findings` that some case matched, with their counts."""
    hits: Counter[tuple[str, str]] = Counter()
    for op_statistics in statistics:
        for backend, backend_statistics in op_statistics.by_backend.items():
            hits.update(
                {
                    (make_known_finding_id(k, backend), backend): n
                    for k, n in backend_statistics.known.items()
                }
            )
    counted = {
        (each.id, each.backend): replace(each, count=hits[each.id, each.backend])
        for each in witness_findings
    }
    return [finding for finding in counted.values() if finding.count]


def sort_findings(findings: Iterable[Finding]) -> list[Finding]:
    unique = {(finding.id, finding.backend): finding for finding in findings}
    return sorted(unique.values(), key=lambda f: (f.status != "new", f.op, f.backend, f.id))


def _to_error_statistics(sums: ErrorSums) -> ErrorStatistics:
    judged = max(sums.elements - sums.free, 1)
    figures = sums.worst, sums.total / judged, sums.total_away_from_zero / judged
    # Sums taken in another order differ in their last digits.
    rounded = (float(f"{x:.4g}") for x in (*figures, sums.free / sums.elements))
    return ErrorStatistics(sums.elements, *rounded)


def _to_error_sums(errors: ErrorStatistics) -> ErrorSums:
    """The inverse of `_to_error_statistics`, up to its rounding."""
    free = round(errors.elements * errors.free_share)
    judged = errors.elements - free
    totals = errors.mean * judged, errors.mean_away_from_zero * judged
    return ErrorSums(errors.elements, free, errors.worst, *totals)
