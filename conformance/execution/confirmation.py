"""Runs cases on one backend, and accounts for every failure that it observes.

A failure that a fresh process repeats is confirmed. One that it does not repeat is transient, and
is reported as `state` if a replay of earlier calls repeats it, or else as `flaky`, unless it is:

- a failure of a case that a known crash covers. Such cases run in a process of their own;
- the effect of an earlier failing call, as shown by replays with and without the failing calls;
- the only stall of the backend, which a replay of the process's calls does not repeat.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack

from conformance.core.case import Case
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Verdict
from conformance.execution.call_history import CallHistory
from conformance.execution.sequence_replay import find_failing_suffix
from conformance.execution.session import Session
from conformance.execution.worker import Response, Worker
from conformance.oracle.comparison import Discrepancy

# After this many failures with one signature in a batch, the rest only add to a finding's count.
_CONFIRMATIONS = 2
# After this many transient failures with one signature, the rest are assumed to be transient. More
# are repeated in a batch with a confirmed failure, where some may be its side effects.
_TRANSIENT_REPEATS, _TRANSIENT_REPEATS_IF_CONFIRMED = 3, 25
# How many transient failures of a process are replayed with its earlier calls.
_REPLAYED_FAILURES = 2


def run_confirmed(
    session: Session, name: str, prepared_cases: Sequence[PreparedCase]
) -> list[Verdict]:
    """Return one verdict per case on the backend `name`. The cases are supported and of one op."""
    worker = session.workers[name]
    # By whether a known crash or hang covers the case, and by the timeout of such a hang.
    partitions: defaultdict[tuple[bool, float], list[int]] = defaultdict(list)
    for index, prepared in enumerate(prepared_cases):
        is_isolated = bool(session.find_known_losses(name, prepared))
        timeout = session.get_known_timeout(name, prepared) if is_isolated else None
        partitions[is_isolated, timeout or 0].append(index)
    # Then no verdict depends on which batches this job happened to run before.
    if worker.starts_quickly and len(prepared_cases) > 1 and not worker.backend.keeps_process:
        worker.ensure_fresh_process()
    verdicts: dict[int, Verdict] = {}
    for (is_isolated, timeout), indexes in sorted(partitions.items()):
        with ExitStack() as stack:
            batch = _Batch(
                session,
                stack.enter_context(worker.open_sibling()) if is_isolated else worker,
                stack.enter_context(worker.open_sibling()),
                [prepared_cases[index] for index in indexes],
                is_isolated=is_isolated,
            )
            verdicts.update(zip(indexes, batch.run(timeout or None), strict=True))
    return [verdicts[index] for index in range(len(prepared_cases))]


class _Batch:
    """Cases that run on `worker`. `verifier` repeats calls, so that `worker` keeps its process."""

    def __init__(
        self,
        session: Session,
        worker: Worker,
        verifier: Worker,
        prepared_cases: Sequence[PreparedCase],
        *,
        is_isolated: bool,
    ) -> None:
        self._session, self._worker, self._verifier = session, worker, verifier
        self._prepared_cases, self._is_isolated = prepared_cases, is_isolated
        self._name = worker.backend.name
        breaker_name = f"{self._name} (isolated)" if is_isolated else self._name
        self._breaker = session.breakers[prepared_cases[0].op.name, breaker_name]
        self._responses: list[Response] = []
        self._verdicts: list[Verdict] = []

    def run(self, timeout: float | None) -> list[Verdict]:
        worker, breaker, prepared_cases = self._worker, self._breaker, self._prepared_cases
        breaker.begin_batch(prepared_cases, built_in=worker.backend.is_builtin)
        responses = worker.stream_responses(prepared_cases, timeout=timeout, breaker=breaker)
        for prepared, response in zip(prepared_cases, responses, strict=True):
            verdict = self._session.judge_outcome(self._name, prepared, response.outcome)
            # The timeout of the next case depends on whether this hang is real.
            if response.outcome.status == "hang":
                verdict = self._confirm_hang(prepared, response, verdict)
            if response.is_loss and verdict.status == "failed":
                breaker.record_loss(prepared, response.outcome, worker.start_seconds)
            self._responses.append(response)
            self._verdicts.append(verdict)
        has_failed = any(verdict.status == "failed" for verdict in self._verdicts)
        transient_by_process: defaultdict[CallHistory, dict[int, Verdict]] = defaultdict(dict)
        for index, observed in self._confirm_failures().items():
            transient_by_process[self._responses[index].history][index] = observed
        for history, transient in transient_by_process.items():
            self._attribute_transient_failures(history, transient)
        if has_failed:
            worker.stop()
        return self._verdicts

    def _confirm_failures(self) -> dict[int, Verdict]:
        """Give failures their repetition's verdict; return the observed one of the transient."""
        confirmed: Counter[tuple[str, str]] = Counter()
        not_repeated: Counter[tuple[str, str]] = Counter()
        transient = {}
        for index, verdict in enumerate(self._verdicts):
            discrepancy = verdict.discrepancy
            if verdict.status != "failed" or discrepancy is None:
                continue
            if self._responses[index].outcome.status == "hang":
                continue
            key = discrepancy.kind, discrepancy.signature
            # A crash is often the late effect of an earlier case, so each one is repeated.
            if discrepancy.kind != "crash" and confirmed[key] >= _CONFIRMATIONS:
                continue
            max_repeats = _TRANSIENT_REPEATS_IF_CONFIRMED if confirmed else _TRANSIENT_REPEATS
            if discrepancy.kind != "crash" and not_repeated[key] >= max_repeats:
                self._verdicts[index], transient[index] = Verdict("passed"), verdict
                continue
            repeated = self._verdicts[index] = self._repeat_case(self._prepared_cases[index])
            if repeated.status == "failed" and repeated.discrepancy:
                repeated.confirmed = True
                confirmed[repeated.discrepancy.kind, repeated.discrepancy.signature] += 1
            else:
                not_repeated[key] += 1
                transient[index] = verdict
        return transient

    def _repeat_case(self, prepared: PreparedCase) -> Verdict:
        """The verdict in the verifier, whose process is replaced only after a failure."""
        was_used = self._verifier.history.call_count > 0
        verdict = self._session.judge_outcome(
            self._name, prepared, self._verifier.run([prepared])[0]
        )
        if verdict.discrepancy:
            self._verifier.stop()
        return self._repeat_case(prepared) if verdict.discrepancy and was_used else verdict

    def _replay_cases(self, indexes: Sequence[int]) -> set[int]:
        """Those of `indexes` whose cases are new failures when run in order in a fresh process."""
        self._verifier.ensure_fresh_process()
        outcomes = self._verifier.run([self._prepared_cases[index] for index in indexes])
        return {
            index
            for index, outcome in zip(indexes, outcomes, strict=True)
            if self._session.judge_outcome(self._name, self._prepared_cases[index], outcome).status
            == "failed"
        }

    def _attribute_transient_failures(
        self, history: CallHistory, transient: dict[int, Verdict]
    ) -> None:
        """Set the verdicts of `transient`, the observed failures of one process, by case index."""
        served = [
            index
            for index, response in enumerate(self._responses[: max(transient) + 1])
            if response.history is history and response.outcome.status != "skipped"
        ]
        not_failing = [index for index in served if self._verdicts[index].status != "failed"]
        side_effects: set[int] = set()
        if not_failing != served and not self._replay_cases(not_failing):
            side_effects = self._replay_cases(served)
        unexplained = {}
        for index, observed in transient.items():
            if index in side_effects:
                continue
            entries = self._session.find_known_losses(self._name, self._prepared_cases[index])
            if crash := next((entry for entry in entries if "crash" in entry.kinds), None):
                self._verdicts[index] = Verdict(
                    "known", observed.outcome, observed.discrepancy, crash.id
                )
            else:
                unexplained[index] = observed
        sequences = self._find_failing_sequence(list(unexplained))
        for index, observed in unexplained.items():
            response, repeated = self._responses[index], self._verdicts[index]
            self._verdicts[index] = self._make_transient_verdict(
                response, observed, repeated, sequences.get(index, ())
            )

    def _find_failing_sequence(self, indexes: list[int]) -> dict[int, tuple[Case, ...]]:
        """Map the first of `indexes` that earlier calls reproduce, if any, to those calls."""
        for index in [] if self._breaker.is_stateful else indexes[:_REPLAYED_FAILURES]:
            response, prepared = self._responses[index], self._prepared_cases[index]
            history = response.history.get_calls_before(response.call_index)
            if suffix := find_failing_suffix(self._session, self._verifier, history, prepared):
                self._breaker.is_stateful = True
                return {index: tuple(call.case for call in suffix)}
        return {}

    def _make_transient_verdict(
        self,
        response: Response,
        observed: Verdict,
        repeated: Verdict,
        earlier_calls: tuple[Case, ...],
    ) -> Verdict:
        """Once one transient failure of the op has a sequence, the others count toward it."""
        assert observed.discrepancy
        call = f"in call {response.call_index + 1} of a process"
        detail = f"does not repeat this failure alone, but {call} {observed.discrepancy.detail}"
        discrepancy = Discrepancy("state" if self._breaker.is_stateful else "flaky", detail)
        return Verdict("failed", repeated.outcome, discrepancy, earlier_calls=earlier_calls)

    def _confirm_hang(
        self, prepared: PreparedCase, response: Response, observed: Verdict
    ) -> Verdict:
        breaker, verifier = self._breaker, self._verifier
        if observed.status != "failed" or breaker.hang_is_confirmed:
            breaker.has_hung |= observed.discrepancy is not None
            return observed
        start_time = time.monotonic() - response.seconds
        verifier.ensure_fresh_process()
        if response.seconds < verifier.warm_up.max_seconds:
            retry = verifier.run_as_warm_up(prepared)
        else:
            (retry,) = verifier.stream_responses([prepared])
        outcome = retry.outcome
        repeated = self._session.judge_outcome(self._name, prepared, outcome)
        verifier.stop()
        if repeated.status == "failed":
            repeated.confirmed = True
            if outcome.status == "hang":
                breaker.has_hung = breaker.hang_is_confirmed = True
            return repeated
        was_warm_up = retry.seconds > verifier.timeout
        if self._is_isolated or was_warm_up:
            return repeated
        earlier_calls: tuple[Case, ...] = ()
        if not breaker.has_hung:
            is_second_stall = self._worker.stalls.record_stall(start_time)
            history = response.history.get_calls_before(response.call_index)
            hangs = [each.status == "hang" for each in verifier.run([*history, prepared])]
            verifier.stop()
            if not (is_second_stall or any(hangs)):
                return repeated
            if hangs[-1]:
                breaker.is_stateful = True
                earlier_calls = tuple(call.case for call in history)
        breaker.has_hung = True
        return self._make_transient_verdict(response, observed, repeated, earlier_calls)
