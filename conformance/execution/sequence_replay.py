"""Replays call sequences in fresh processes, to tell a `state` failure from a `flaky` one."""

from collections.abc import Sequence

from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Verdict
from conformance.execution.session import Session
from conformance.execution.worker import Worker

# A failure that occurs at random, at any rate, passes both checks with a probability below 3%.
_SEQUENCE_REPEATS, _ALONE_REPEATS = 3, 2
_SUFFIX_GROWTH = 4


def replay_sequence(
    session: Session, worker: Worker, calls: Sequence[PreparedCase], timeout: float | None = None
) -> Verdict:
    """Run `calls` in a fresh process of `worker`, and return the verdict of the last one."""
    worker.ensure_fresh_process()
    outcome = worker.run(calls, timeout=timeout)[-1]
    worker.stop()
    return session.judge_outcome(worker.backend.name, calls[-1], outcome)


def find_failing_suffix(
    session: Session, worker: Worker, history: list[PreparedCase], prepared: PreparedCase
) -> list[PreparedCase] | None:
    """Return a suffix of `history` after which `prepared` reliably fails, though it passes alone.

    Suffixes grow geometrically, so the result is at most four times as long as necessary.
    """

    def fails_after(calls: list[PreparedCase]) -> bool:
        return replay_sequence(session, worker, [*calls, prepared]).status == "failed"

    length = 1
    while history and not fails_after(history[-length:]):
        if length >= len(history):
            return None
        length *= _SUFFIX_GROWTH
    suffix = history[-length:]
    if suffix and all(fails_after(suffix) for _ in range(_SEQUENCE_REPEATS)):
        return None if any(fails_after([]) for _ in range(_ALONE_REPEATS)) else suffix
    return None
