"""Runs more cases on a finding's backend, to measure the failing region of the finding."""

from collections.abc import Sequence
from itertools import batched, count

from msgspec.structs import replace

from conformance.backends.catalog import REFERENCE
from conformance.core.conditions import satisfies_condition
from conformance.core.errors import ConformanceError
from conformance.evaluation.case_files import format_json_line
from conformance.evaluation.case_format import decode_case
from conformance.evaluation.prepared_case import PreparedCase
from conformance.execution.checks import check_case, check_cases
from conformance.execution.session import Session
from conformance.known import EVIDENCE, KnownFinding
from conformance.known.bounds import find_loose_bound
from conformance.known.pins import make_pin
from conformance.report import wording
from conformance.results.schema import Finding, Results
from conformance.results.statistics import MAX_RECORDED_CASES, BackendStatistics, OpStatistics
from conformance.runner.case_selection import select_chunk_indexes
from conformance.runner.scheduling import iter_chunks, schedule_generated_cases
from conformance.triage.grouping import FailureGroup, find_failure_groups
from conformance.workflows.known_drafting.evidence import Symptom, fit_condition, fit_evidence

_BATCH_SIZE = 400
# A compiling backend gets this multiple of the cases of a default run.
_COMPILED_CASE_FACTOR = 3
# The indexes of the finding's own cases; generated cases start at 0.
_WITNESS_INDEX, _WORST_INDEX = -1, -2
# A region without a fault model may hold as many passing cases as failing ones, or this share
# of all cases. The fault could spread to them unnoticed.
_MAX_PASSING_SHARE = 0.02
# How many pinned cases run again, to show that their outcomes repeat.
_REPEATED_PINS, _REPEATED_HANG_PINS = 200, 2


def check_can_be_known(finding: Finding) -> None:
    if finding.status == "known":
        raise ConformanceError(f"{finding.id} is known already")
    if finding.backend == REFERENCE:
        raise ConformanceError(f"{finding.id}: a fault of the reference cannot be a known finding")
    if finding.kind in ("flaky", "state"):
        raise ConformanceError(
            f"{finding.id}: a {finding.kind} finding has no witness that always fails"
        )


def draft_entry(
    session: Session, finding: Finding, results: Results, target: str
) -> tuple[KnownFinding, int]:
    """Return an entry for `finding` on `target`, and the number of fitted failures.

    `results` is the run that reported `finding`, and `session` has only its backend.
    """
    survey = _Survey(session)
    examples = {_WITNESS_INDEX: finding, _WORST_INDEX: finding.worst}
    for index, example in examples.items():
        if example:
            survey.run_cases({index: PreparedCase(decode_case(example.case))})
    if _WITNESS_INDEX not in survey.symptoms:
        raise ConformanceError(f"{finding.id}: its case passes now, or is known already")
    survey.run_generated_cases()
    groups = find_failure_groups(survey.op_statistics)
    group = next(group for group in groups if _WITNESS_INDEX in _get_indexes(group))
    if group.kind != finding.kind:
        raise ConformanceError(f"{finding.id}: its case now fails in another way; run again")
    passing = survey.op_statistics.get_features(survey.backend_statistics.passed_indexes)
    entry = KnownFinding(
        id=make_unused_id(session, finding),
        backends=[target],
        op=finding.op,
        kinds=[group.kind],  # type: ignore[list-item]
        when=fit_condition(group, passing),
        explanation=f"It {group.diagnosis}."
        if group.diagnosis
        else wording.format_sentence(finding),
        witness=format_json_line(finding.case),
        **fit_evidence(group, [survey.symptoms[failure.index] for failure in group.failures]),
    )
    # An empty output has no value to get wrong.
    comparable = (case for case in passing if group.kind != "values" or not case["empty_output"])
    passing_count = sum(satisfies_condition(entry.when, case) for case in comparable)
    failure_count = len(group.failures)
    has_model = entry.predicts or entry.resembles
    if not has_model:
        entry.failure_rate = float(f"{failure_count / (failure_count + passing_count):.2g}")
    can_spread = passing_count > max(failure_count, _MAX_PASSING_SHARE * len(passing))
    sample = session.get_sample(finding.op, survey.backend_name)
    if (can_spread and not has_model) or find_loose_bound(entry, sample):
        indexes = _get_indexes(group) | _find_reported_indexes(groups, finding, results)
        entry = pin_failures(session, entry, [survey.get_pinned_case(i) for i in sorted(indexes)])
        return entry, len(entry.pinned)
    return entry, failure_count


def make_unused_id(session: Session, finding: Finding) -> str:
    """Return the id of `finding`, with a suffix if an entry of `session` has it."""
    ids = (finding.id if n == 1 else f"{finding.id}-{n}" for n in count(1))
    used_ids = {entry.id for entry in session.known}
    return next(each for each in ids if each not in used_ids)


