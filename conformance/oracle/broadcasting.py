"""The accepted outputs of the broadcasting arithmetic ops. All arithmetic here is float64."""

from collections.abc import Callable
from functools import reduce
from itertools import product

import ml_dtypes
import numpy as np

from conformance.core.case import Case
from conformance.oracle.accepted import AcceptedValues, Candidates, Interval
from conformance.oracle.blocks import evaluate_elementwise
from conformance.oracle.extrema import accept_extremum
from conformance.oracle.requantization import (
    FLOAT32_MULTIPLIER_ERROR,
    accept_quantized,
    accept_requantized,
    bound_double_rounding,
)
from reference_ops._arithmetic import (
    QuantizationMap,
    apply_activation,
    get_accumulator_scale,
    get_scale,
    subtract_zero_point,
)
from reference_ops.reduce import REDUCTIONS

FORMULAS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "squared_difference": lambda x, y: np.square(x - y),
}
_EXTREMA = {"maximum": "max", "minimum": "min"}
# In unit roundoffs: the 2 ULP that WebNN allows, which cover a product with a reciprocal.
_DIVISION_ERROR = 4
# TFLite rescales both inputs to twice the larger scale, with this many fraction bits.
_ADD_FRACTION_BITS = {1: 20, 2: 15}
_SQUARED_DIFFERENCE_FRACTION_BITS = 7
# Double rounding is off by at most this many units.
_RESCALE_ERROR = 0.75
# XNNPACK rounds both multipliers of a sum to multiples of 2^-20 of the larger one.
_ADD_MULTIPLIER_ERROR = 2.0**-21


@np.errstate(all="ignore")
def accept_broadcast_arithmetic(case: Case, shape: tuple[int, ...]) -> AcceptedValues:
    """The accepted outputs of `case`, whose op is in `FORMULAS`, with the result `shape`."""
    x, y = case.inputs.values()
    activation = case.attrs.get("activation", "none")
    if case.quantization and case.op not in _EXTREMA:
        return _accept_quantized(case.op, x, y, activation, case.quantization)
    if x.dtype.kind in "iu":
        return Candidates([apply_activation(np.asarray(FORMULAS[case.op](x, y)), activation)])
    if case.op in _EXTREMA:
        return _accept_float_extremum(x, y, _EXTREMA[case.op])
    return _accept_floats(case.op, x, y, activation)


@evaluate_elementwise
def _accept_float_extremum(x: np.ndarray, y: np.ndarray, reduction: str) -> Interval:
    terms = np.stack(np.broadcast_arrays(x, y))
    return accept_extremum(lambda pair, name: REDUCTIONS[name](*pair), terms, reduction)


@evaluate_elementwise
def _accept_floats(op: str, x: np.ndarray, y: np.ndarray, activation: str) -> Interval:
    """The correctly rounded result, or any between it and those with subnormals flushed."""
    dtype, limits = x.dtype, ml_dtypes.finfo(x.dtype)
    roundoff, smallest_normal = float(limits.eps) / 2, float(limits.smallest_normal)

    def round_to_dtype(values: np.ndarray) -> np.ndarray:
        return np.asarray(values).astype(dtype).astype(np.float64)

    def list_readings(values: np.ndarray) -> list[np.ndarray]:
        is_subnormal = (abs(values) < smallest_normal) & (values != 0)
        return (
            [values, np.where(is_subnormal, values * 0, values)] if is_subnormal.any() else [values]
        )

    x, y = x.astype(np.float64), y.astype(np.float64)
    results = [FORMULAS[op](*pair) for pair in product(list_readings(x), list_readings(y))]
    ideal = np.asarray(results[0])
    if op in ("divide", "squared_difference"):
        error = np.asarray(_DIVISION_ERROR * roundoff)
        if op == "squared_difference":
            # The difference is rounded before it is squared.
            difference = x - y
            is_exact = round_to_dtype(difference) == difference
            error = np.where(is_exact, 0, 2 * roundoff * (1 + 2 * roundoff))
        factors = 1 - error, 1 + error
        results = [result * factor for result in results for factor in factors]
    results = [round_to_dtype(each) for result in results for each in list_readings(result)]
    low, high = reduce(np.minimum, results), reduce(np.maximum, results)
    free = np.isnan(low)
    if activation == "none" and free.any():
        # Arithmetic must return NaN, but an activation compares, which leaves NaN unspecified.
        free &= ~np.isnan(reduce(np.fmin, results))
    low, high, ideal = (
        apply_activation(np.asarray(each), activation) for each in (low, high, ideal)
    )
    return Interval(dtype, low, high, np.asarray(free), ideal, np.asarray(abs(ideal)))


@evaluate_elementwise
def _accept_quantized(
    op: str, x: np.ndarray, y: np.ndarray, activation: str, quantization: QuantizationMap
) -> Interval:
    dtype = x.dtype
    x, y = subtract_zero_point(x, quantization["x"]), subtract_zero_point(y, quantization["y"])
    output = quantization["output"]
    if op == "multiply":
        scale = get_accumulator_scale(quantization, "y")
        return accept_requantized(np.asarray(x * y), scale, output, dtype, activation)
    x_scale, y_scale, output_scale = (get_scale(quantization[k]) for k in ("x", "y", "output"))
    steps = np.asarray(FORMULAS[op](x * x_scale, y * y_scale) / output_scale)
    if op == "divide":
        error = FLOAT32_MULTIPLIER_ERROR * abs(steps)
        return accept_quantized(steps, error, output, dtype, activation, free=y == 0)
    larger_scale = np.maximum(x_scale, y_scale)
    is_sum = op != "squared_difference"
    fraction_bits = (
        _ADD_FRACTION_BITS[dtype.itemsize] if is_sum else _SQUARED_DIFFERENCE_FRACTION_BITS
    )
    unit = 2 * larger_scale / 2**fraction_bits
    # The real error of x + y or x - y. The input with the larger scale rescales exactly.
    error = _RESCALE_ERROR * unit * (x_scale != y_scale)
    error = error + FLOAT32_MULTIPLIER_ERROR * (abs(x) * x_scale + abs(y) * y_scale)
    if is_sum:
        error += _ADD_MULTIPLIER_ERROR * larger_scale * (abs(x) + abs(y))
    else:
        error *= 2 * abs(x * x_scale - y * y_scale) + error
        unit *= unit
    error = error / output_scale + bound_double_rounding(unit / output_scale)
    return accept_quantized(steps, error, output, dtype, activation)
