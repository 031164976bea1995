"""Turns a failure group into a finding: reproduce, shrink, verify, and run the other backends."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from conformance.backends.catalog import REFERENCE
from conformance.core.conditions import satisfies_condition
from conformance.core.json_values import MAX_LISTED_ELEMENTS
from conformance.evaluation.case_format import encode_case
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Verdict
from conformance.execution.blame import count_independent_backends
from conformance.execution.checks import check_case
from conformance.execution.session import Session
from conformance.execution.timeouts import compute_short_timeout
from conformance.faults.matching import DIAGNOSED_KINDS, match_fault_models
from conformance.results.schema import FailingRegion, FailureExample, Finding
from conformance.results.statistics import Failure
from conformance.triage import examples
from conformance.triage.artifacts import collect_picture, collect_reproducer, run_isolated_case
from conformance.triage.grouping import TRANSIENT_KINDS, FailureGroup
from conformance.triage.partitioning import MIN_MATCHES
from conformance.triage.shrinking import shrink_case
from conformance.triage.verification import Explanation, ExplanationVerifier

# How many runs shrinking may take: where a run is cheap, and where it compiles.
_ATTEMPTS, _COMPILED_ATTEMPTS = 1200, 80
# The same for the second try, which starts a process for each run.
_FRESH_ATTEMPTS = 150
# How many runs may fail, where each failure waits for a timeout or restarts a slow worker.
_HANG_STEPS, _SLOW_CRASH_STEPS = 12, 25
_MAX_MEMORY_FAILURES = 3
_MAX_ORIGINS = 3
# How many fresh cases test each claim: where a run is cheap, costly, and a timeout.
_PROBES, _COSTLY_PROBES, _HANG_PROBES = 24, 6, 2


def reduce_failure_group(
    session: Session, group: FailureGroup, get_case: Callable[[int], PreparedCase]
) -> Finding:
    """Return the finding of `group`. `get_case` returns the case at a failure's index."""
    reducer = _FailureReducer(session, group)
    confirmed = [failure for failure in group.failures if failure.confirmed]
    origins = [*reducer.origins[:_MAX_ORIGINS], *confirmed[:1]]
    for origin in [] if group.kind in TRANSIENT_KINDS else origins:
        prepared = get_case(origin.index)
        # Reproducing a hang costs a timeout, and the shrunk case is reproduced anyway.
        if group.kind == "hang" or reducer.still_fails(prepared, fresh=True):
            finding = reducer.make_shrunk_finding(origin, prepared)
            finding.worst = reducer.make_worst_example(get_case)
            return finding
    return reducer.make_unreproduced_finding(get_case)


def make_unshrunk_finding(group: FailureGroup, get_case: Callable[[int], PreparedCase]) -> Finding:
    """Return the finding of `group` without running anything, shown by its smallest case."""
    origin = group.failures[0]
    example = FailureExample(encode_case(get_case(origin.index).case), origin.detail)
    return make_group_finding(group, example, origin)


def make_group_finding(
    group: FailureGroup,
    example: FailureExample,
    origin: Failure,
    *,
    explanation: Explanation | None = None,
    is_reference_confirmed: bool = False,
) -> Finding:
    """Return the finding of `group`.

    Args:
        group: The failures.
        example: The case to show.
        origin: The failure from which `example` derives.
        explanation: The verified explanation. Without one, only the run's failures are evidence.
        is_reference_confirmed: Whether a runtime agrees with the reference on `example`.
    """
    if explanation is None:
        has_evidence = len(group.failures) >= MIN_MATCHES
        explanation = Explanation(
            *((group.model, group.diagnosis) if has_evidence else (None, None)), []
        )
    region = group.widen_region(explanation.failing_features)
    undecided = all(failure.undecided for failure in group.failures) and not is_reference_confirmed
    return examples.make_finding(
        example,
        id=group.id,
        op=group.stream.op,
        backend=group.backend,
        kind=group.kind,
        status="new",
        count=sum(failure.weight for failure in group.failures),
        diagnosis=explanation.diagnosis,
        model=explanation.model,
        traits=group.traits,
        region=region and FailingRegion.from_counts(*region),
        failing_features=explanation.failing_features,
        blame="impl" if group.backend == REFERENCE else "undecided" if undecided else "backend",
        witnesses=sorted({name for failure in group.failures for name in failure.witnesses}),
        origin=origin.index,
        cause=f"{group.kind}: {group.signature}",
    )


