"""Gather, scatter and slicing ops."""

from collections.abc import Sequence
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from conformance.backends.stablehlo.lowerings import (
    STABLEHLO,
    Value,
    emit_reshape,
    emit_scalars,
    emit_slice,
    emit_zero,
    get_shape,
    make_int_array,
    make_type_like,
    normalize_axis,
)
from conformance.backends.subscripts import build_subscript
from conformance.worker.lowering import Context

_INDEX_OUT_OF_RANGE = {
    "by design, StableHLO takes an index out of range": {"invalid": "index_out_of_range"}
}


@STABLEHLO.add(
    "gather",
    validates=["index_dtype", "batch_mismatch", "index_out_of_range"],
    unsupported=_INDEX_OUT_OF_RANGE,
)
def gather(context: Context, x: Value, indices: Value, *, axis: int, batch_dims: int) -> Value:
    shape, index_rank, axis = get_shape(x), len(get_shape(indices)), normalize_axis(x, axis)
    batch = list(range(normalize_axis(indices, batch_dims)))
    trailing_start = axis + index_rank - len(batch)
    numbers = stablehlo.GatherDimensionNumbers.get(
        offset_dims=[
            *range(len(batch), axis),
            *range(trailing_start, trailing_start + len(shape) - axis - 1),
        ],
        collapsed_slice_dims=[axis],
        operand_batching_dims=batch,
        start_indices_batching_dims=batch,
        start_index_map=[axis],
        index_vector_dim=index_rank,
    )
    sizes = [min(n, 1) if i == axis or i in batch else n for i, n in enumerate(shape)]
    return stablehlo.gather(x, indices, numbers, make_int_array(sizes))


_INDEX_VECTOR_CONSTRAINTS = ["index_dtype", "index_depth", "index_out_of_range"]


@STABLEHLO.add("gather_nd", validates=_INDEX_VECTOR_CONSTRAINTS, unsupported=_INDEX_OUT_OF_RANGE)
def gather_nd(context: Context, x: Value, indices: Value) -> Value:
    *batch_shape, depth = get_shape(indices)
    shape = get_shape(x)
    numbers = stablehlo.GatherDimensionNumbers.get(
        offset_dims=list(range(len(batch_shape), len(batch_shape) + len(shape) - depth)),
        collapsed_slice_dims=list(range(depth)),
        operand_batching_dims=[],
        start_indices_batching_dims=[],
        start_index_map=list(range(depth)),
        index_vector_dim=len(batch_shape),
    )
    sizes = [min(n, 1) for n in shape[:depth]] + shape[depth:]
    return stablehlo.gather(x, indices, numbers, make_int_array(sizes))


@STABLEHLO.add("scatter_nd", validates=_INDEX_VECTOR_CONSTRAINTS, unsupported=_INDEX_OUT_OF_RANGE)
def scatter_nd(context: Context, indices: Value, updates: Value, *, shape: Sequence[int]) -> Value:
    *batch_shape, depth = get_shape(indices)
    numbers = stablehlo.ScatterDimensionNumbers.get(
        update_window_dims=list(range(len(batch_shape), len(get_shape(updates)))),
        inserted_window_dims=list(range(depth)),
        input_batching_dims=[],
        scatter_indices_batching_dims=[],
        scattered_dims_to_operand_dims=list(range(depth)),
        index_vector_dim=len(batch_shape),
    )
    scalar, result = make_type_like(updates, []), make_type_like(updates, shape)
    zeros = stablehlo.broadcast_in_dim(result, emit_zero(updates), make_int_array([]))
    scatter = stablehlo.ScatterOp([result], [zeros], indices, [updates], numbers)
    body = scatter.update_computation.blocks.append(scalar, scalar)
    with ir.InsertionPoint(body):
        stablehlo.return_([stablehlo.add(*body.arguments)])
    return scatter.result


@STABLEHLO.add(
    "dynamic_update_slice",
    validates=["update_dtype", "update_rank", "update_too_large", "index_dtype", "entry_count"],
)
def dynamic_update_slice(context: Context, x: Value, update: Value, start_indices: Value) -> Value:
    return stablehlo.dynamic_update_slice(x, update, emit_scalars(start_indices))


@STABLEHLO.add("strided_slice", native=False, composed="slice, reverse and reshape")
def strided_slice(context: Context, x: Value, **attrs: Any) -> Value:
    entries, shape = list(build_subscript(**attrs)), get_shape(x)
    if ... not in entries:
        entries.append(...)
    position = entries.index(...)
    implicit_count = len(shape) + 1 + entries.count(None) - len(entries)
    entries[position : position + 1] = [slice(None)] * implicit_count
    ranges: list[range] = []
    result_shape = []
    for entry in entries:
        if entry is None:
            result_shape.append(1)
        elif isinstance(entry, slice):
            ranges.append(range(shape[len(ranges)])[entry])
            result_shape.append(len(ranges[-1]))
        else:
            ranges.append(range(shape[len(ranges)])[entry:][:1])
    increasing = [range(min(r), max(r) + 1, abs(r.step)) if r else range(0) for r in ranges]
    x = emit_slice(x, dict(enumerate(increasing)))
    if reversed_axes := [axis for axis, r in enumerate(ranges) if r.step < 0]:
        x = stablehlo.reverse(x, make_int_array(reversed_axes))
    return x if get_shape(x) == result_shape else emit_reshape(x, result_shape)
