"""The accepted outputs of `reduce`, which may combine its elements in any order."""

import math
from dataclasses import replace

import ml_dtypes
import numpy as np

from conformance.core.case import Case
from conformance.oracle.accepted import AcceptedValues, Candidates, Interval
from conformance.oracle.extrema import accept_extremum
from conformance.oracle.requantization import accept_requantized
from conformance.oracle.rounding import compute_granularity
from conformance.oracle.summation import FLOAT64_ROUNDOFF, accept_sum
from reference_ops._arithmetic import get_scale, subtract_zero_point
from reference_ops.reduce import REDUCTIONS, get_identity


@np.errstate(all="ignore")
def accept_reduce(case: Case, shape: tuple[int, ...]) -> AcceptedValues:
    """The accepted outputs of the `reduce` case, which have the result `shape`."""
    x, reduction, axes = case.inputs["x"], case.attrs["reduction"], case.attrs["axes"]
    term_count = math.prod(x.shape[axis] for axis in axes)
    # Each output element's terms lie along the last axis.
    terms = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(*shape, term_count)
    divisor = term_count if reduction == "mean" else 1
    if case.quantization and reduction in ("sum", "mean"):
        total = subtract_zero_point(terms, case.quantization["x"]).sum(-1)
        # A mean of no elements is NaN, which makes it free.
        scale = get_scale(case.quantization["x"]) / divisor
        output = case.quantization["output"]
        return accept_requantized(np.asarray(total), scale, output, x.dtype, is_mean=divisor > 1)

    def reduce_terms(values: np.ndarray, name: str) -> np.ndarray:
        identity = get_identity(name, values.dtype)
        return np.asarray(REDUCTIONS[name].reduce(values, -1, values.dtype, initial=identity))

    is_extremum = reduction in ("max", "min")
    # The extremum of no elements is unspecified.
    free = np.ones(shape, bool) if is_extremum and term_count == 0 else None
    if x.dtype.kind in "iu":
        return Candidates([reduce_terms(terms, reduction)], free)
    if is_extremum:
        accepted = accept_extremum(reduce_terms, terms, reduction)
        return accepted if free is None else replace(accepted, free=free)
    if reduction == "product":
        return _accept_product(terms.astype(np.float64), x.dtype)
    return _accept_sum(terms.astype(np.float64), x.dtype, divisor)


def _accept_sum(terms: np.ndarray, dtype: np.dtype, divisor: int) -> Interval:
    is_finite = np.isfinite(terms)
    finite = np.where(is_finite, terms, 0)
    grain = compute_granularity(finite).min(-1, initial=np.inf)
    accepted = accept_sum(
        finite.sum(-1), abs(finite).sum(-1), terms.shape[-1], grain, dtype, divisor=divisor
    )
    # Unless the finite terms overflow, infinities and NaN determine the sum in any order.
    nonfinite_sum = np.where(is_finite, 0, terms).sum(-1)
    low, high, ideal = (
        np.asarray(each + nonfinite_sum) for each in (accepted.low, accepted.high, accepted.ideal)
    )
    return replace(accepted, low=low, high=high, ideal=ideal)


def _accept_product(factors: np.ndarray, dtype: np.dtype) -> Interval:
    """Each multiplication rounds once. An element is free if some order leaves the normal range."""
    limits = ml_dtypes.finfo(dtype)
    roundoff, magnitudes = float(limits.eps) / 2, np.where(factors == 0, 1, abs(factors))
    growth = np.expm1(max(factors.shape[-1] - 1, 0) * (roundoff + FLOAT64_ROUNDOFF))
    largest = np.maximum(magnitudes, 1).prod(-1) * (1 + growth)
    smallest = np.minimum(magnitudes, 1).prod(-1) / (1 + growth)
    free = ~((largest <= float(limits.max)) & (smallest >= float(limits.smallest_normal)))
    # A product is exact in any order if that of its factors' odd parts fits the significand.
    odd_parts = magnitudes / compute_granularity(np.where(np.isfinite(magnitudes), magnitudes, 1))
    ideal = np.asarray(factors.prod(-1))
    error = np.where(odd_parts.prod(-1) * roundoff < 1, 0, growth * abs(ideal))
    low, high = np.asarray(ideal - error), np.asarray(ideal + error)
    return Interval(dtype, low, high, np.asarray(free), ideal, np.asarray(abs(ideal)))
