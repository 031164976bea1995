"""Shrinks a failing case by its value, so replayed and audited cases shrink like generated ones."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.core.case import LOWERING_CHOICES, Case
from conformance.core.dtypes import DTYPE_NAMES
from conformance.core.json_values import MAX_LISTED_ELEMENTS, REPEAT_PERIOD, is_repeating
from conformance.evaluation.prepared_case import PreparedCase
from conformance.triage.simplification import SHRINK_PASSES, make_plain_data, repeat_values

# Includes the candidates that are not run, since they are no simpler or violate another constraint.
_MAX_CANDIDATES = 20_000
# The total size of the candidates that are run. One that is not run counts a tenth.
_MAX_TOTAL_ELEMENTS = 60_000_000
# The only limit that is not deterministic, for a backend that is very slow on every attempt.
_MAX_SECONDS = 60


def shrink_case(
    prepared: PreparedCase,
    still_fails: Callable[[PreparedCase], bool],
    attempts: int,
    steps: float = math.inf,
) -> PreparedCase:
    """Return the simplest variant of `prepared` that is found, or `prepared` itself.

    Args:
        prepared: A failing case.
        still_fails: Runs a candidate, which violates the same constraint as `prepared`, if any.
        attempts: The maximum number of candidates to run. Each large input may take two more.
        steps: The maximum number of candidates that fail.
    """
    case = replace(prepared.case, expected=None, atol=None, source=None)
    start = PreparedCase(case, prepared.intent)
    shrinker = _Shrinker(start, still_fails, attempts, steps)
    shrinker.apply_passes()
    if attempts:
        shrinker.compress_large_inputs()
    return prepared if shrinker.best is start else shrinker.best


def prepare_variant(original: PreparedCase, case: Case) -> PreparedCase | None:
    """Prepare a variant of `original`; None if its validity differs or it cannot be stored."""
    for name, array in case.inputs.items():
        each = case.quantization.get(name)
        if each and each.is_per_axis and array.shape[:1] != np.shape(each.scale):
            return None
    variant = PreparedCase(case, original.intent)
    return variant if variant.violated_constraint == original.violated_constraint else None


class _Shrinker:
    def __init__(
        self,
        start: PreparedCase,
        still_fails: Callable[[PreparedCase], bool],
        attempts: int,
        steps: float,
    ) -> None:
        self.best, self._still_fails = start, still_fails
        self._attempts, self._steps = attempts, steps
        self._candidates, self._elements = _MAX_CANDIDATES, _MAX_TOTAL_ELEMENTS
        self._deadline = time.monotonic() + _MAX_SECONDS
        self._tried: set[int] = set()

    def apply_passes(self) -> None:
        """Apply each pass until it finds nothing, and repeat while any pass makes progress."""
        previous = None
        while previous is not self.best:
            previous = self.best
            for shrink_pass in SHRINK_PASSES:
                while self._has_budget() and self._accept_first(shrink_pass(self.best.case)):
                    self._steps -= 1

    def _has_budget(self) -> bool:
        remaining = min(self._attempts, self._steps, self._candidates, self._elements)
        return remaining > 0 and time.monotonic() < self._deadline

    def _accept_first(self, cases: Iterable[Case]) -> bool:
        """Make the first of `cases` that is simpler and fails the best case, if there is one."""
        structure_cost, values_cost = _compute_structure_cost(self.best), None
        for case in cases:
            if not self._has_budget():
                break
            self._candidates -= 1
            self._elements -= sum(array.size for array in case.inputs.values()) // 10
            candidate = prepare_variant(self.best, case)
            if candidate is None or (cost := _compute_structure_cost(candidate)) > structure_cost:
                continue
            if cost == structure_cost:
                values_cost = values_cost or _compute_values_cost(self.best)
                if _compute_values_cost(candidate) >= values_cost:
                    continue
            self._elements -= int(cost[0])
            if (key := hash(candidate.encoded_request)) in self._tried:
                continue
            self._tried.add(key)
            self._attempts -= 1
            if self._still_fails(candidate):
                self.best = candidate
                return True
        return False

    def compress_large_inputs(self) -> None:
        """Give each large input repeating values, of which a case file stores one period."""
        for name, array in self.best.case.inputs.items():
            if array.size <= MAX_LISTED_ELEMENTS or is_repeating(array):
                continue
            own_values = repeat_values(array.flat[:REPEAT_PERIOD], array.shape)
            for values in (make_plain_data(array.dtype, array.shape), own_values):
                candidate = prepare_variant(self.best, self.best.case.with_inputs(**{name: values}))
                if candidate and self._still_fails(candidate):
                    self.best = candidate
                    break


def _compute_structure_cost(prepared: PreparedCase) -> tuple[float, ...]:
    """The order of simplicity: elements, axes, attributes, lowering, dtype, quantization.

    An empty axis costs more than one of size 1, so it remains only where the failure needs it.
    """
    case = prepared.case
    shapes = [array.shape for array in case.inputs.values()] + [prepared.shape or ()]
    choices = sum(value != LOWERING_CHOICES[name][0] for name, value in case.lowering.items())
    attributes = list(prepared.op.get_explicit_attrs(case).values())
    return (
        sum(math.prod(n or 1 for n in shape) for shape in shapes),
        sum(shape.count(0) for shape in shapes),
        sum(map(len, shapes)),
        sum(map(sum, shapes)),
        _compute_attribute_cost(attributes, prepared.is_valid),
        choices + len(case.quantization),
        DTYPE_NAMES.index(prepared.features["dtype"]),
        sum(
            each.is_per_axis
            + int(np.any(np.not_equal(each.scale, 1)))
            + int(np.any(each.zero_point))
            for each in case.quantization.values()
        ),
    )


def _compute_attribute_cost(value: Any, is_valid: bool) -> float:
    if isinstance(value, list | tuple):
        return 1 + sum(_compute_attribute_cost(entry, is_valid) for entry in value)
    if isinstance(value, float):
        return 1e4 + (value != 1)
    if type(value) is not int:
        return 1
    # In an invalid case, a zero may violate a second constraint that the first one masks.
    return abs(value) if value or is_valid else 1.5


@np.errstate(all="ignore")
def _compute_values_cost(prepared: PreparedCase) -> int:
    """The data is simplest as a ramp, and other inputs as short numbers, ideally zeros."""
    cost: Any = 0
    for name, array in prepared.case.inputs.items():
        if name == prepared.op.get_data_name(prepared.case):
            cost += 2 * np.count_nonzero(array != make_plain_data(array.dtype, array.shape))
            cost += np.count_nonzero(array != np.rint(array))
        else:
            leading = array.flat[:64].tolist()
            cost += sum(len(str(value)) + (value not in (0, 1)) for value in leading)
            cost += np.count_nonzero(array)
    return int(cost)
