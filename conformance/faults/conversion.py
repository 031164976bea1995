"""Fault models of `quantize` and `dequantize`."""

from collections.abc import Callable

import numpy as np

from conformance.core.dtypes import is_integer
from conformance.faults import register_fault_models
from conformance.faults.arithmetic import get_quantization
from conformance.faults.model import FaultModel, OpCall, fault_model
from conformance.faults.shared import make_vector_tail_fault
from conformance.ops.conversion import INT32_STEP_LIMIT
from reference_ops._arithmetic import dequantize_values, get_scale, subtract_zero_point


def _compute_steps(call: OpCall) -> np.ndarray:
    """The real input of `quantize` in units of the output's scale."""
    quantization = get_quantization(call)
    real = dequantize_values(call.x, quantization["x"]) if "x" in quantization else call.x
    return np.asarray(real.astype(np.float64) / get_scale(quantization["output"]))


def _make_rounding_fault(
    name: str, description: str, convert: Callable[[np.ndarray, int, np.iinfo], np.ndarray]
) -> FaultModel:
    """Model a `quantize` that stores `convert(steps, zero_point, limits)`."""

    def predict_output(call: OpCall) -> np.ndarray:
        dtype, zero_point = call.attrs["output_dtype"], get_quantization(call)["output"][1]
        assert isinstance(zero_point, int)
        steps = np.clip(np.nan_to_num(_compute_steps(call)), -(2**31), 2**31)
        stored = convert(steps, zero_point, np.iinfo(dtype))
        return np.asarray(stored).astype(np.int64).astype(dtype)

    return FaultModel(name, description, predict_output)


@fault_model("converts to int32 before it saturates", lambda call: not is_integer(call.x.dtype))
def saturates_after_int32_conversion(call: OpCall) -> np.ndarray:
    result, overflows = call.run_reference(), abs(_compute_steps(call)) >= INT32_STEP_LIMIT
    return np.ma.masked_array(np.where(overflows, ~result, result), overflows)


@fault_model(
    "rounds the ratio of the scales to a 15-bit multiplier",
    lambda call: "x" in get_quantization(call),
)
def ratio_rounded_to_15_bits(call: OpCall) -> np.ndarray:
    quantization, dtype = get_quantization(call), call.attrs["output_dtype"]
    ratio = np.float32(get_scale(quantization["x"]) / get_scale(quantization["output"]))
    denominator = 2.0 ** (15 - np.maximum(np.frexp(ratio)[1], 0))
    multiplier = np.rint(np.float64(ratio) * denominator) / denominator
    steps = subtract_zero_point(call.x, quantization["x"]) * multiplier
    limits = np.iinfo(dtype)
    stored = np.clip(np.floor(steps + 0.5) + quantization["output"][1], limits.min, limits.max)
    # A tie may round either way.
    return np.ma.masked_array(stored.astype(dtype), steps % 1 == 0.5)


@fault_model("ignores the zero point of x", lambda call: "x" in get_quantization(call))
def input_zero_point_ignored(call: OpCall) -> np.ndarray:
    quantization = get_quantization(call)
    return call.run_reference(quantization={**quantization, "x": (quantization["x"][0], 0)})


@fault_model(
    "subtracts the zero point in the input's dtype", lambda call: "x" in get_quantization(call)
)
def zero_point_subtraction_wraps(call: OpCall) -> np.ndarray:
    quantization = get_quantization(call)
    scale, zero_point = quantization["x"]
    differences = dequantize_values(call.x, (1, zero_point)).astype(np.int64).astype(call.x.dtype)
    return call.run_reference(differences, quantization={**quantization, "x": (scale, 0)})


@fault_model("rounds the input's scale to float16", lambda call: "x" in get_quantization(call))
def scale_rounded_to_float16(call: OpCall) -> np.ndarray:
    quantization = get_quantization(call)
    fraction, exponent = np.frexp(get_scale(quantization["x"]))
    scale = np.ldexp(fraction.astype(np.float16).astype(np.float64), exponent)
    return call.run_reference(quantization={**quantization, "x": (scale, quantization["x"][1])})


@fault_model(
    "uses the first channel's scale for all channels",
    lambda call: get_quantization(call) and np.size(get_quantization(call)["x"][0]) > 1,
)
def per_channel_scale_read_per_tensor(call: OpCall) -> np.ndarray:
    scales, zero_points = get_quantization(call)["x"]
    return call.run_reference(quantization={"x": (np.ravel(scales)[0], zero_points)})


@fault_model("flushes float16 subnormals to zero", lambda call: call.x.dtype == np.float16)
def float16_subnormals_flushed(call: OpCall) -> np.ndarray:
    return call.run_reference(np.where(abs(call.x) < 2.0**-14, call.x * 0, call.x))


register_fault_models(
    "conversion",
    input_zero_point_ignored,
    zero_point_subtraction_wraps,
    scale_rounded_to_float16,
    make_vector_tail_fault(8),
)
register_fault_models(
    "quantize",
    ratio_rounded_to_15_bits,
    saturates_after_int32_conversion,
    _make_rounding_fault(
        "truncates",
        "truncates instead of rounding",
        lambda steps, zero, limits: np.clip(np.trunc(steps) + zero, limits.min, limits.max),
    ),
    _make_rounding_fault(
        "adds_half_and_truncates",
        "adds 0.5 and truncates, which rounds negative values up",
        lambda steps, zero, limits: np.clip(np.trunc(steps + 0.5) + zero, limits.min, limits.max),
    ),
    _make_rounding_fault(
        "saturation_wraps",
        "wraps around instead of saturating",
        lambda steps, zero, limits: np.rint(steps) + zero,
    ),
    _make_rounding_fault(
        "narrow_range",
        "never returns the dtype's minimum",
        lambda steps, zero, limits: np.clip(np.rint(steps) + zero, limits.min + 1, limits.max),
    ),
    _make_rounding_fault(
        "output_zero_point_ignored",
        "ignores the zero point of the output",
        lambda steps, zero, limits: np.clip(np.rint(steps), limits.min, limits.max),
    ),
)
register_fault_models("dequantize", per_channel_scale_read_per_tensor, float16_subnormals_flushed)
