"""The accepted outputs of `softmax`, as a sequence of TOSA's SUB, MUL, EXP, sum and RECIPROCAL."""

import numpy as np

from conformance.core.case import Case
from conformance.oracle.accepted import Interval
from conformance.oracle.requantization import accept_quantized
from conformance.oracle.transcendental import Precision, bound_exp_relative_error
from conformance.oracle.unary import FIXED_POINT_ERROR, make_float_interval
from reference_ops._arithmetic import dequantize_values, get_scale

# The absolute error of one fixed-point exponential in [0, 1], by the input's item size. An 8-bit
# kernel keeps at least 15 fraction bits. A 16-bit kernel also interpolates in a table that ends at
# exp(-10), which is 1.5 * 2^-15.
_TERM_ERRORS = {1: 2.0**-16, 2: 3 * 2.0**-15}


@np.errstate(all="ignore")
def accept_softmax(case: Case, shape: tuple[int, ...]) -> Interval:
    """The accepted outputs. A row is free if its largest `beta * x` is not finite, or is NaN."""
    x, beta = case.inputs["x"], float(np.float32(case.attrs["beta"]))
    is_quantized, term_count = bool(case.quantization), shape[-1]
    real = dequantize_values(x, case.quantization["x"]) if is_quantized else x.astype(np.float64)
    precision = Precision.from_dtype(np.float32 if is_quantized else x.dtype)
    maximum = real.max(-1, keepdims=True, initial=-np.inf)
    exponents = (real - maximum) * beta
    terms = np.exp(exponents)
    total = terms.sum(-1, keepdims=True)
    ideal = terms / total

    # In units of eps: the exponential, and its argument's subtraction and multiplication.
    argument_error = precision.clip_exponent(exponents, 0) * (0.5 if beta == 1 else 1.5)
    if beta != 1:
        # A kernel may scale x before it subtracts the maximum.
        argument_error = argument_error + beta * abs(maximum)
    term_error = bound_exp_relative_error(exponents, precision) + argument_error
    # The denominator has the weighted mean of those errors, and one rounding per term. The
    # reciprocal and the product add 1.5. In float64, `ideal` has the same bound as the kernel.
    error = term_error + (ideal * term_error).sum(-1, keepdims=True) + term_count / 2 + 1.5
    growth = np.exp(np.minimum(error * precision.eps * (2 if x.itemsize == 8 else 1), 700))
    free = np.broadcast_to(~(abs(maximum) * max(beta, 1) <= precision.largest), shape)
    if not is_quantized:
        rounding = np.where(real == -np.inf, 0, precision.smallest_normal * precision.eps * error)
        high = np.minimum(ideal * growth + rounding, 1 + 2 * precision.eps)
        return make_float_interval(
            x.dtype, ideal, np.maximum(ideal / growth - rounding, 0), high, free
        )

    output, term_bound = case.quantization["output"], _TERM_ERRORS[x.itemsize]
    # The errors of the numerator, of the denominator's terms, and of its reciprocal.
    fixed_point_error = term_bound * ((1 + ideal * term_count) / total + ideal)
    real_error = fixed_point_error + ideal * (growth - 1)
    scale = get_scale(output)
    return accept_quantized(ideal / scale, real_error / scale + FIXED_POINT_ERROR, output, x.dtype)
