"""Fault models of precision, fused activations and quantization, for any arithmetic op."""

import inspect
from collections.abc import Callable

import ml_dtypes
import numpy as np

from conformance.faults.model import FaultModel, OpCall, fault_model
from reference_ops._arithmetic import (
    ACTIVATION_RANGES,
    QuantizationMap,
    QuantizationParameters,
    apply_activation,
    dequantize_values,
    get_accumulator_scale,
    get_scale,
)


def get_quantization(call: OpCall) -> QuantizationMap:
    """The quantization parameters of `call`; empty if it is not quantized."""
    return call.attrs.get("quantization") or {}


def has_activation(call: OpCall) -> bool:
    """Whether `call` has a fused activation."""
    return bool(call.attrs.get("activation", "none") != "none")


def compute_real_result(call: OpCall, **overrides: QuantizationParameters) -> np.ndarray:
    """The float64 result of the quantized `call`, with `overrides` as some inputs' parameters."""
    quantization = {**get_quantization(call), **overrides}
    reals = [
        dequantize_values(values, quantization[name])
        for name, values in zip(_list_input_names(call), call.inputs, strict=True)
    ]
    return call.run_reference(*reals, quantization=None)


def compute_unclamped_result(call: OpCall) -> np.ndarray:
    """The float64 result of the quantized `call` before its fused activation."""
    return compute_real_result(OpCall(call.op, call.inputs, call.attrs | {"activation": "none"}))


def store_quantized(
    call: OpCall, result: np.ndarray, round_steps: Callable[[np.ndarray], np.ndarray] = np.rint
) -> np.ndarray:
    """Quantize the real `result` of `call`, rounding with `round_steps`."""
    output, limits = get_quantization(call)["output"], np.iinfo(call.x.dtype)
    stored = round_steps(np.nan_to_num(result / get_scale(output))) + output[1]
    return np.asarray(np.clip(stored, limits.min, limits.max)).astype(call.x.dtype)


def _list_input_names(call: OpCall) -> list[str]:
    return list(inspect.signature(call.op.reference).parameters)[: len(call.inputs)]


@fault_model("truncates when it requantizes", get_quantization)
def requantization_truncates(call: OpCall) -> np.ndarray:
    return store_quantized(call, compute_real_result(call), np.trunc)


@fault_model("rounds down when it requantizes", get_quantization)
def requantization_rounds_down(call: OpCall) -> np.ndarray:
    return store_quantized(call, compute_real_result(call), np.floor)


@fault_model("wraps around instead of saturating", get_quantization)
def saturation_wraps(call: OpCall) -> np.ndarray:
    output = get_quantization(call)["output"]
    steps = np.clip(np.nan_to_num(compute_real_result(call) / get_scale(output)), -(2**31), 2**31)
    return np.asarray(np.rint(steps) + output[1]).astype(np.int64).astype(call.x.dtype)


@fault_model("ignores the zero point of x", get_quantization)
def input_zero_point_ignored(call: OpCall) -> np.ndarray:
    return store_quantized(call, compute_real_result(call, x=(get_quantization(call)["x"][0], 0)))


@fault_model("ignores the zero point of the output", get_quantization)
def output_zero_point_ignored(call: OpCall) -> np.ndarray:
    return store_quantized(
        call,
        compute_real_result(call),
        lambda steps: np.rint(steps) - get_quantization(call)["output"][1],
    )


@fault_model("ignores the fused activation", has_activation)
def activation_ignored(call: OpCall) -> np.ndarray:
    return call.run_reference(activation="none")


@fault_model("applies relu for relu6", lambda call: call.attrs["activation"] == "relu6")
def relu6_without_upper_limit(call: OpCall) -> np.ndarray:
    return call.run_reference(activation="relu")


@fault_model(
    "clamps the stored integers at 0 instead of at the zero point",
    lambda call: get_quantization(call) and ACTIVATION_RANGES[call.attrs["activation"]][0] == 0,
)
def activation_ignores_zero_point(call: OpCall) -> np.ndarray:
    return np.asarray(np.maximum(call.run_reference(activation="none"), 0))