class _FailureReducer:
    def __init__(self, session: Session, group: FailureGroup) -> None:
        self._session, self._group = session, group
        self.origins = group.failures
        self._memory_failure_count = 0
        # The backends that must run a case to show the failure.
        self._backend_names: Sequence[str] = [group.backend]
        if group.backend == REFERENCE:
            self.origins = [failure for failure in group.failures if failure.witnesses]
            witnesses = self.origins[0].witnesses if self.origins else []
            interpreting_witnesses = [
                name for name in witnesses if not session.backends[name].compiles
            ]
            required = min(count_independent_backends(witnesses, session.backends), 2)
            is_enough = (
                count_independent_backends(interpreting_witnesses, session.backends) >= required
            )
            self._backend_names = interpreting_witnesses if is_enough else witnesses
        self._workers = [session.workers[name] for name in self._backend_names]
        self._short_timeout = (
            compute_short_timeout(session.settings.timeout) if group.kind == "hang" else None
        )

    def _run_case(self, prepared: PreparedCase, fresh: bool) -> Verdict:
        if self._memory_failure_count >= _MAX_MEMORY_FAILURES:
            return Verdict("skipped")
        verdict = check_case(
            self._session,
            prepared,
            self._backend_names,
            fresh=self._backend_names if fresh else (),
            timeout=self._short_timeout,
        )[self._group.backend]
        self._memory_failure_count += bool(verdict.outcome and verdict.outcome.signal == "memory")
        return verdict

    def still_fails(self, prepared: PreparedCase, *, fresh: bool = False) -> bool:
        """Whether `prepared` fails with the group's cause, and not a known or another new one."""
        return self._has_group_cause(prepared, self._run_case(prepared, fresh))

    def _run_probe(self, prepared: PreparedCase, fresh: bool) -> Verdict | None:
        verdict = self._run_case(prepared, fresh)
        is_relevant = verdict.status == "passed" or self._matches_group(prepared, verdict)
        return verdict if is_relevant else None

    def _matches_group(self, prepared: PreparedCase, verdict: Verdict) -> bool:
        """Whether `verdict` has the group's kind and signature, and no other cause applies."""
        group, discrepancy = self._group, verdict.discrepancy
        if verdict.status != "failed" or discrepancy is None or discrepancy.kind != group.kind:
            return False
        if group.backend == REFERENCE:
            return bool(verdict.witnesses)
        return (
            discrepancy.signature == group.signature
            and not any(
                satisfies_condition(when, prepared.features) for when in group.competing_regions
            )
            and not self._match_models(prepared, verdict, group.competing_models)[1]
        )

    def _has_group_cause(self, prepared: PreparedCase, verdict: Verdict) -> bool:
        group = self._group
        is_diagnosed = group.kind in DIAGNOSED_KINDS and group.backend != REFERENCE
        own_models = [group.model] if group.model and is_diagnosed else []
        return (
            self._matches_group(prepared, verdict)
            and self._match_models(prepared, verdict, own_models)[0] == own_models
        )

    def _match_models(
        self, prepared: PreparedCase, verdict: Verdict, names: list[str]
    ) -> tuple[list[str], list[str]]:
        output = verdict.outcome.output if verdict.outcome else None
        if not names or output is None or verdict.discrepancy is None:
            return [], []
        tolerance = self._session.get_tolerance(prepared)
        return match_fault_models(prepared, output, verdict.discrepancy, tolerance, names)

    def make_shrunk_finding(self, origin: Failure, prepared: PreparedCase) -> Finding:
        session, group = self._session, self._group
        compiles = any(worker.backend.compiles for worker in self._workers)
        steps = attempts = _COMPILED_ATTEMPTS if compiles else _ATTEMPTS
        probe_count = _COSTLY_PROBES if compiles else _PROBES
        if group.kind == "hang":
            steps, probe_count = _HANG_STEPS, _HANG_PROBES
        elif group.kind == "crash":
            probe_count = _COSTLY_PROBES
            if not all(worker.starts_quickly for worker in self._workers):
                steps = _SLOW_CRASH_STEPS
        if group.backend != REFERENCE:
            # Without an intent, the reference decides which constraint a candidate violates.
            prepared = PreparedCase(replace(prepared.case, expects_error=not prepared.is_valid))
        smallest, verdicts = self._shrink_and_confirm(prepared, attempts, steps)
        verifier = ExplanationVerifier(group, self._run_probe, session.get_tolerance, probe_count)
        explanation = verifier.verify_explanation(prepared, smallest)
        self._stop_workers()
        finding = make_group_finding(
            group,
            examples.make_example(smallest, verdicts, group.backend),
            origin,
            explanation=explanation,
            is_reference_confirmed=any(
                verdicts[name].status == "passed" and backend.is_builtin
                for name, backend in session.backends.items()
            ),
        )
        self._add_evidence(finding, smallest, verdicts)
        finding.picture = collect_picture(
            session, smallest, group.backend, group.kind, self._backend_names, self._has_group_cause
        )
        return finding

    def _shrink_and_confirm(
        self, prepared: PreparedCase, attempts: int, steps: int
    ) -> tuple[PreparedCase, dict[str, Verdict]]:
        """Return the smallest case that a fresh worker fails, and every backend's verdict on it."""
        session, group = self._session, self._group
        # A failure may corrupt the process. A result that a fresh process does not repeat is shrunk
        # again with a fresh process per attempt, and finally not at all.
        fresh_attempts = 0 if group.kind == "hang" else min(attempts, _FRESH_ATTEMPTS)
        for fresh, budget in ((False, attempts), (True, fresh_attempts), (True, 0)):
            smallest = shrink_case(prepared, partial(self.still_fails, fresh=fresh), budget, steps)
            verdicts = check_case(
                session, smallest, list(session.backends), fresh=self._backend_names
            )
            if self._has_group_cause(smallest, verdicts[group.backend]):
                break
        self._stop_workers()
        return smallest, verdicts

    def _stop_workers(self) -> None:
        for worker in self._workers:
            worker.stop()

    def make_unreproduced_finding(self, get_case: Callable[[int], PreparedCase]) -> Finding:
        """The cause did not repeat, but the smallest case may still fail and show outputs."""
        session, group = self._session, self._group
        origin = group.failures[0]
        prepared, finding = get_case(origin.index), make_unshrunk_finding(group, get_case)
        verdicts = run_isolated_case(session, prepared, list(session.backends), self._backend_names)
        verdict = verdicts[group.backend]
        if (
            verdict.status == "failed"
            and verdict.discrepancy
            and verdict.discrepancy.kind == group.kind
        ):
            example = examples.make_example(prepared, verdicts, group.backend)
            finding = make_group_finding(group, example, origin)
        self._add_evidence(finding, prepared, verdicts)
        return finding

    def _add_evidence(
        self, finding: Finding, prepared: PreparedCase, verdicts: dict[str, Verdict]
    ) -> None:
        examples.record_other_backends(finding, verdicts)
        finding.repro = collect_reproducer(self._session, prepared, finding.backend)

    def make_worst_example(self, get_case: Callable[[int], PreparedCase]) -> FailureExample | None:
        failure = find_worst_failure(self._group)
        if failure is None:
            return None
        prepared = get_case(failure.index)
        verdicts = run_isolated_case(
            self._session, prepared, self._backend_names, self._backend_names
        )
        return examples.make_example(prepared, verdicts, self._group.backend)


def find_worst_failure(group: FailureGroup) -> Failure | None:
    """Return the `values` failure with the largest error, of those small enough to store."""
    failures = group.failures if group.kind == "values" else []
    small = (each for each in failures if each.features["elements"] <= MAX_LISTED_ELEMENTS)
    return max(small, key=lambda failure: failure.excess, default=None)
