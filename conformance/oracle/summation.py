"""The error bound of every op that sums. All arithmetic here is float64.

In any order, with or without fused multiply-add, a floating-point sum of `n` products is within
`n u` times the sum of their magnitudes (Jeannerod and Rump, 2013), where `u` is the dtype's unit
roundoff. Two more roundings cover a final scaling or conversion.
"""

import math
from collections.abc import Callable

import ml_dtypes
import numpy as np

from conformance.oracle.accepted import AcceptedValues, Candidates, Interval
from conformance.oracle.blocks import ELEMENTWISE_BLOCK_ELEMENTS, evaluate_elementwise
from conformance.oracle.requantization import accept_requantized
from conformance.oracle.rounding import compute_granularity
from reference_ops._arithmetic import (
    QuantizationMap,
    apply_activation,
    get_accumulator_scale,
    widen_operand,
)

FLOAT64_ROUNDOFF = 2.0**-53
EXTRA_ROUNDINGS = 2


def compute_finest_grain(values: np.ndarray) -> float:
    """The largest power of two that divides every finite value; infinite if all are zero."""
    flat, grain = values.ravel("K"), math.inf
    for start in range(0, flat.size, ELEMENTWISE_BLOCK_ELEMENTS):
        block = flat[start : start + ELEMENTWISE_BLOCK_ELEMENTS]
        finite = block[np.isfinite(block)].astype(np.float64, copy=False)
        grain = float(compute_granularity(finite).min(initial=grain))
    return grain


@evaluate_elementwise
@np.errstate(all="ignore")
def accept_sum(
    total: np.ndarray,
    magnitude: np.ndarray,
    term_count: np.ndarray | int,
    grain: np.ndarray | float,
    dtype: np.dtype,
    activation: str = "none",
    *,
    divisor: np.ndarray | int = 1,
    input_error: np.ndarray | float = 0,
) -> Interval:
    """The accepted values of `activation(total / divisor)` in the float `dtype`.

    Where every partial sum is representable, only the exact value is accepted, with either sign
    of zero. An element is free if a term is not finite or a partial sum can overflow.

    Args:
        total: The sum of each output element's terms.
        magnitude: The sum of their absolute values.
        term_count: The number of terms.
        grain: A power of two that divides every term, or 0 if none is known.
        dtype: The output's dtype, which is also the narrowest accepted accumulator.
        activation: The fused activation.
        divisor: The count by which an average divides, before or after it sums.
        input_error: A bound on the error in `total` that is not due to this sum's rounding.
    """
    limits = ml_dtypes.finfo(dtype)
    roundoff, smallest_normal = float(limits.eps) / 2, float(limits.smallest_normal)
    may_underflow = grain < smallest_normal * np.asarray(divisor)
    is_exact = (magnitude * roundoff < grain) & ~may_underflow & (np.frexp(divisor)[0] == 0.5)
    rounding_count = term_count + EXTRA_ROUNDINGS
    # The float64 sum in `total` has a rounding error of its own.
    rounding_error = rounding_count * (roundoff + FLOAT64_ROUNDOFF) * magnitude
    # Each product and each partial sum may be flushed to zero.
    underflow_error = np.where(may_underflow, 2 * rounding_count * smallest_normal, 0)
    sum_error = np.where(is_exact, 0, rounding_error) + input_error
    free = np.asarray(~(magnitude + sum_error <= float(limits.max)) | np.equal(divisor, 0))
    ideal, error = total / divisor, sum_error / divisor + underflow_error
    low, high, ideal = (
        apply_activation(np.asarray(values), activation)
        for values in (ideal - error, ideal + error, ideal)
    )
    return Interval(dtype, low, high, free, ideal, np.asarray(magnitude / divisor))


@np.errstate(all="ignore")
def accept_element_sums(
    compute_sums: Callable[[np.ndarray], np.ndarray], x: np.ndarray, term_count: np.ndarray | int
) -> Interval:
    """Return the accepted values of an op whose outputs are sums of elements of the float `x`.

    Args:
        compute_sums: The op, on a float64 array of the shape of `x`.
        x: The input, whose dtype is also the output's.
        term_count: The largest number of terms in a sum.
    """
    terms = x.astype(np.float64)
    total, magnitude = compute_sums(terms), compute_sums(abs(terms))
    return accept_sum(total, magnitude, term_count, compute_finest_grain(terms), x.dtype)


@np.errstate(all="ignore")
def accept_sum_of_products(
    contract: Callable[[np.ndarray, np.ndarray], np.ndarray],
    x: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray | None,
    product_count: np.ndarray | int,
    activation: str = "none",
    quantization: QuantizationMap | None = None,
    weights_name: str = "weights",
) -> AcceptedValues:
    """The accepted values of `activation(contract(x, weights) + bias)`, in the dtype of `x`.

    Floats have the bound of `accept_sum`, quantized values that of `accept_requantized`, and
    other integers wrap.

    Args:
        contract: The op's bilinear part. It receives float64 arrays, or unquantized integers.
        x: The input whose quantization parameters are named "x".
        weights: The other factor.
        bias: Added along the result's last axis, or None.
        product_count: The number of products in each output element.
        activation: The fused activation.
        quantization: The case's quantization parameters, if it has any.
        weights_name: The key of `weights` in `quantization`.
    """
    dtype = x.dtype
    x = widen_operand(x, "x", quantization)
    weights = widen_operand(weights, weights_name, quantization)
    addend = np.zeros((), x.dtype) if bias is None else bias.astype(x.dtype)
    total = contract(x, weights) + addend
    if quantization:
        scale = get_accumulator_scale(quantization, weights_name)
        return accept_requantized(total, scale, quantization["output"], dtype, activation)
    if dtype.kind in "iu":
        return Candidates([apply_activation(total.astype(dtype), activation)])
    x_grain, weight_grain = compute_finest_grain(x), compute_finest_grain(weights)
    grain = min(x_grain * weight_grain, compute_finest_grain(addend))
    x, weights = abs(x), abs(weights)
    # A kernel may read a subnormal factor as zero, which drops the whole product.
    smallest_normal = float(ml_dtypes.finfo(dtype).smallest_normal)
    input_error: np.ndarray | float = 0
    if x_grain < smallest_normal:
        input_error = input_error + contract(np.where(x < smallest_normal, x, 0), weights)
    if weight_grain < smallest_normal:
        input_error = input_error + contract(x, np.where(weights < smallest_normal, weights, 0))
    magnitude = contract(x, weights) + abs(addend)
    term_count = product_count + (bias is not None)
    return accept_sum(
        total, magnitude, term_count, grain, dtype, activation, input_error=input_error
    )
