"""The accepted outputs of `quantize` and `dequantize`."""

import ml_dtypes
import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import DTYPES
from conformance.oracle.accepted import AcceptedValues, Candidates, Interval
from conformance.oracle.blocks import evaluate_elementwise
from conformance.oracle.requantization import (
    FLOAT32_MULTIPLIER_ERROR,
    accept_quantized,
    bound_double_rounding,
)
from conformance.oracle.rounding import ROUNDOFF
from conformance.oracle.summation import accept_sum, compute_finest_grain
from reference_ops._arithmetic import (
    QuantizationParameters,
    dequantize_values,
    get_scale,
    subtract_zero_point,
)


@evaluate_elementwise
def accept_rescaled(
    values: np.ndarray,
    parameters: QuantizationParameters,
    output: QuantizationParameters,
    dtype: np.dtype,
) -> Interval:
    """The accepted integers of `dtype` with the parameters `output`, for quantized `values`."""
    multiplier = get_scale(parameters) / get_scale(output)
    steps = subtract_zero_point(values, parameters) * multiplier
    # A float32 kernel may apply both zero points before it rounds.
    magnitude = abs(steps) + abs(np.asarray(parameters[1])) * multiplier + np.abs(output[1])
    error = FLOAT32_MULTIPLIER_ERROR * magnitude + bound_double_rounding(multiplier)
    return accept_quantized(steps, error, output, dtype)


@np.errstate(all="ignore")
def accept_quantize(case: Case, shape: tuple[int, ...]) -> Interval:
    """The nearest integers, up to rounding in the input's dtype. NaN is free."""
    x, output = case.inputs["x"], case.quantization["output"]
    dtype = DTYPES[case.attrs["output_dtype"]]
    if "x" in case.quantization:
        return accept_rescaled(x, case.quantization["x"], output, dtype)
    return _accept_quantized_floats(x, output, dtype)


@evaluate_elementwise
def _accept_quantized_floats(
    x: np.ndarray, output: QuantizationParameters, dtype: np.dtype
) -> Interval:
    steps = x.astype(np.float64) / get_scale(output)
    # The reciprocal of the scale, the product, and the addition of the zero point.
    roundoff = max(float(ml_dtypes.finfo(x.dtype).eps) / 2, ROUNDOFF)
    error = roundoff * (3 * abs(steps) + np.abs(output[1]))
    return accept_quantized(steps, error, output, dtype)


@np.errstate(invalid="ignore")
def accept_dequantize(case: Case, shape: tuple[int, ...]) -> AcceptedValues:
    """The bound of the sum `scale * x - scale * zero_point`; the exact value for float16."""
    x = case.inputs["x"]
    if not case.quantization:
        return Candidates([x.astype(np.float32)])
    scale, zero_point = parameters = case.quantization["x"]
    magnitude = dequantize_values(abs(x.astype(np.int32)), (scale, -np.abs(zero_point)))
    grain = compute_finest_grain(np.atleast_1d(get_scale(parameters)))
    return accept_sum(dequantize_values(x, parameters), magnitude, 1, grain, DTYPES["float32"])
