"""The accepted outputs of the unary elementwise ops, float and quantized."""

import numpy as np

from conformance.core.case import Case
from conformance.oracle.accepted import AcceptedValues, Candidates, Interval
from conformance.oracle.blocks import evaluate_elementwise
from conformance.oracle.conversion import accept_rescaled
from conformance.oracle.requantization import accept_quantized
from conformance.oracle.transcendental import FUNCTIONS, Precision, UnaryFunction
from reference_ops._arithmetic import QuantizationMap, dequantize_values, get_scale

# The error before the last rounding, in output steps, of an 8-bit kernel that computes in 16-bit
# fixed point. Truncation, whose error reaches 1/2 beyond that of rounding, still fails.
FIXED_POINT_ERROR = 1 / 8
# TFLite's 8-bit HARD_SWISH holds the input in units of 1/128 step, up to a factor of 2, and
# accumulates up to 4 such units of error. This is that error in input steps.
_HARD_SWISH_INPUT_ERROR = 1 / 16
# A 16-bit table has 513 entries, this many input steps apart.
_TABLE_SPACING = 128
# Its entries and the interpolation are rounded, and TFLite scales the output by 65536 / 65535.
_TABLE_ROUNDING_ERROR = 2
# The interpolation error of the fixed tables that TOSA gives for SIGMOID and TANH, in output steps.
_FIXED_TABLE_ERRORS = {"sigmoid": 1.6, "tanh": 3.1}
_INT16 = np.iinfo(np.int16)
_FLOAT32 = Precision.from_dtype(np.float32)


@np.errstate(all="ignore")
def accept_unary(case: Case, shape: tuple[int, ...]) -> AcceptedValues:
    """The accepted outputs of the unary op of `case`."""
    x = case.inputs["x"]
    function = FUNCTIONS["approximate_gelu" if case.attrs.get("approximate") else case.op]
    if case.quantization:
        return _accept_quantized_unary(x, case.op, function, case.quantization)
    if x.dtype.kind in "iu":
        return Candidates([np.where(x < 0, 0, x)])
    return _accept_float_unary(x, case.op, function)


@evaluate_elementwise
def _accept_float_unary(x: np.ndarray, op: str, function: UnaryFunction) -> Interval:
    real, precision = x.astype(np.float64), Precision.from_dtype(x.dtype)
    ideal, low, high = _bound_function(function, real, precision)
    # `0 * inf` in a formula, and NaN in a maximum, are unspecified.
    free = np.isnan(ideal) & ((real == -np.inf) & (op not in ("log", "rsqrt")))
    free |= np.isnan(real) & (op == "relu")
    is_subnormal = (abs(real) < precision.smallest_normal) & (real != 0)
    if is_subnormal.any():
        # A kernel may read a subnormal input as zero.
        flushed = function.evaluate(real * 0)
        if op == "relu":
            # A maximum that then finds its operands equal may return either one.
            flushed = np.minimum(real, 0)
        low = np.where(is_subnormal, np.minimum(low, flushed), low)
        high = np.where(is_subnormal, np.maximum(high, flushed), high)
        free |= is_subnormal & np.isnan(ideal)
    return make_float_interval(x.dtype, ideal, low, high, free)


@evaluate_elementwise
def make_float_interval(
    dtype: np.dtype, ideal: np.ndarray, low: np.ndarray, high: np.ndarray, free: np.ndarray
) -> Interval:
    """`[low, high]` rounded to `dtype`, and extended for subnormal values that are flushed to zero.

    Those are the result, and up to two terms of an inexact result, such as a polynomial's.
    """
    smallest_normal = Precision.from_dtype(dtype).smallest_normal
    flushed_term = np.where(low < high, np.minimum(abs(ideal), 2 * smallest_normal), 0)
    ends = (low - flushed_term, high + flushed_term)
    low, high = (np.asarray(end).astype(dtype).astype(np.float64) for end in ends)
    low = np.where((low > 0) & (low < smallest_normal), 0, low)
    high = np.where((high < 0) & (high > -smallest_normal), 0, high)
    return Interval(dtype, low, high, *map(np.asarray, (free, ideal, abs(ideal))))


