"""Selects small generated cases that cover an op's constraints, fault models and features."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse, islice

import numpy as np

from conformance.evaluation.prepared_case import PreparedCase
from conformance.faults.model import FaultModel
from conformance.faults.mutation_testing import find_first_detections
from conformance.results.coverage import format_feature_label
from conformance.triage.shrinking import shrink_case

VALID_CASES = 150
# Sizes are in characters. A case exceeds `TYPICAL_SIZE` only if a fault or a feature needs it.
TYPICAL_SIZE, MAX_SIZE = 1000, 16_000
# The smallest cases, scalars and empty arrays, detect few faults.
_PREFERRED_SIZE = 400
# A tensor's name, dtype and shape.
_TENSOR_HEADER_SIZE = 50
_CASES_PER_CONSTRAINT, _CASES_PER_FAULT = 2, 3
_MAX_PAIRWISE_CASES = 110
# Empty outputs bring many rare pairs, but have no values to get wrong.
_MAX_EMPTY_PAIRWISE_CASES = 16
# No backend confirms some kinds of case, so the attempts are bounded.
_MAX_ATTEMPTS = 12
_SHRINK_ATTEMPTS = 300


def estimate_text_size(prepared: PreparedCase) -> int:
    """Estimate the number of characters in the JSON form of the tensors of `prepared`."""
    case = prepared.case
    tensors = [(array.size, array.itemsize) for array in case.inputs.values()]
    tensors.append(
        (math.prod(prepared.shape or ()), case.inputs[prepared.op.get_data_name(case)].itemsize)
    )
    return sum(_TENSOR_HEADER_SIZE + count * (3 * itemsize + 1) for count, itemsize in tensors)


def get_feature_labels(prepared: PreparedCase) -> set[str]:
    return {format_feature_label(k, v) for k, v in prepared.features.items() if v is not None}


def _is_empty(prepared: PreparedCase) -> bool:
    return bool(prepared.features["empty_output"])


class CaseSelector:
    """Selects the golden cases of one op.

    Args:
        generated_cases: The generated candidates.
        try_add_case: Adds a case to the set if possible, and returns whether it did.
        is_cheap: Whether a case can be confirmed without a compilation.
    """

    def __init__(
        self,
        generated_cases: Sequence[PreparedCase],
        try_add_case: Callable[[PreparedCase], bool],
        is_cheap: Callable[[PreparedCase], bool],
    ) -> None:
        self._generated_cases, self._try_add_case, self._is_cheap = (
            generated_cases,
            try_add_case,
            is_cheap,
        )
        self._by_size = sorted(generated_cases, key=estimate_text_size)
        self._small = [
            prepared for prepared in self._by_size if estimate_text_size(prepared) <= MAX_SIZE
        ]
        self._labels = {prepared: get_feature_labels(prepared) for prepared in self._small}
        self._costs = {
            prepared: (not is_cheap(prepared), abs(estimate_text_size(prepared) - _PREFERRED_SIZE))
            for prepared in self._small
        }
        self._is_added: dict[PreparedCase, bool] = {}

    def select_cases(self, faults: Iterable[FaultModel]) -> None:
        self._cover_constraints()
        for fault in faults:
            self._cover_fault(fault)
        self._cover_features()
        typical = self._list_typical_cases()
        self._cover_pairs(typical)
        # Pairwise coverage favours unusual cases, so the rest are taken in generation order.
        for prepared in sorted(typical, key=_is_empty):
            if len(self._list_selected()) < VALID_CASES:
                self._add_first_cases([prepared])

    def _list_selected(self) -> list[PreparedCase]:
        return [
            prepared
            for prepared, is_added in self._is_added.items()
            if is_added and prepared.is_valid
        ]

    def _add_first_cases(self, candidates: Iterable[PreparedCase], count: int = 1) -> bool:
        """Add up to `count` of the leading `candidates`; return whether any was added."""
        added_count = 0
        for prepared in islice(candidates, _MAX_ATTEMPTS):
            if prepared not in self._is_added:
                self._is_added[prepared] = self._try_add_case(prepared)
            added_count += self._is_added[prepared]
            if added_count == count:
                break
        return added_count > 0

    def _sort_by_cost(self, prepared_cases: Iterable[PreparedCase]) -> list[PreparedCase]:
        return sorted(prepared_cases, key=self._costs.__getitem__)

    def _cover_constraints(self) -> None:
        invalid = [prepared for prepared in self._small if not prepared.is_valid]
        for label in sorted({prepared.features["invalid"] for prepared in invalid}):
            violating = (prepared for prepared in invalid if prepared.features["invalid"] == label)
            self._add_first_cases(self._sort_by_cost(violating), _CASES_PER_CONSTRAINT)

    def _cover_fault(self, fault: FaultModel) -> None:
        def detects_fault(prepared: PreparedCase) -> bool:
            # A fault model that raises on a case is not detected by that case.
            with suppress(IndexError):
                return bool(find_first_detections(prepared.op, [fault], [prepared]))
            return False

        def iter_shrunk_cases() -> Iterator[PreparedCase]:
            for prepared in islice(filter(detects_fault, self._by_size[len(self._small) :]), 2):
                smaller = shrink_case(prepared, detects_fault, _SHRINK_ATTEMPTS)
                if estimate_text_size(smaller) <= MAX_SIZE:
                    yield smaller

        typical = sum(estimate_text_size(prepared) <= TYPICAL_SIZE for prepared in self._small)
        if self._add_first_cases(
            filter(detects_fault, self._sort_by_cost(self._small[:typical])), _CASES_PER_FAULT
        ):
            return
        if not self._add_first_cases(filter(detects_fault, self._small[typical:])):
            self._add_first_cases(iter_shrunk_cases())

    def _cover_features(self) -> None:
        valid = [prepared for prepared in self._small if prepared.is_valid]
        for label in sorted({label for prepared in valid for label in self._labels[prepared]}):
            if not any(
                label in self._labels.get(prepared, ()) for prepared in self._list_selected()
            ):
                self._add_first_cases(
                    self._sort_by_cost(t for t in valid if label in self._labels[t])
                )

    def _list_typical_cases(self) -> list[PreparedCase]:
        """Valid cases in the order drawn. A kernel's limits may leave only larger ones."""
        valid = [
            prepared for prepared in self._small if prepared.is_valid and self._is_cheap(prepared)
        ]
        typical = {prepared for prepared in valid if estimate_text_size(prepared) <= TYPICAL_SIZE}
        typical.update(islice(filterfalse(_is_empty, valid), VALID_CASES * 4 // 3))
        return [prepared for prepared in self._generated_cases if prepared in typical]

    def _cover_pairs(self, typical: Sequence[PreparedCase]) -> None:
        names = sorted({label for prepared in typical for label in self._labels[prepared]})

        def build_label_matrix(prepared_cases: Sequence[PreparedCase]) -> np.ndarray:
            rows = [
                [name in case_labels for name in names]
                for case_labels in map(get_feature_labels, prepared_cases)
            ]
            return np.array(rows, np.float32).reshape(len(prepared_cases), len(names))

        label_matrix, chosen = (
            build_label_matrix(typical),
            build_label_matrix(self._list_selected()),
        )
        missing = (chosen.T @ chosen == 0).astype(np.float32)
        empty = np.array([_is_empty(prepared) for prepared in typical], bool)
        for _ in range(2 * _MAX_PAIRWISE_CASES):
            if sum(map(_is_empty, self._list_selected())) >= _MAX_EMPTY_PAIRWISE_CASES:
                label_matrix[empty] = 0
            gains = (label_matrix @ missing * label_matrix).sum(1)
            if not gains.any() or len(self._list_selected()) >= _MAX_PAIRWISE_CASES:
                return
            best = int(gains.argmax())
            if self._add_first_cases([typical[best]]):
                missing *= 1 - np.outer(label_matrix[best], label_matrix[best])
            label_matrix[best] = 0
