"""Finds the conventions under which a user's kernel would not have a finding."""

import math
from collections import Counter
from collections.abc import Callable, Iterable

from conformance.core.json_values import encode_tensor
from conformance.core.outcome import Outcome
from conformance.evaluation.case_format import decode_case
from conformance.evaluation.judge import judge_outcome
from conformance.evaluation.prepared_case import PreparedCase
from conformance.execution.session import Session
from conformance.faults.conventions import apply_conventions, get_conventions, iter_convention_sets
from conformance.results.schema import ConventionSuggestion, Finding
from conformance.triage.grouping import FailureGroup

# How many of a group's failures, and how many leading cases, are run again to test a convention.
_MAX_FAILURES = 100
_MAX_OTHER_CASES = 300

_Names = tuple[str, ...]


def annotate_conventions(
    finding: Finding,
    session: Session,
    group: FailureGroup,
    get_case: Callable[[int], PreparedCase],
    case_count: int,
) -> None:
    """Set the declared and the suggested conventions of `finding`.

    Args:
        finding: The finding of `group`.
        session: The session in which it was found.
        group: Its failures.
        get_case: Returns the case at an index.
        case_count: How many cases `get_case` has.
    """
    backend = session.backends.get(finding.backend)
    if backend is None or backend.is_builtin or not get_conventions(finding.op):
        return
    finding.conventions = session.workers[backend.name].handshake.get_conventions(finding.op)
    for example in filter(None, (finding, finding.worst)):
        if finding.conventions and example.expected:
            prepared = apply_conventions(
                PreparedCase(decode_case(example.case)), finding.conventions
            )
            if (output := prepared.reference_outcome.output) is not None:
                example.expected = encode_tensor(output)
    if finding.kind == "values":
        _suggest_conventions(finding, session, group, get_case, case_count)


def _suggest_conventions(
    finding: Finding,
    session: Session,
    group: FailureGroup,
    get_case: Callable[[int], PreparedCase],
    case_count: int,
) -> None:
    """Suggest the set that accepts the most failures, at least half, and every passing case."""
    worker = session.workers[finding.backend]

    def filter_accepting(
        prepared: PreparedCase, outcome: Outcome, candidates: Iterable[_Names]
    ) -> list[_Names]:
        tolerance = session.get_tolerance(prepared)
        return [
            names
            for names in candidates
            if not judge_outcome(apply_conventions(prepared, names), outcome, tolerance)
        ]

    # The failures are ordered by size, and the sample must include large ones.
    failures = group.failures[:: math.ceil(len(group.failures) / _MAX_FAILURES)]
    accepted_counts = Counter(dict.fromkeys(filter(None, iter_convention_sets(finding.op)), 0))
    for prepared in (get_case(failure.index) for failure in failures):
        accepted_counts.update(
            filter_accepting(prepared, worker.run([prepared])[0], accepted_counts)
        )
    candidates = [
        names for names, count in accepted_counts.most_common() if 2 * count >= len(failures)
    ]
    for prepared in map(get_case, range(min(case_count, _MAX_OTHER_CASES))):
        if not candidates:
            return
        if prepared.is_valid and not session.get_unsupported_reason(finding.backend, prepared):
            (outcome,) = worker.run([prepared])
            if session.judge_outcome(finding.backend, prepared, outcome).status == "passed":
                candidates = filter_accepting(prepared, outcome, candidates)
    if not candidates:
        return
    names = candidates[0]
    added = [name for name in names if name not in finding.conventions] or names
    description = " and ".join(get_conventions(finding.op)[name].description for name in added)
    finding.suggestion = ConventionSuggestion(
        list(names), description, accepted_counts[names], len(failures)
    )
