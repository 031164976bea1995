"""Fault models of `reshape`, `dynamic_slice`, `space_to_batch` and `batch_to_space`."""

import math

import numpy as np

from conformance.faults import register_fault_models
from conformance.faults.arithmetic import get_quantization
from conformance.faults.model import OpCall, fault_model, make_unchecked_fault
from conformance.faults.shared import make_vector_tail_fault
from conformance.faults.slicing import START_FAULTS
from conformance.ops.space_batch import MARGIN_ATTRIBUTES


@fault_model("reads and writes in column-major order")
def column_major(call: OpCall) -> np.ndarray:
    return call.x.reshape(call.shape, order="F").copy()


@fault_model("drops the axes of size 1")
def unit_axes_dropped(call: OpCall) -> np.ndarray:
    return call.run_reference().squeeze()


@fault_model("shortens a slice that reaches past the end, instead of moving it")
def slice_shortened(call: OpCall) -> np.ndarray:
    axes = zip(call.inputs[1].tolist(), call.shape, strict=True)
    return np.array(call.x[tuple(slice(max(start, 0), max(start, 0) + n) for start, n in axes)])


@fault_model("swaps the low and the high padding or crop")
def margins_swapped(call: OpCall) -> np.ndarray:
    name = MARGIN_ATTRIBUTES[call.op.name]
    return call.run_reference(**{name: [pair[::-1] for pair in call.attrs[name]]})


def _reorder_batches(call: OpCall, axes: list[int]) -> np.ndarray:
    """Run with the batch index composed from (*block offsets, image) in the order `axes`."""
    to_batch, block_shape = call.op.name == "space_to_batch", call.attrs["block_shape"]
    batch_size = call.shape[0] if to_batch else len(call.x)
    indices = np.arange(batch_size).reshape(*block_shape, batch_size // math.prod(block_shape))
    order = indices.transpose(axes).ravel()
    return call.run_reference()[order] if to_batch else call.run_reference(call.x[order.argsort()])


@fault_model("keeps the blocks of one image next to each other in the batch")
def image_major_batches(call: OpCall) -> np.ndarray:
    count = len(call.attrs["block_shape"])
    return _reorder_batches(call, [count, *range(count)])


@fault_model("orders the offsets in a block by the last spatial axis first")
def block_offsets_transposed(call: OpCall) -> np.ndarray:
    count = len(call.attrs["block_shape"])
    return _reorder_batches(call, [*reversed(range(count)), count])


@fault_model("pads a quantized tensor with 0 instead of its zero point", get_quantization)
def pads_with_zero(call: OpCall) -> np.ndarray:
    return call.run_reference(quantization=None)


register_fault_models(
    "reshape",
    column_major,
    unit_axes_dropped,
    make_vector_tail_fault(8),
    make_unchecked_fault("element_count", "accepts a shape with another element count"),
)
register_fault_models("dynamic_slice", *START_FAULTS, slice_shortened, make_vector_tail_fault(8))
for _op in MARGIN_ATTRIBUTES:
    register_fault_models(
        _op,
        margins_swapped,
        image_major_batches,
        block_offsets_transposed,
        make_vector_tail_fault(8),
    )
register_fault_models("space_to_batch", pads_with_zero)
