"""Fault models of `strided_slice` and `dynamic_update_slice`."""

from collections.abc import Callable
from math import prod

import numpy as np

from conformance.core.tensor import Shape
from conformance.faults import register_fault_models
from conformance.faults.model import FaultModel, OpCall, fault_model
from conformance.faults.shared import gather_flat, integers_through_float32
from conformance.generation.subscripts import (
    WHOLE_AXIS,
    SliceEntry,
    decode_entries,
    encode_entries,
    map_entries_to_axes,
)
from conformance.ops.strided_slice import get_sized_entries, has_empty_ellipsis


@fault_model("gives the result's axes the ranges of the input's first axes, indexed ones included")
def indexed_axes_not_skipped(call: OpCall) -> np.ndarray:
    x = call.x
    result = call.run_reference()
    entries = decode_entries(call.attrs)
    by_axis = {axis: entries[i] for i, axis in map_entries_to_axes(entries, x.ndim).items()}
    dense = [by_axis.get(axis, WHOLE_AXIS) for axis in range(x.ndim)]
    if all(e.stride == 1 for e in dense) or not result.size or not result.ndim:
        return result
    # The kernel drops new axes by their index among all entries, after removing indexed axes.
    span = x.ndim - len(by_axis)
    expanded_entries = [e for e in entries for _ in range(span if e.kind == "ellipsis" else 1)]
    new_axes = {i for i, e in enumerate(expanded_entries) if e.kind == "new_axis"}
    shape = [n for i, n in enumerate(result.shape) if i not in new_axes]
    if not 0 < len(shape) <= x.ndim or prod(shape) != result.size:
        return result
    steps = [prod(x.shape[axis + 1 :]) for axis in range(len(shape) - 1)] + [1]
    offsets = sum(
        (_resolve_start(e, n) + e.stride * index) * step
        for e, n, index, step in zip(dense, x.shape, np.indices(shape), steps, strict=False)
    )
    return gather_flat(x, np.reshape(offsets, result.shape))


def _resolve_start(entry: SliceEntry, n: int) -> int:
    if entry.kind == "index":
        return entry.begin % n
    return slice(None if entry.begin_mask else entry.begin, None, entry.stride).indices(n)[0]


def _make_start_fault(
    name: str, description: str, misread_starts: Callable[[np.ndarray, Shape], np.ndarray]
) -> FaultModel:
    def predict_output(call: OpCall) -> np.ndarray:
        *tensors, starts = call.inputs
        return call.run_reference(*tensors, misread_starts(starts, call.x.shape))

    return FaultModel(name, description, predict_output)


@fault_model("crops an update that reaches past the end, in place of moving it")
def crops_update(call: OpCall) -> np.ndarray:
    x, update, starts = call.inputs
    remaining = (n - max(start, 0) for n, start in zip(x.shape, starts.tolist(), strict=True))
    kept = tuple(slice(max(n, 0)) for n in remaining)
    return call.run_reference(x, np.asarray(update[kept]))


@fault_model("does not copy the input around the update")
def input_not_copied(call: OpCall) -> np.ndarray:
    return call.run_reference(np.zeros_like(call.x))


def _make_entry_fault(
    name: str, description: str, kind: str, misread: Callable[[SliceEntry, int], SliceEntry]
) -> FaultModel:
    def predict_output(call: OpCall) -> np.ndarray:
        entries = [
            misread(e, n or 0) if e.kind == kind else e
            for e, n in get_sized_entries(call.x, call.attrs)
        ]
        return call.run_reference(**encode_entries(entries))

    return FaultModel(name, description, predict_output)


def _drop_partial_step(entry: SliceEntry, n: int) -> SliceEntry:
    begin, end = None if entry.begin_mask else entry.begin, None if entry.end_mask else entry.end
    start, stop, stride = slice(begin, end, entry.stride).indices(n)
    stop = start + max((stop - start) // stride, 0) * stride
    return entry._replace(end=stop if stop >= 0 else -n - 1, end_mask=False)


@fault_model("keeps an indexed axis, with size 1")
def shrunk_axis_kept(call: OpCall) -> np.ndarray:
    entries = [
        SliceEntry(e.begin % n, e.begin % n + 1) if n and e.kind == "index" else e
        for e, n in get_sized_entries(call.x, call.attrs)
    ]
    return call.run_reference(**encode_entries(entries))


@fault_model("gives one axis to an ellipsis that stands for none, and drops the last entry")
def empty_ellipsis_takes_axis(call: OpCall) -> np.ndarray:
    if (
        not has_empty_ellipsis(call.x, call.attrs)
        or decode_entries(call.attrs)[-1].kind == "new_axis"
    ):
        return call.run_reference()
    shifted = [WHOLE_AXIS if e.ellipsis_mask else e for e in decode_entries(call.attrs)[:-1]]
    sized = get_sized_entries(call.x, encode_entries(shifted))
    # A shifted index applies to another axis, where it may be out of range.
    out_of_range = [
        e.kind == "index" and (e.begin_mask or not -(n or 0) <= e.begin < (n or 0))
        for e, n in sized
    ]
    if not any(out_of_range):
        return call.run_reference(**encode_entries(shifted))
    kept = [SliceEntry(0, 0) if e.kind == "index" else e for e in shifted]
    sizes = call.run_reference(**encode_entries(kept)).shape
    shape = [n for n, e in zip(sizes, shifted, strict=True) if e.kind != "index"]
    return np.ma.masked_array(np.zeros(shape, call.x.dtype), True)


# For the ops whose last input is `start_indices`.
START_FAULTS = (
    _make_start_fault(
        "negative_start_wraps",
        "counts a negative start from the end",
        lambda starts, shape: starts + (starts < 0) * np.array(shape, np.int64),
    ),
    _make_start_fault(
        "start_in_32_bits",
        "cuts an int64 start to 32 bits before it clamps",
        lambda starts, shape: starts.astype(np.int32),
    ),
    _make_start_fault(
        "starts_reversed", "reads the starts in reverse order", lambda starts, _: starts[::-1]
    ),
)
register_fault_models("dynamic_update_slice", *START_FAULTS, crops_update, input_not_copied)
register_fault_models(
    "strided_slice",
    _make_entry_fault(
        "begin_mask_moves_index",
        "reads element 0 where begin_mask is set on an indexed axis",
        "index",
        lambda e, n: e._replace(begin=0) if e.begin_mask else e,
    ),
    _make_entry_fault(
        "partial_step_dropped",
        "rounds the length of a strided range down",
        "range",
        _drop_partial_step,
    ),
    _make_entry_fault(
        "backward_range_misses_first",
        "stops a backward range before element 0",
        "range",
        lambda e, n: (
            e._replace(end=0, end_mask=False) if e.stride < 0 and (e.end_mask or e.end < -n) else e
        ),
    ),
    _make_entry_fault(
        "end_zero_is_last",
        "takes an end of 0 as the end of the axis",
        "range",
        lambda e, n: e._replace(end_mask=True) if e.end == 0 and e.stride > 0 else e,
    ),
    _make_entry_fault(
        "negative_begin_clamped",
        "takes a negative begin as 0",
        "range",
        lambda e, n: e._replace(begin=max(e.begin, 0)),
    ),
    empty_ellipsis_takes_axis,
    shrunk_axis_kept,
    integers_through_float32,
    indexed_axes_not_skipped,
)
