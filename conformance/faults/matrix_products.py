"""Fault models of `matmul` and `fully_connected`."""

import math
from collections.abc import Iterable
from itertools import zip_longest

import numpy as np

from conformance.core.case import Case
from conformance.core.tensor import Shape
from conformance.faults import register_fault_models
from conformance.faults.arithmetic import (
    ACTIVATION_FAULTS,
    PRECISION_FAULTS,
    REQUANTIZATION_FAULTS,
    WEIGHT_FAULTS,
    empty_input_gives_zeros,
    get_quantization,
    second_zero_point_ignored,
)
from conformance.faults.model import OpCall, fault_model, make_unchecked_fault
from conformance.faults.shared import (
    float64_through_float32,
    integers_through_float32,
    make_vector_tail_fault,
)
from conformance.oracle.accepted import AcceptedValues
from conformance.oracle.matrix_products import accept_matmul
from reference_ops._arithmetic import convert_accumulator, widen_operand

_DEPTH_BLOCK = 8


def _get_depth(call: OpCall) -> int:
    return call.x.shape[-2 if call.attrs.get("transpose_x") else -1]


def _run_with_depth(call: OpCall, indices: np.ndarray) -> np.ndarray:
    """Run the reference on the given `indices` of the contracted axis only."""
    x = call.x.take(indices, -2 if call.attrs.get("transpose_x") else -1)
    return call.run_reference(
        x, call.inputs[1].take(indices, -1 if call.attrs.get("transpose_y", True) else -2)
    )


@fault_model(
    f"drops the terms after the last whole block of {_DEPTH_BLOCK} on the contracted axis",
    lambda call: _get_depth(call) > _DEPTH_BLOCK,
)
def depth_tail_dropped(call: OpCall) -> np.ndarray:
    return _run_with_depth(call, np.arange(_get_depth(call) // _DEPTH_BLOCK * _DEPTH_BLOCK))


@fault_model(
    "overwrites the accumulator for each block of 256 terms", lambda call: _get_depth(call) > 256
)
def last_depth_block_only(call: OpCall) -> np.ndarray:
    depth = _get_depth(call)
    return _run_with_depth(call, np.arange((depth - 1) // 256 * 256, depth))


@fault_model(
    "accumulates 8-bit products in 16 bits",
    lambda call: get_quantization(call) and call.x.itemsize == 1,
)
def accumulator_16_bits(call: OpCall) -> np.ndarray:
    quantization, name = get_quantization(call), "y" if len(call.inputs) == 2 else "weights"
    x, weights = (
        widen_operand(call.x, "x", quantization),
        widen_operand(call.inputs[1], name, quantization),
    )
    x = x.mT if call.attrs.get("transpose_x") else x
    total = x @ (weights.mT if call.attrs.get("transpose_y", True) else weights)
    total = total.astype(np.int64).astype(np.int16) + sum(call.inputs[2:], np.int64(0))
    return convert_accumulator(
        total, call.x.dtype, call.attrs.get("activation", "none"), quantization, name
    )


@fault_model(
    "swaps the shape of a transposed y but not its strides", lambda call: call.attrs["transpose_y"]
)
def transpose_only_reshapes(call: OpCall) -> np.ndarray:
    y = call.inputs[1]
    return call.run_reference(call.x, y.reshape(y.mT.shape), transpose_y=False)


@fault_model(
    "uses the first matrix of y for the whole batch",
    lambda call: math.prod(call.inputs[1].shape[:-2]) > 1,
)
def first_matrix_for_all(call: OpCall) -> np.ndarray:
    y = call.inputs[1]
    return call.run_reference(call.x, np.broadcast_to(y[(0,) * (y.ndim - 2)], y.shape))


def _repeat_matrices(inputs: Iterable[np.ndarray], shape: Shape) -> list[np.ndarray]:
    return [np.resize(values, shape[:-2] + values.shape[-2:]) for values in inputs]


def _accept_merged_batch(case: Case, shape: Shape) -> AcceptedValues:
    x, y = _repeat_matrices(case.inputs.values(), shape)
    return accept_matmul(case.with_inputs(x=x, y=y), shape)


@fault_model(
    "merges the batch axes before it broadcasts them",
    lambda call: math.prod(call.shape),
    oracle=_accept_merged_batch,
)
def batch_axes_merged(call: OpCall) -> np.ndarray:
    return call.run_reference(*_repeat_matrices(call.inputs, call.shape))


def _list_largest_batch_sizes(call: OpCall) -> list[int]:
    batches = (reversed(values.shape[:-2]) for values in call.inputs)
    return [max(sizes) for sizes in zip_longest(*batches, fillvalue=1)][::-1]


@fault_model(
    "broadcasts batch sizes to their maximum, so that 0 and 1 give 1",
    lambda call: _list_largest_batch_sizes(call) != list(call.shape[:-2]),
)
def empty_batch_broadcast_to_one(call: OpCall) -> np.ndarray:
    return np.zeros([*_list_largest_batch_sizes(call), *call.shape[-2:]], call.x.dtype)


@fault_model("reads the weights as [in, out]")
def weights_layout_swapped(call: OpCall) -> np.ndarray:
    weights = call.inputs[1]
    return call.run_reference(call.x, weights.reshape(weights.shape[::-1]).T)


register_fault_models(
    "matrix",
    last_depth_block_only,
    depth_tail_dropped,
    accumulator_16_bits,
    make_vector_tail_fault(8),
    *REQUANTIZATION_FAULTS,
    *PRECISION_FAULTS,
    float64_through_float32,
    make_unchecked_fault("depth_mismatch", "does not compare the contracted sizes"),
)
register_fault_models(
    "matmul",
    transpose_only_reshapes,
    first_matrix_for_all,
    batch_axes_merged,
    empty_batch_broadcast_to_one,
    second_zero_point_ignored,
    integers_through_float32,
)
register_fault_models(
    "fully_connected",
    empty_input_gives_zeros,
    weights_layout_swapped,
    *WEIGHT_FAULTS,
    *ACTIVATION_FAULTS,
)
