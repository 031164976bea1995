"""A circuit breaker that bounds the time spent on an op that often hangs or crashes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from conformance.core.conditions import Condition, compute_enclosing_condition, satisfies_condition
from conformance.core.outcome import Outcome
from conformance.evaluation.prepared_case import PreparedCase
from conformance.execution.timeouts import compute_short_timeout

_TOLERATED_HANGS = 3
_TOLERATED_SLOW_CRASHES = 10
_SLOW_START_SECONDS = 0.15
# Where a worker is quick to replace, crashes must be this many, and this share of a batch so far.
_TOLERATED_QUICK_CRASHES = 20
_TOLERATED_SHARE = 1 / 3


@dataclass
class _Losses:
    prepared_cases: list[PreparedCase] = field(default_factory=list)
    hang_count: int = 0
    region: Condition | None = None

    def open_circuit(self) -> None:
        shared = compute_enclosing_condition([each.features for each in self.prepared_cases])
        self.region = {k: v for k, v in shared.items() if _is_single_value(v)}

    def should_skip(self, prepared: PreparedCase) -> bool:
        return self.region is not None and satisfies_condition(self.region, prepared.features)


class CircuitBreaker:
    """After a few costly worker losses, skips the cases with the features that those share.

    Only losses that are new findings count, so a run that skips a case has already failed.
    """

    def __init__(self) -> None:
        # By validity: a kernel that hangs on invalid cases is still tested on valid ones.
        self._costly = {True: _Losses(), False: _Losses()}
        self._quick = _Losses()
        # The keys are weak, since a breaker outlives its batch and a case holds large arrays.
        self._batch_indexes: WeakKeyDictionary[PreparedCase, int] = WeakKeyDictionary()
        self._built_in = False
        # Whether a hang has been attributed to the backend; it shortens the timeout.
        self.has_hung = False
        # Whether a fresh worker has hung on one of these cases for the full timeout.
        self.hang_is_confirmed = False
        # Whether a call sequence has reproduced a failure; no further one is searched for.
        self.is_stateful = False

    def begin_batch(self, batch: Sequence[PreparedCase], *, built_in: bool) -> None:
        """Losses count within one batch, so what is skipped does not depend on the jobs.

        Only the costly ones of a user's kernel carry over, since it may hang on every case.
        """
        self._batch_indexes = WeakKeyDictionary({each: index for index, each in enumerate(batch)})
        self._built_in = built_in
        self._quick = _Losses()
        if built_in:
            self.is_stateful = False
            self._costly = {True: _Losses(), False: _Losses()}

    def record_loss(self, prepared: PreparedCase, outcome: Outcome, start_seconds: float) -> None:
        """Count a loss that is a new failure; a restart of the worker takes `start_seconds`."""
        is_stuck = outcome.status == "hang" or outcome.signal == "memory"
        if self._built_in and not is_stuck:
            return
        if is_stuck or start_seconds > _SLOW_START_SECONDS:
            losses = self._costly[prepared.is_valid]
            losses.prepared_cases.append(prepared)
            losses.hang_count += is_stuck
            if (
                losses.hang_count >= _TOLERATED_HANGS
                or len(losses.prepared_cases) >= _TOLERATED_SLOW_CRASHES
            ):
                losses.open_circuit()
        else:
            self._quick.prepared_cases.append(prepared)
            crash_count, case_count = (
                len(self._quick.prepared_cases),
                self._batch_indexes[prepared] + 1,
            )
            too_many = (
                crash_count >= _TOLERATED_QUICK_CRASHES
                and crash_count > _TOLERATED_SHARE * case_count
            )
            if too_many or self._quick.region is not None:
                self._quick.open_circuit()

    def should_skip(self, prepared: PreparedCase) -> bool:
        return self._costly[prepared.is_valid].should_skip(prepared) or self._quick.should_skip(
            prepared
        )

    def get_timeout(self, full_timeout: float) -> float:
        """Return `full_timeout`, or a fraction of it once the op is known to hang."""
        return (
            min(full_timeout, compute_short_timeout(full_timeout))
            if self.has_hung
            else full_timeout
        )


def _is_single_value(test: object) -> bool:
    return test["min"] == test["max"] if isinstance(test, dict) else not isinstance(test, list)