def _bound_function(
    function: UnaryFunction, x: np.ndarray, precision: Precision
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The exact result, and the lowest and highest that a kernel of `precision` may return."""
    ideal = function.evaluate(x)
    magnitude = np.maximum(abs(ideal), precision.smallest_normal)
    # In float64, `ideal` has the same bound as the kernel.
    eps = precision.eps * (2 if precision.eps < _FLOAT32.eps else 1)
    is_exact = (x == 0) | np.isinf(x) | np.isinf(ideal)
    error = np.where(is_exact, 0, eps * function.bound_error(x, magnitude, precision))
    low, high = ideal - error, ideal + error
    low = np.where(low > precision.largest, np.inf, low)
    high = np.where(high * function.intermediate_ratio > precision.largest, np.inf, high)
    return ideal, low, high


def _accept_quantized_unary(
    x: np.ndarray, op: str, function: UnaryFunction, quantization: QuantizationMap
) -> Interval:
    parameters, output = quantization["x"], quantization["output"]
    if x.size > (value_count := 256**x.itemsize):
        # Bound each value of the dtype once, and look the elements up by their bits.
        values = np.arange(value_count, dtype=f"u{x.itemsize}").view(x.dtype)
        table = _accept_quantized_unary(values, op, function, quantization)
        return table.gather_elements(x.view(f"u{x.itemsize}").astype(np.intp))
    if op == "relu":
        return accept_rescaled(np.maximum(x, parameters[1]), parameters, output, x.dtype)
    input_scale, output_scale = float(get_scale(parameters)), float(get_scale(output))
    ideal, low, _ = _bound_function(function, dequantize_values(x, parameters), _FLOAT32)
    error = (ideal - low) / output_scale
    error = np.where(np.isfinite(error), error, 0)
    steps = ideal / output_scale
    if x.itemsize == 1:
        error += FIXED_POINT_ERROR
        if op == "hard_swish":
            error += _HARD_SWISH_INPUT_ERROR * input_scale / output_scale
    else:
        table_error, saturation_error = _bound_table_errors(x, function, quantization)
        error += table_error + _FIXED_TABLE_ERRORS.get(op, 0)
        # The entries are saturated before they are interpolated.
        zero_point = np.asarray(output[1])
        steps = np.clip(steps, _INT16.min - zero_point - error, _INT16.max - zero_point + error)
        error += saturation_error
    return accept_quantized(steps, error, output, x.dtype, free=~np.isfinite(error))


def _bound_table_errors(
    x: np.ndarray, function: UnaryFunction, quantization: QuantizationMap
) -> tuple[np.ndarray, np.ndarray]:
    """The errors in output steps of linear interpolation in a table that spans the int16 inputs.

    The first is due to the function's curvature, and the second to the saturation of entries. They
    are not finite where the function is not finite at an entry that they depend on.
    """
    output = quantization["output"]
    knots = _INT16.min + _TABLE_SPACING * np.arange(-1, 2**16 // _TABLE_SPACING + 2)
    entries = function.evaluate(dequantize_values(knots, quantization["x"]))
    entries = entries / get_scale(output) + output[1]
    # TFLite spreads the entries over 65535 steps and not 65536, which moves them by up to one step.
    slopes = abs(np.diff(entries)) / _TABLE_SPACING
    shift_error = np.maximum(np.maximum(slopes[:-2], slopes[1:-1]), slopes[2:])
    table_error = _bound_chord_error(entries) + shift_error + _TABLE_ROUNDING_ERROR
    saturation_error = _bound_chord_error(np.clip(entries, _INT16.min, _INT16.max))
    segments = (x.astype(np.int32) - _INT16.min) // _TABLE_SPACING
    return np.asarray(table_error[segments]), np.asarray(saturation_error[segments])


def _bound_chord_error(entries: np.ndarray) -> np.ndarray:
    """Per inner segment, a quarter of the second differences at its ends, which covers a kink."""
    second_differences = abs(np.diff(entries, 2))
    return (second_differences[:-1] + second_differences[1:]) / 4