def count_reported_cases(results: Results, op: str, backend: str) -> int:
    """How many generated cases of `op` the run `results` drew for `backend`."""
    counts = (each for each in results.counts if (each.op, each.backend) == (op, backend))
    return sum(each.cases + each.skipped for each in counts) if results.plan else 0


def _get_indexes(group: FailureGroup) -> set[int]:
    return {failure.index for failure in group.failures}


def _find_reported_indexes(
    groups: list[FailureGroup], finding: Finding, results: Results
) -> set[int]:
    """The failures that `results` reported as `finding`, however the survey groups them."""
    key = finding.op, finding.backend
    case_count = count_reported_cases(results, *key)
    other_origins = {
        other.origin
        for other in results.new_findings
        if (other.op, other.backend) == key and other.id != finding.id
    }
    return {
        index
        for group in groups
        if f"{group.kind}: {group.signature}" == finding.cause
        and other_origins.isdisjoint(_get_indexes(group))
        for index in _get_indexes(group)
        if index < case_count
    }


def pin_failures(
    session: Session, entry: KnownFinding, failures: Sequence[tuple[PreparedCase, str]]
) -> KnownFinding:
    """Return `entry` with pins in place of its evidence, if the failures repeat exactly.

    Args:
        session: Has only the entry's backend.
        entry: The drafted entry.
        failures: Each failing case with its pin.
    """
    repeat_count = _REPEATED_HANG_PINS if "hang" in entry.kinds else _REPEATED_PINS
    if not _has_same_outcomes(session, failures[:repeat_count]):
        raise ConformanceError(
            f"{entry.id}: no fault model or bound describes its failures, and their outputs differ "
            "from call to call, so they cannot be pinned. Fix the kernel, or exclude these cases "
            "in its LIMITS."
        )
    evidence_fields = {name for names in EVIDENCE.values() for name in names}
    return replace(
        entry,
        **dict.fromkeys([*evidence_fields, "failure_rate"]),
        pinned=sorted({pin for _, pin in failures}),
    )


def _has_same_outcomes(session: Session, failures: Sequence[tuple[PreparedCase, str]]) -> bool:
    """Whether `failures` repeat exactly, in a new process and in reverse order."""
    (name,) = session.backends
    session.stop_workers()
    for prepared, pin in reversed(failures):
        verdict = check_case(session, prepared, [name])[name]
        if not (verdict.outcome and verdict.discrepancy):
            return False
        if make_pin(prepared.case, verdict.outcome, verdict.discrepancy) != pin:
            return False
    return True


class _Survey:
    def __init__(self, session: Session) -> None:
        self._session = session
        (self._backend,) = session.backends.values()
        (self._schedule,) = schedule_generated_cases(session)
        self.backend_statistics = BackendStatistics()
        self.op_statistics = OpStatistics(
            self._schedule.stream, {self._backend.name: self.backend_statistics}
        )
        self.symptoms: dict[int, Symptom] = {}
        self.backend_name = self._backend.name
        self._finding_cases: dict[int, PreparedCase] = {}

    def get_pinned_case(self, index: int) -> tuple[PreparedCase, str]:
        """Return the failing case at `index` with its pin."""
        prepared = self._finding_cases.get(index) or self._schedule.get_case(index)
        return prepared, self.symptoms[index].pin

    def run_generated_cases(self) -> None:
        session, schedule, name = self._session, self._schedule, self._backend.name
        total = session.settings.cases or MAX_RECORDED_CASES
        if self._backend.compiles and not session.settings.cases:
            total = min(total, _COMPILED_CASE_FACTOR * schedule.lengths[name])
        indexes = set(range(total))
        # Pins must cover the cases that a run selects from further on in the stream.
        for chunk in iter_chunks(session, [schedule]) if schedule.selecting_backends else ():
            indexes |= select_chunk_indexes(session.workers[name], chunk, schedule.get_case)
        for batch in batched(sorted(indexes), _BATCH_SIZE, strict=False):
            self.run_cases({index: schedule.get_case(index) for index in batch})

    def run_cases(self, prepared_cases: dict[int, PreparedCase]) -> None:
        self._finding_cases |= {
            index: prepared for index, prepared in prepared_cases.items() if index < 0
        }
        case_verdicts = check_cases(self._session, list(prepared_cases.values()))
        for (index, prepared), verdicts in zip(prepared_cases.items(), case_verdicts, strict=True):
            verdict = verdicts[self._backend.name]
            self.op_statistics.record_features(index, prepared)
            self.backend_statistics.record_verdict(
                index, prepared, verdict, self._session.get_tolerance(prepared), sample=False
            )
            if verdict.status == "failed":
                self.symptoms[index] = Symptom.from_verdict(
                    prepared, verdict, self.backend_statistics.failures[-1]
                )
