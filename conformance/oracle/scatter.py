"""The accepted outputs of `scatter_nd`, whose duplicate updates may be summed in any order."""

import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import is_inexact, view_real_parts
from conformance.oracle.accepted import AcceptedValues, Candidates, Interval
from conformance.oracle.rounding import compute_granularity

_FLOAT64_ROUNDOFF = 2.0**-53


def compute_target_rows(indices: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return the row-major number of the output slice that each index vector addresses."""
    rows = np.zeros(indices.shape[:-1], np.int64)
    for axis in range(indices.shape[-1]):
        rows = rows * shape[axis] + indices[..., axis].astype(np.int64)
    return rows.ravel()


@np.errstate(all="ignore")
def compute_accepted_sums(case: Case, shape: tuple[int, ...]) -> AcceptedValues:
    """Return the exact sum where it is order-independent, and otherwise an error interval."""
    indices, updates = case.inputs.values()
    width = math.prod(shape[indices.shape[-1] :])
    targets = (compute_target_rows(indices, shape)[:, None] * width + np.arange(width)).ravel()

    def scatter_reduce(
        values: np.ndarray, combine: np.ufunc = np.add, start: Any = 0
    ) -> np.ndarray:
        result = np.full(math.prod(shape), start, values.dtype)
        combine.at(result, targets, values.ravel())
        return result.reshape(shape)

    sums = [scatter_reduce(updates)]
    if not is_inexact(updates.dtype) or not updates.size:
        return Candidates(sums)
    info = ml_dtypes.finfo(updates.dtype)
    tiny, roundoff = float(info.smallest_normal), float(info.eps) / 2
    reals = view_real_parts(updates).astype(np.float64)
    counts = np.bincount(targets, minlength=sums[0].size).reshape(shape)
    small = abs(reals) < tiny / roundoff
    may_flush = (small & (reals != 0)).any()
    if may_flush:
        sums.append(_flush_subnormals(scatter_reduce(_flush_subnormals(updates, tiny)), tiny))
    if (small & np.signbit(reals)).any():
        # A sum that starts from its first term, and not from 0, can be -0.0.
        start = np.where(counts, -np.zeros((), updates.dtype), 0).astype(updates.dtype).ravel()
        sums.append(scatter_reduce(updates, start=start))
        if may_flush:
            sums.append(
                _flush_subnormals(
                    scatter_reduce(_flush_subnormals(updates, tiny), start=start), tiny
                )
            )
    # Addition of two terms is commutative.
    if counts.max() < 3:
        return Candidates(sums)
    magnitude = scatter_reduce(abs(reals).max(-1))
    granularity = scatter_reduce(
        compute_granularity(np.nan_to_num(reals)).min(-1), np.minimum, np.inf
    )
    exact = (
        (magnitude * roundoff < granularity)
        & (granularity >= tiny)
        & (magnitude <= float(info.max))
    )
    rounds = (counts > 2) & ~exact
    if not rounds.any():
        return Candidates(sums)
    if updates.dtype.kind == "c":
        # An interval cannot have complex bounds.
        return Candidates(sums, rounds)
    # Each addition, in the kernel and here, scales the error so far by at most one roundoff.
    growth = (1 + roundoff + 2 * _FLOAT64_ROUNDOFF) ** np.maximum(counts - 1, 0) - 1
    tolerance = np.where(
        exact, 0, growth * magnitude + np.where(granularity < tiny, 2 * counts * tiny, 0)
    )
    ideal, free = scatter_reduce(reals), ~(magnitude + tolerance <= float(info.max))
    return Interval(updates.dtype, ideal - tolerance, ideal + tolerance, free, ideal, magnitude)


def _flush_subnormals(values: np.ndarray, tiny: float) -> np.ndarray:
    reals = view_real_parts(values).copy()
    reals[abs(reals.astype(np.float64)) < tiny] *= reals.dtype.type(0)
    return reals.view(values.dtype).reshape(values.shape)
