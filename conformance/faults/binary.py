"""Fault models of the elementwise ops that broadcast their inputs."""

import math
from collections.abc import Callable

import ml_dtypes
import numpy as np

from conformance.faults import register_fault_models
from conformance.faults.arithmetic import (
    ACTIVATION_FAULTS,
    PRECISION_FAULTS,
    REQUANTIZATION_FAULTS,
    clamp_infinities,
    compute_real_result,
    compute_unclamped_result,
    get_quantization,
    has_activation,
    infinity_clamped,
    second_zero_point_ignored,
    store_quantized,
)
from conformance.faults.model import OpCall, fault_model, make_unchecked_fault
from conformance.faults.shared import (
    float64_through_float32,
    integers_through_float32,
    make_vector_tail_fault,
    output_offset_16_bits,
)
from conformance.generation.broadcasting import count_axis_runs
from reference_ops.broadcasting import multiply

# Below this, a correction of one unit roundoff to a float32 reciprocal is subnormal.
_MIN_CORRECTED_RECIPROCAL = 2.0**-102


def _has_broadcast(call: OpCall) -> bool:
    return math.prod(call.shape) > 0 and any(values.shape != call.shape for values in call.inputs)


def _run_expanded(call: OpCall, expand_input: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Run the reference on inputs that `expand_input` maps from the output's rank to its shape."""
    rank = len(call.shape)
    aligned = (values.reshape((1,) * (rank - values.ndim) + values.shape) for values in call.inputs)
    return call.run_reference(
        *(np.broadcast_to(expand_input(values), call.shape) for values in aligned)
    )


@fault_model("broadcasts an input by repeating its whole buffer", _has_broadcast)
def broadcast_repeats_buffer(call: OpCall) -> np.ndarray:
    return _run_expanded(call, lambda values: np.resize(values, call.shape))


@fault_model("broadcasts an input by repeating each element", _has_broadcast)
def broadcast_repeats_elements(call: OpCall) -> np.ndarray:
    count = math.prod(call.shape)
    return _run_expanded(
        call, lambda values: values.repeat(count // values.size).reshape(call.shape)
    )


@fault_model(
    "merges the last two axes although only one of them broadcasts",
    lambda call: _has_broadcast(call) and len(call.shape) > 1,
)
def broadcast_axes_merged(call: OpCall) -> np.ndarray:
    def expand_input(values: np.ndarray) -> np.ndarray:
        merged = values.reshape(*values.shape[:-2], -1)
        indices = np.arange(math.prod(call.shape[-2:])).reshape(call.shape[-2:])
        return merged.take(indices, -1, mode="wrap")

    return _run_expanded(call, expand_input)


@fault_model(
    "has five nested loops, and reads index 0 on the axes before those",
    lambda call: _has_broadcast(call) and count_axis_runs([each.shape for each in call.inputs]) > 5,
)
def five_broadcast_loops(call: OpCall) -> np.ndarray:
    return _run_expanded(call, lambda values: values[(slice(1),) * (values.ndim - 5)])


@fault_model(
    "swaps x and y when x has one element", lambda call: _has_broadcast(call) and call.x.size == 1
)
def scalar_operands_swapped(call: OpCall) -> np.ndarray:
    if quantization := get_quantization(call):
        swapped = {**quantization, "x": quantization["y"], "y": quantization["x"]}
        return call.run_reference(*call.inputs[::-1], quantization=swapped)
    return call.run_reference(*call.inputs[::-1])


@fault_model(
    "ignores the fused activation when it broadcasts",
    lambda call: has_activation(call) and _has_broadcast(call),
)
def activation_ignored_in_broadcast(call: OpCall) -> np.ndarray:
    return call.run_reference(activation="none")


@fault_model("uses the scale of x for y", get_quantization)
def input_scales_assumed_equal(call: OpCall) -> np.ndarray:
    quantization = get_quantization(call)
    return store_quantized(
        call, compute_real_result(call, y=(quantization["x"][0], quantization["y"][1]))
    )


@fault_model("compares signed integers as unsigned", lambda call: call.x.dtype.kind == "i")
def compares_as_unsigned(call: OpCall) -> np.ndarray:
    unsigned = (values.view(f"u{values.itemsize}") for values in call.inputs)
    return call.run_reference(*unsigned).view(call.x.dtype)


@fault_model(
    "blends x and y arithmetically, which spreads NaN",
    lambda call: call.inputs[1].dtype.kind == "f",
)
def selects_by_multiplying(call: OpCall) -> np.ndarray:
    condition, x, y = call.inputs
    return np.asarray(condition * x + ~condition * y)


def _is_float(call: OpCall) -> bool:
    return call.x.dtype.kind not in "iu"


def _multiply_by_reciprocal(call: OpCall, min_reciprocal: float) -> np.ndarray:
    """The quotient, masked where y is zero or subnormal, or 1 / y is below `min_reciprocal`."""
    x, y = call.inputs
    reciprocal = np.asarray(y.dtype.type(1) / y)
    is_small = abs(reciprocal) < min_reciprocal
    is_out_of_range = np.broadcast_to(
        is_small | (abs(y) < ml_dtypes.finfo(y.dtype).smallest_normal), call.shape
    )
    product = multiply(x, np.where(is_small, np.zeros_like(y), reciprocal), **call.attrs)
    # Whether such a reciprocal is flushed, and the sign of a constant zero, vary by compiler.
    return np.ma.masked_array(
        np.where(is_out_of_range, product, call.run_reference()), is_out_of_range
    )


@fault_model("multiplies by the reciprocal of y even where that is not a normal float", _is_float)
def reciprocal_out_of_range(call: OpCall) -> np.ndarray:
    return _multiply_by_reciprocal(call, float(ml_dtypes.finfo(call.x.dtype).smallest_normal))


@fault_model(
    "multiplies by an estimated reciprocal of y whose correction term underflows",
    lambda call: call.x.dtype == np.float32,
)
def reciprocal_correction_underflows(call: OpCall) -> np.ndarray:
    return _multiply_by_reciprocal(call, _MIN_CORRECTED_RECIPROCAL)


@fault_model(
    "multiplies by an estimated reciprocal of y, and clamps infinite results",
    reciprocal_correction_underflows.when,
)
def reciprocal_product_clamped(call: OpCall) -> np.ndarray:
    result = reciprocal_correction_underflows.predict(call)
    return np.ma.masked_array(clamp_infinities(np.ma.getdata(result)), np.ma.getmaskarray(result))


@fault_model(
    "returns zeros if y is all zeros, even where x is not finite",
    lambda call: _is_float(call) and not call.inputs[1].any(),
)
def zero_factor_folded(call: OpCall) -> np.ndarray:
    return np.zeros(call.shape, call.x.dtype)


@fault_model(
    "folds a product with zeros into a constant whose dynamic axes are empty",
    lambda call: not call.inputs[1].any(),
)
def zero_factor_loses_shape(call: OpCall) -> np.ndarray:
    sizes = (1,) * (len(call.shape) - call.inputs[1].ndim) + call.inputs[1].shape
    return np.zeros(
        [
            0 if size == 1 and axis >= len(sizes) - call.x.ndim else size
            for axis, size in enumerate(sizes)
        ],
        call.x.dtype,
    )


def _wrap_requantized(call: OpCall, bits: int, threshold: int) -> np.ndarray:
    """Wrap results to `bits`, and mask those of at least `threshold` output steps."""
    unclamped = compute_unclamped_result(call)
    half_range = 2 ** (bits - 1)
    stored = store_quantized(
        call, unclamped, lambda steps: (np.rint(steps) + half_range) % (2 * half_range) - half_range
    )
    may_wrap = abs(unclamped / get_quantization(call)["output"][0]) >= threshold
    return np.ma.masked_array(np.where(may_wrap, stored, call.run_reference()), may_wrap)


@fault_model(
    "narrows the requantized product to 16 bits before it saturates",
    lambda call: get_quantization(call) and call.x.itemsize == 1,
)
def requantized_wraps_at_16_bits(call: OpCall) -> np.ndarray:
    # The zero point is added in 16 bits too. A scalar loop for the remainder may not wrap.
    return _wrap_requantized(call, 16, 2**15 - 2**8)


@fault_model(
    "overflows 32 bits when it shifts the product for a multiplier above 1",
    lambda call: get_quantization(call) and call.x.itemsize == 2,
)
def requantization_shift_overflows(call: OpCall) -> np.ndarray:
    # The shifted product is then multiplied by a fraction of at least 1/2.
    return _wrap_requantized(call, 31, 2**30)


@fault_model(
    "converts the lower limit of relu_n1_to_1 to an unsigned integer",
    lambda call: (
        call.x.dtype.kind == "u"
        and call.attrs["activation"] == "relu_n1_to_1"
        and not get_quantization(call)
    ),
)
def unsigned_limit_wraps(call: OpCall) -> np.ndarray:
    return np.ones(call.shape, call.x.dtype)


register_fault_models(
    "broadcasting",
    five_broadcast_loops,
    broadcast_axes_merged,
    broadcast_repeats_buffer,
    broadcast_repeats_elements,
    make_vector_tail_fault(8),
    output_offset_16_bits,
    make_unchecked_fault("axis_mismatch", "does not check that the shapes broadcast"),
)
for _op_name in ("subtract", "divide"):
    register_fault_models(_op_name, scalar_operands_swapped)
for _op_name in ("add", "subtract", "multiply", "divide"):
    register_fault_models(
        _op_name, infinity_clamped, activation_ignored_in_broadcast, *ACTIVATION_FAULTS
    )
for _op_name in ("add", "subtract", "multiply", "divide", "squared_difference"):
    register_fault_models(
        _op_name,
        input_scales_assumed_equal,
        second_zero_point_ignored,
        *REQUANTIZATION_FAULTS,
        *PRECISION_FAULTS,
        float64_through_float32,
    )
for _op_name in ("maximum", "minimum"):
    register_fault_models(_op_name, compares_as_unsigned, *PRECISION_FAULTS)
for _op_name in (
    "add",
    "subtract",
    "multiply",
    "squared_difference",
    "maximum",
    "minimum",
    "select",
):
    register_fault_models(_op_name, integers_through_float32)
register_fault_models(
    "divide", reciprocal_out_of_range, reciprocal_correction_underflows, reciprocal_product_clamped
)
register_fault_models(
    "multiply",
    zero_factor_folded,
    zero_factor_loses_shape,
    requantized_wraps_at_16_bits,
    requantization_shift_overflows,
    unsigned_limit_wraps,
)
register_fault_models("select", selects_by_multiplying)