@fault_model("does not add the bias")
def bias_ignored(call: OpCall) -> np.ndarray:
    return call.run_reference(*call.inputs[:2], np.zeros_like(call.inputs[2]))


def _get_weight_parameters(call: OpCall) -> QuantizationParameters:
    return get_quantization(call).get(_list_input_names(call)[1], (1, 0))


@fault_model(
    "uses the first channel's scale for all channels",
    lambda call: np.size(_get_weight_parameters(call)[0]) > 1,
)
def per_channel_scale_read_per_tensor(call: OpCall) -> np.ndarray:
    names, quantization = _list_input_names(call)[1:], get_quantization(call)
    first_scales = {name: (float(np.ravel(quantization[name][0])[0]), 0) for name in names}
    return store_quantized(call, compute_real_result(call, **first_scales))


@fault_model(
    "ignores the zero point of the second input",
    lambda call: np.any(_get_weight_parameters(call)[1]),
)
def second_zero_point_ignored(call: OpCall) -> np.ndarray:
    parameters = {_list_input_names(call)[1]: (_get_weight_parameters(call)[0], 0)}
    return store_quantized(call, compute_real_result(call, **parameters))


@fault_model(
    "accumulates the products of int16 values in 32 bits",
    lambda call: get_quantization(call) and call.x.itemsize == 2,
)
def accumulator_has_32_bits(call: OpCall) -> np.ndarray:
    scale = get_accumulator_scale(get_quantization(call), _list_input_names(call)[1])
    total = compute_unclamped_result(call) / scale
    wrapped = ((total + 2**31) % 2**32 - 2**31) * scale
    stored = store_quantized(call, apply_activation(wrapped, call.attrs["activation"]))
    # The scales of the bias are rounded, so `total` is only close to the accumulator.
    may_wrap = abs(total) >= 2**31 - 2**10
    return np.ma.masked_array(np.where(may_wrap, stored, call.run_reference()), may_wrap)


@fault_model("computes float32 in float16", lambda call: call.x.dtype == np.float32)
def float32_computed_in_float16(call: OpCall) -> np.ndarray:
    return call.run_reference(*(values.astype(np.float16) for values in call.inputs)).astype(
        np.float32
    )


@fault_model("rounds float32 inputs to bfloat16", lambda call: call.x.dtype == np.float32)
def inputs_rounded_to_bfloat16(call: OpCall) -> np.ndarray:
    return call.run_reference(
        *(values.astype(ml_dtypes.bfloat16).astype(np.float32) for values in call.inputs)
    )


def clamp_infinities(result: np.ndarray) -> np.ndarray:
    """Replace the infinities of the float `result` with the largest finite values."""
    limit = result.dtype.type(ml_dtypes.finfo(result.dtype).max)
    return np.asarray(np.where(np.isinf(result), np.copysign(limit, result), result), result.dtype)


@fault_model(
    "clamps infinite results to the largest finite float", lambda call: call.x.dtype.kind == "f"
)
def infinity_clamped(call: OpCall) -> np.ndarray:
    return clamp_infinities(call.run_reference())


@fault_model("returns zeros for an empty input", lambda call: not call.x.size)
def empty_input_gives_zeros(call: OpCall) -> np.ndarray:
    return np.zeros(call.shape, call.x.dtype)


REQUANTIZATION_FAULTS: tuple[FaultModel, ...] = (
    requantization_truncates,
    requantization_rounds_down,
    saturation_wraps,
    input_zero_point_ignored,
    output_zero_point_ignored,
)
ACTIVATION_FAULTS = (activation_ignored, relu6_without_upper_limit, activation_ignores_zero_point)
# For ops whose inputs are x, weights and a bias.
WEIGHT_FAULTS = (
    bias_ignored,
    per_channel_scale_read_per_tensor,
    second_zero_point_ignored,
    accumulator_has_32_bits,
)
PRECISION_FAULTS = (float32_computed_in_float16, inputs_rounded_to_bfloat16)
