"""Selects the cases of a slow backend by the feature coverage that they add."""

from bisect import bisect_right
from collections.abc import Callable, Sequence

import numpy as np

from conformance.core.conditions import Features
from conformance.evaluation.prepared_case import PreparedCase
from conformance.execution.worker import Worker
from conformance.runner.scheduling import Chunk

# An integer feature counts by the interval between these bounds that contains it.
_INTEGER_BOUNDS = (0, 1, 2, 128, 1 << 15)
# A feature value is worth this many pairs of values, so that all values are covered first.
_VALUE_WEIGHT = 100
# The share of its weight that a value or a pair keeps once a selected case has it.
_REPEAT_SHARE = 0.125
# How many elements take as long as the fixed cost of a case, on a slow interpreter and a compiler.
_ELEMENTS_PER_CALL, _ELEMENTS_PER_COMPILATION = 1 << 11, 1 << 20


def select_chunk_indexes(
    worker: Worker, chunk: Chunk, get_case: Callable[[int], PreparedCase]
) -> set[int]:
    """Return the indexes of a backend's supported cases, and of unsupported ones in proportion.

    Known findings have no influence, so that adding one changes no run's cases.

    Args:
        worker: The worker of a backend that selects its cases.
        chunk: The candidates, and how many supported ones the backend runs.
        get_case: Returns the case at an index.
    """
    count, supported, unsupported = chunk.counts[worker.backend.name], {}, []
    for index in chunk.candidates:
        if not worker.handshake.get_unsupported_reason(prepared := get_case(index)):
            supported[index] = prepared.features
        elif len(supported) <= count:
            unsupported.append(index)
    indexes, features = list(supported), list(supported.values())
    elements_per_call = _ELEMENTS_PER_COMPILATION if worker.backend.compiles else _ELEMENTS_PER_CALL
    costs = [1 + each["elements"] / elements_per_call for each in features]
    selected = (indexes[position] for position in select_covering_cases(features, costs, count))
    return {*selected, *unsupported}.intersection(chunk.indexes)


def select_covering_cases(
    features: Sequence[Features], costs: Sequence[float], count: int
) -> list[int]:
    """Greedily select the cases with the most new feature values and pairs of values per cost.

    Args:
        features: The features of each candidate.
        costs: The relative time that each candidate takes.
        count: How many to select, at most.

    Returns:
        Positions in `features`, in increasing order.
    """
    if count >= len(features):
        return list(range(len(features)))
    columns: dict[tuple[str, object], int] = {}
    rows = [
        [columns.setdefault((name, _bucket_value(value)), len(columns)) for name, value in items]
        for items in map(dict.items, features)
    ]
    has_value = np.zeros((len(rows), len(columns)))
    for position, row in enumerate(rows):
        has_value[position, row] = 1
    # Integer weights sum exactly in any order, so every machine selects the same cases.
    weights = (1 + (_VALUE_WEIGHT - 1) * np.eye(len(columns))) * 2**24
    selected: list[int] = []
    for _ in range(count):
        gains = (has_value @ weights * has_value).sum(axis=1) / costs
        gains[selected] = -1
        selected.append(best := int(gains.argmax()))
        covered = np.ix_(rows[best], rows[best])
        weights[covered] = np.ceil(weights[covered] * _REPEAT_SHARE)
    return sorted(selected)


def _bucket_value(value: object) -> object:
    return bisect_right(_INTEGER_BOUNDS, value) if type(value) is int else value
