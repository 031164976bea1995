"""Shrinks a call sequence whose last call fails: first its length, then its cases."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from conformance.core.case import Case
from conformance.evaluation.prepared_case import PreparedCase
from conformance.triage.shrinking import prepare_variant, shrink_case
from conformance.triage.simplification import repeat_values

# With more distinct cases, the failure depends on their number. Only the last one is shrunk then.
_MAX_SHRUNK_CASES = 4
_MAX_ROUNDS = 3


def shrink_sequence(
    calls: list[PreparedCase], still_fails: Callable[[list[PreparedCase]], bool], attempts: int
) -> list[PreparedCase]:
    """Return the shortest and simplest variant of `calls` that is found.

    Args:
        calls: At least two calls, of which the last one fails.
        still_fails: Whether the last call of a candidate fails after the others, but not alone.
        attempts: The maximum number of calls of `still_fails`.
    """
    shrinker = _SequenceShrinker(calls, still_fails, attempts)
    for _ in range(_MAX_ROUNDS):
        previous = shrinker.calls
        shrinker.remove_calls()
        if not any(call.case.is_graph for call in shrinker.calls):
            shrinker.shrink_cases()
        if shrinker.calls is previous:
            break
    return shrinker.calls


class _SequenceShrinker:
    def __init__(
        self,
        calls: list[PreparedCase],
        still_fails: Callable[[list[PreparedCase]], bool],
        attempts: int,
    ) -> None:
        self.calls, self._still_fails, self._attempts = calls, still_fails, attempts
        self._tried = {_hash_calls(calls)}

    def _try_calls(self, calls: list[PreparedCase]) -> bool:
        if len(calls) < 2 or self._attempts <= 0 or (key := _hash_calls(calls)) in self._tried:
            return False
        self._tried.add(key)
        self._attempts -= 1
        if has_failed := self._still_fails(calls):
            self.calls = calls
        return has_failed

    def remove_calls(self) -> None:
        """Delta debugging: remove runs of earlier calls, halving the run length down to 1."""
        last = self.calls[-1]
        self._try_calls([call for call in self.calls if call.case.op == last.case.op])
        # Where only the number of calls matters, equal calls make the search logarithmic.
        if len(self.calls) > _MAX_SHRUNK_CASES:
            self._try_calls([last] * len(self.calls))
        # A part of the budget is reserved for the cases.
        reserved = self._attempts // 2
        run_length = len(self.calls)
        while run_length > 1:
            run_length, start = (run_length + 1) // 2, 0
            while start < len(self.calls) - 1 and self._attempts > reserved:
                stop = min(start + run_length, len(self.calls) - 1)
                if not self._try_calls(self.calls[:start] + self.calls[stop:]):
                    start = stop

    def shrink_cases(self) -> None:
        index_by_request = {call.encoded_request: i for i, call in enumerate(self.calls)}
        indexes = sorted(index_by_request.values(), reverse=True)
        for index in indexes if len(indexes) <= _MAX_SHRUNK_CASES else indexes[:1]:
            try_case = partial(self._try_case, index, len(indexes) <= _MAX_SHRUNK_CASES)
            shrink_case(self.calls[index], try_case, max(self._attempts * 2 // 3, 0))

    def _try_case(self, index: int, may_propagate: bool, candidate: PreparedCase) -> bool:
        """Replace call `index`: with the same change in the other calls, or else alone."""
        original = self.calls[index]
        alone = {original.encoded_request: candidate}
        propagated = dict(alone)
        for call in self.calls if may_propagate else ():
            if call.encoded_request not in propagated and call.case.op == original.case.op:
                merged = merge_change(original.case, candidate.case, call.case)
                propagated[call.encoded_request] = prepare_variant(call, merged) or call
        return any(
            self._try_calls([changes.get(call.encoded_request, call) for call in self.calls])
            for changes in (propagated, alone)
        )


def _hash_calls(calls: list[PreparedCase]) -> int:
    return hash(tuple(call.encoded_request for call in calls))


def merge_change(before: Case, after: Case, other: Case) -> Case:
    """Three-way merge: apply the change from `before` to `after` wherever `other` equals `before`.

    A stale cache entry is hit only while two calls share its key, so they must shrink together.
    """
    if before.inputs.keys() != other.inputs.keys():
        return other
    inputs = {
        name: _merge_array(before.inputs[name], array, other.inputs[name])
        for name, array in after.inputs.items()
        if name in other.inputs
    }
    quantization = _merge_mappings(before.quantization, after.quantization, other.quantization)
    merged = Case.from_op(
        other.op,
        inputs,
        _merge_mappings(before.attrs, after.attrs, other.attrs),
        lowering=_merge_mappings(before.lowering, after.lowering, other.lowering),
        quantization={
            name: each
            for name, each in quantization.items()
            if name not in inputs or inputs[name].dtype == other.inputs[name].dtype
        },
    )
    return replace(merged, expects_error=other.expects_error)


def _merge_mappings(
    before: Mapping[str, Any], after: Mapping[str, Any], other: Mapping[str, Any]
) -> dict[str, Any]:
    return {
        name: _merge_values(before.get(name), after.get(name), value)
        for name, value in other.items()
        if name in after or before.get(name) != value
    }


def _merge_values(before: Any, after: Any, other: Any) -> Any:
    if other == before:
        return after
    if not all(isinstance(each, list) for each in (before, after, other)):
        return other
    if len(before) == len(after) == len(other):
        return list(map(_merge_values, before, after, other, strict=True))
    if len(before) == len(other) == len(after) + 1:
        # Of the entries whose removal gives `after`, prefer one that the calls share.
        removed = [i for i in range(len(before)) if before[:i] + before[i + 1 :] == after]
        for index in sorted(removed, key=lambda i: before[i] != other[i]):
            return other[:index] + other[index + 1 :]
    return other


@np.errstate(all="ignore")
def _merge_array(before: np.ndarray, after: np.ndarray, other: np.ndarray) -> np.ndarray:
    if (other.dtype, other.shape, other.tobytes()) == (
        before.dtype,
        before.shape,
        before.tobytes(),
    ):
        return after
    shape = _merge_values(list(before.shape), list(after.shape), list(other.shape))
    values = repeat_values(other if other.size else np.ones(1, other.dtype), shape)
    if other.dtype == before.dtype != after.dtype:
        return values.real.astype(after.dtype)
    return values
