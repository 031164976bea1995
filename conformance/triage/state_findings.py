"""Turns a group of kind `state` into a finding with the shortest sequence that reproduces it."""

from collections.abc import Sequence

from conformance.core.case import Case
from conformance.evaluation.call_sequences import find_differences
from conformance.evaluation.case_format import encode_case
from conformance.evaluation.prepared_case import PreparedCase
from conformance.execution.checks import check_case
from conformance.execution.sequence_replay import replay_sequence
from conformance.execution.session import Session
from conformance.execution.timeouts import compute_short_timeout
from conformance.results.schema import Finding
from conformance.triage import examples
from conformance.triage.artifacts import collect_reproducer
from conformance.triage.grouping import FailureGroup
from conformance.triage.reduction import make_group_finding
from conformance.triage.sequence_shrinking import shrink_sequence

# Each attempt starts a process: where that is quick, where it is slow, and where it also hangs.
_ATTEMPTS, _SLOW_ATTEMPTS, _HANG_ATTEMPTS = 300, 60, 30
_SLOW_START_SECONDS = 0.5
_DIFFERENCE_PHRASES = {
    "op": "the op",
    "attribute": "{}",
    "shape": "the shape of {}",
    "dtype": "the dtype of {}",
    "quantization": "the quantization of {}",
    "lowering": "the lowering choice {}",
    "values": "the values of {}",
}


def reduce_state_group(
    session: Session, group: FailureGroup, sequence: Sequence[Case]
) -> Finding | None:
    """Shrink `sequence`, whose last call fails after the others; None if that does not repeat."""
    name, worker = group.backend, session.workers[group.backend]
    calls = [PreparedCase(case) for case in sequence]
    original = replay_sequence(session, worker, calls)
    if original.status != "failed" or original.discrepancy is None:
        return None
    attempts, timeout = _ATTEMPTS, None
    if original.discrepancy.kind == "hang":
        attempts, timeout = _HANG_ATTEMPTS, compute_short_timeout(session.settings.timeout)
    elif worker.backend.compiles or worker.start_seconds > _SLOW_START_SECONDS:
        attempts = _SLOW_ATTEMPTS
    passes_alone: dict[bytes, bool] = {call.encoded_request: True for call in calls}

    def check_alone(call: PreparedCase) -> bool:
        if call.encoded_request not in passes_alone:
            verdict = replay_sequence(session, worker, [call], timeout)
            passes_alone[call.encoded_request] = verdict.status == "passed"
        return passes_alone[call.encoded_request]

    def still_fails(candidate: list[PreparedCase]) -> bool:
        return (
            not any(session.get_unsupported_reason(name, call) for call in candidate)
            and replay_sequence(session, worker, candidate, timeout).status == "failed"
            and all(map(check_alone, candidate))
        )

    shortest = shrink_sequence(calls, still_fails, attempts)
    verdict = replay_sequence(session, worker, shortest)
    if verdict.status != "failed":
        shortest, verdict = calls, original
    *earlier, last = shortest
    earlier_cases = [call.case for call in earlier]
    verdicts = check_case(session, last, [other for other in session.backends if other != name])
    verdicts[name] = verdict
    example = examples.make_example(last, verdicts, name)
    example.detail = f"is right alone, but {describe_sequence(earlier, last)}, it {example.detail}"
    finding = make_group_finding(group, example, group.failures[0])
    finding.earlier_calls = list(map(encode_case, earlier_cases))
    examples.record_other_backends(finding, verdicts)
    finding.repro = collect_reproducer(session, last, name, earlier_cases)
    worker.stop()
    return finding


def describe_sequence(earlier: Sequence[PreparedCase], last: PreparedCase) -> str:
    """Name the call before `last`, and the properties in which the two differ."""
    previous = earlier[-1]
    count = f"{len(earlier)} calls that end with " if len(earlier) > 1 else ""
    if previous.case.is_graph or last.case.is_graph:
        return f"after {count}another graph"
    phrases = [
        _DIFFERENCE_PHRASES[kind].format(" and ".join(names))
        for kind, names in find_differences(previous.case, last.case)
    ]
    if not phrases:
        return f"after {count}the same call"
    call = (
        f"the {'' if previous.is_valid else 'invalid '}call {examples.format_call(previous.case)}"
    )
    return f"after {count}{call}, which differs in {' and in '.join(phrases)}"
