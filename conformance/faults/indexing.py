"""Fault models of `gather`, `gather_nd` and `scatter_nd`."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from conformance.faults import register_fault_models
from conformance.faults.model import FaultModel, OpCall, fault_model
from conformance.faults.shared import gather_flat, integers_through_float32
from conformance.oracle.scatter import compute_target_rows
from reference_ops.gather import gather, resolve_axes


@fault_model("steps from one batch's indices to the next by the number of batches")
def index_rows_by_batch_count(call: OpCall) -> np.ndarray:
    x, indices = call.inputs
    result = call.run_reference()
    if not result.size:
        return result
    axis, batch_dims = resolve_axes(x, indices, **call.attrs)
    batch = prod(indices.shape[:batch_dims])
    offsets = batch * np.arange(batch)[:, None] + np.arange(indices.size // batch)
    misread = gather_flat(indices, offsets.reshape(indices.shape))
    out_of_range = np.ma.getmaskarray(misread).reshape(batch, 1, -1, 1)
    flat = (batch, prod(x.shape[batch_dims:axis]), -1, prod(x.shape[axis + 1 :]))
    values = call.run_reference(x, np.ma.getdata(misread)).reshape(flat)
    return np.ma.masked_array(values, np.broadcast_to(out_of_range, values.shape)).reshape(
        result.shape
    )


@fault_model("returns its four working axes for an empty input")
def empty_input_stays_flat(call: OpCall) -> np.ndarray:
    x, indices = call.inputs
    result = call.run_reference()
    if x.size:
        return result
    axis, batch_dims = resolve_axes(x, indices, **call.attrs)
    groups = x.shape[:batch_dims], x.shape[batch_dims:axis], indices.shape[batch_dims:]
    return result.reshape([prod(group) for group in (*groups, x.shape[axis + 1 :])])


@fault_model("drops every update if the index vectors have no coordinates")
def no_coordinates_no_updates(call: OpCall) -> np.ndarray:
    result = call.run_reference()
    return result if call.inputs[0].shape[-1] else np.zeros_like(result)


@fault_model("sums bools as bytes")
def bools_summed_as_bytes(call: OpCall) -> np.ndarray:
    indices, updates = call.inputs
    stored = updates.view(np.uint8) if updates.dtype == bool else updates
    return call.run_reference(indices, stored).view(updates.dtype)


def reinterpret_as_int32(indices: np.ndarray) -> np.ndarray:
    """Return the buffer of int64 `indices` read as int32."""
    if indices.dtype != np.int64:
        return indices
    return indices.ravel().view(np.int32)[: indices.size].reshape(indices.shape)


def _wrap_into_shape(vectors: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return vectors % np.maximum(shape[: vectors.shape[-1]], 1).astype(np.int64)


# Fault name -> (description, function from the given index vectors to those that are read).
_INDEX_MISREADS: dict[str, tuple[str, Callable[[np.ndarray, Sequence[int]], np.ndarray]]] = {
    "coordinates_reversed": (
        "reads each index vector backwards",
        lambda vectors, shape: _wrap_into_shape(vectors[..., ::-1], shape),
    ),
    "vectors_along_first_axis": (
        "takes the index vectors from the first axis of the indices",
        lambda vectors, shape: _wrap_into_shape(
            np.moveaxis(vectors.reshape(vectors.shape[-1], *vectors.shape[:-1]), 0, -1), shape
        ),
    ),
    "two_coordinates_only": (
        "ignores the coordinates after the second",
        lambda vectors, shape: vectors * (np.arange(vectors.shape[-1]) < 2),
    ),
    "indices_in_8_bits": (
        "keeps only the low 8 bits of an index",
        lambda vectors, shape: vectors.astype(np.uint8),
    ),
    "indices_in_16_bits": (
        "keeps only the low 16 bits of an index",
        lambda vectors, shape: vectors.astype(np.uint16),
    ),
    "int64_read_as_int32": (
        "reads int64 indices as if they were int32",
        lambda vectors, shape: _wrap_into_shape(reinterpret_as_int32(vectors), shape),
    ),
}


def _broadcast_first_batch(array: np.ndarray, batch_dims: int) -> np.ndarray:
    return np.broadcast_to(array[(slice(1),) * batch_dims], array.shape)


@fault_model("uses the first batch's indices for every batch")
def first_batch_indices(call: OpCall) -> np.ndarray:
    x, indices = call.inputs
    return call.run_reference(
        x, _broadcast_first_batch(indices, resolve_axes(x, indices, **call.attrs)[1])
    )


@fault_model("reads every batch from the first batch of the data")
def first_batch_data(call: OpCall) -> np.ndarray:
    x, indices = call.inputs
    return call.run_reference(_broadcast_first_batch(x, resolve_axes(x, indices, **call.attrs)[1]))


@fault_model("keeps an axis of size 1 for a scalar index")
def scalar_index_keeps_axis(call: OpCall) -> np.ndarray:
    x, indices = call.inputs
    return call.run_reference(x, np.atleast_1d(indices))


@fault_model("returns its input when the axis is empty")
def empty_axis_returns_input(call: OpCall) -> np.ndarray:
    x, indices = call.inputs
    axis, _ = resolve_axes(x, indices, **call.attrs)
    return call.run_reference() if x.shape[axis] else x


@fault_model("keeps only the low 8 bits of an index")
def indices_in_8_bits(call: OpCall) -> np.ndarray:
    x, indices = call.inputs
    return call.run_reference(x, indices.astype(np.uint8))


@fault_model("keeps only the low 16 bits of an index")
def indices_in_16_bits(call: OpCall) -> np.ndarray:
    x, indices = call.inputs
    return call.run_reference(x, indices.astype(np.uint16))


@fault_model("reads int64 indices as if they were int32")
def int64_read_as_int32(call: OpCall) -> np.ndarray:
    x, indices = call.inputs
    return call.run_reference(x, reinterpret_as_int32(indices))


@fault_model("writes the slices index by index, ahead of the axes before `axis`")
def index_axes_first(call: OpCall) -> np.ndarray:
    x, indices = call.inputs
    axis, batch_dims = resolve_axes(x, indices, **call.attrs)
    moved = gather(
        np.moveaxis(x, axis, batch_dims), indices, axis=batch_dims, batch_dims=batch_dims
    )
    return moved.reshape(call.run_reference().shape)


def _make_gather_index_fault(name: str) -> FaultModel:
    description, misread = _INDEX_MISREADS[name]
    return FaultModel(
        name,
        description,
        lambda call: call.run_reference(call.x, misread(call.inputs[1], call.x.shape)),
    )


@fault_model("copies only the first element of each slice")
def first_element_only(call: OpCall) -> np.ndarray:
    _, indices = call.inputs
    result = call.run_reference()
    if result.size:
        result.reshape(*indices.shape[:-1], -1)[..., 1:] = 0
    return result


def _make_scatter_index_fault(name: str) -> FaultModel:
    description, misread = _INDEX_MISREADS[name]

    def predict_output(call: OpCall) -> np.ndarray:
        return call.run_reference(misread(call.inputs[0], call.attrs["shape"]))

    return FaultModel(name, description, predict_output)


def _make_overwrite_fault(name: str, description: str, step: int) -> FaultModel:
    def predict_output(call: OpCall) -> np.ndarray:
        (indices, updates), shape = call.inputs, call.attrs["shape"]
        rows = compute_target_rows(indices, shape)
        kept = np.arange(len(rows))[::step][np.unique(rows[::step], return_index=True)[1]]
        depth = indices.shape[-1]
        vectors = indices.reshape(len(rows), depth)
        slices = updates.reshape(len(rows), *shape[depth:])
        return call.run_reference(vectors[kept], slices[kept])

    return FaultModel(name, description, predict_output)


@fault_model("saturates integer sums that should wrap")
def sums_saturate(call: OpCall) -> np.ndarray:
    indices, updates = call.inputs
    if updates.dtype.kind not in "iu" or updates.itemsize == 8:
        return call.run_reference()
    info = np.iinfo(updates.dtype)
    sums = call.run_reference(indices, updates.astype(np.int64))
    return sums.clip(info.min, info.max).astype(updates.dtype)


register_fault_models(
    "gather",
    first_batch_indices,
    first_batch_data,
    scalar_index_keeps_axis,
    indices_in_8_bits,
    indices_in_16_bits,
    int64_read_as_int32,
    index_axes_first,
    integers_through_float32,
    index_rows_by_batch_count,
    empty_input_stays_flat,
    empty_axis_returns_input,
)
register_fault_models(
    "gather_nd", *map(_make_gather_index_fault, _INDEX_MISREADS), first_element_only
)
register_fault_models(
    "scatter_nd",
    _make_overwrite_fault("last_update_wins", "overwrites where duplicate indices should add", -1),
    _make_overwrite_fault("first_update_wins", "drops the later updates of duplicate indices", 1),
    sums_saturate,
    *map(_make_scatter_index_fault, _INDEX_MISREADS),
    integers_through_float32,
    no_coordinates_no_updates,
    bools_summed_as_bytes,
)
