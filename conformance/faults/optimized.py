"""Fault models of optimized kernels: thread splits, tiles, vector tails and fast paths."""

import math

import numpy as np

from conformance.faults import register_fault_models
from conformance.faults.model import OpCall, fault_model

_THREAD_COUNT = 4
_MIN_THREADED_ELEMENTS = 1 << 15
_VECTOR_BYTES = 16
_TILE_LENGTH = 16
_MIN_RGB_ELEMENTS = 192
_MAX_INPUT_COUNT = 32


def _is_threaded(call: OpCall) -> bool:
    return math.prod(call.shape) >= _MIN_THREADED_ELEMENTS


def _get_row_count(call: OpCall) -> int:
    return next(length for length in call.shape if length > 1)


@fault_model(
    f"splits a large output across {_THREAD_COUNT} threads, and leaves out the last elements",
    lambda call: _is_threaded(call) and math.prod(call.shape) % _THREAD_COUNT,
)
def thread_split_drops_elements(call: OpCall) -> np.ndarray:
    values = call.run_reference().flatten()
    values[values.size // _THREAD_COUNT * _THREAD_COUNT :] = 0
    return values.reshape(call.shape)


@fault_model(
    f"splits a large output's outer axis across {_THREAD_COUNT} threads, without the remainder",
    lambda call: (
        _is_threaded(call)
        and _get_row_count(call) > _THREAD_COUNT
        and _get_row_count(call) % _THREAD_COUNT
    ),
)
def thread_split_drops_rows(call: OpCall) -> np.ndarray:
    rows = call.run_reference().reshape(_get_row_count(call), -1).copy()
    rows[len(rows) // _THREAD_COUNT * _THREAD_COUNT :] = 0
    return rows.reshape(call.shape)


def _has_partial_corner_tile(call: OpCall) -> bool:
    return len(call.shape) > 1 and all(
        n > _TILE_LENGTH and n % _TILE_LENGTH for n in call.shape[-2:]
    )


@fault_model(
    f"leaves out the corner tile when both inner axes end in a partial tile of {_TILE_LENGTH}",
    _has_partial_corner_tile,
)
def corner_tile_dropped(call: OpCall) -> np.ndarray:
    result = call.run_reference()
    first_row, first_column = (n // _TILE_LENGTH * _TILE_LENGTH for n in call.shape[-2:])
    result[..., first_row:, first_column:] = 0
    return result


def _has_two_byte_tail(call: OpCall) -> bool:
    row_bytes = call.shape[-1] * call.x.itemsize if call.shape else 0
    return call.x.itemsize == 2 and row_bytes > _VECTOR_BYTES and row_bytes % _VECTOR_BYTES > 0


@fault_model(
    f"copies the tail after a row's {_VECTOR_BYTES}-byte vectors as if elements had one byte",
    _has_two_byte_tail,
)
def tail_counted_in_bytes(call: OpCall) -> np.ndarray:
    result = np.ascontiguousarray(call.run_reference())
    tail_length = call.shape[-1] % (_VECTOR_BYTES // 2)
    result.view(np.uint8)[..., -tail_length:] = 0
    return result


@fault_model(
    "swaps the first and third channel in its path for 8-bit RGB images",
    lambda call: (
        call.x.itemsize == 1
        and len(call.shape) in (3, 4)
        and call.shape[-1] == 3
        and math.prod(call.shape) >= _MIN_RGB_ELEMENTS
    ),
)
def rgb_channels_swapped(call: OpCall) -> np.ndarray:
    return call.run_reference()[..., ::-1].copy()


def _get_index_steps(indices: np.ndarray) -> np.ndarray:
    return np.diff(indices.ravel().astype(np.int64))


@fault_model(
    "takes indices as consecutive if the first and the last span their count",
    lambda call: (
        call.inputs[1].size > 2
        and _get_index_steps(call.inputs[1]).sum() == call.inputs[1].size - 1
    ),
)
def consecutive_by_endpoints(call: OpCall) -> np.ndarray:
    x, indices = call.inputs
    return call.run_reference(
        x, int(indices.flat[0]) + np.arange(indices.size).reshape(indices.shape)
    )


@fault_model(
    "stores instead of adding if the indices are sorted",
    lambda call: (
        call.x.shape[-1] == 1 and call.x.size > 1 and (_get_index_steps(call.x) >= 0).all()
    ),
)
def sorted_taken_as_unique(call: OpCall) -> np.ndarray:
    indices, updates = call.inputs
    is_last = np.append(_get_index_steps(indices) > 0, True)
    rows = updates.reshape(indices.size, *call.shape[1:])
    return call.run_reference(indices.reshape(-1, 1)[is_last], rows[is_last])


@fault_model(
    "reads unsigned indices as signed, and clamps the negative ones",
    lambda call: call.inputs[-1].dtype.kind == "u",
)
def unsigned_index_as_signed(call: OpCall) -> np.ndarray:
    *data, indices = call.inputs
    signed = indices.view(f"i{indices.itemsize}")
    return call.run_reference(*data, np.asarray(np.maximum(signed, 0)))


@fault_model(
    "converts the largest valid index to the dtype of 8-bit indices, and drops updates above it",
    lambda call: (
        call.x.itemsize == 1
        and call.x.shape[-1] > 0
        and call.shape[0] > np.iinfo(call.x.dtype).max + 1
    ),
)
def index_bound_wraps(call: OpCall) -> np.ndarray:
    result = call.run_reference()
    largest = int(np.array(len(result) - 1).astype(call.x.dtype))
    result[max(largest + 1, 0) :] = 0
    return result


@fault_model(
    f"keeps {_MAX_INPUT_COUNT} inputs in a fixed array, and writes zeros for the others",
    lambda call: len(call.inputs) > _MAX_INPUT_COUNT,
)
def input_table_too_short(call: OpCall) -> np.ndarray:
    dropped = map(np.zeros_like, call.inputs[_MAX_INPUT_COUNT:])
    return call.run_reference(*call.inputs[:_MAX_INPUT_COUNT], *dropped)


def _wrap_to_int16(values: list[int]) -> list[int]:
    return [(value + 2**15) % 2**16 - 2**15 for value in values]


@fault_model(
    "keeps `begin` and `end` of a range in 16 bits",
    lambda call: (
        not call.attrs["shrink_axis_mask"]
        and any(2**15 <= abs(n) < 2**30 for n in (*call.attrs["begin"], *call.attrs["end"]))
    ),
)
def bounds_16_bits(call: OpCall) -> np.ndarray:
    bounds = {name: call.attrs[name] for name in ("begin", "end")}
    return call.run_reference(**{name: _wrap_to_int16(values) for name, values in bounds.items()})


for _op in (
    *("broadcast_to", "concat", "dilate", "dynamic_update_slice", "gather"),
    *("gather_nd", "mirror_pad", "pad", "resize_bilinear", "resize_nearest", "reverse"),
    *("strided_slice", "tile", "transform", "transpose"),
):
    register_fault_models(
        _op,
        thread_split_drops_elements,
        thread_split_drops_rows,
        corner_tile_dropped,
        tail_counted_in_bytes,
        rgb_channels_swapped,
    )
register_fault_models(
    "depth_to_space",
    thread_split_drops_elements,
    thread_split_drops_rows,
    tail_counted_in_bytes,
    rgb_channels_swapped,
)
register_fault_models("crop_and_resize", thread_split_drops_elements, thread_split_drops_rows)
register_fault_models(
    "scatter_nd", thread_split_drops_rows, sorted_taken_as_unique, index_bound_wraps
)
register_fault_models("gather", consecutive_by_endpoints, unsigned_index_as_signed)
register_fault_models("gather_nd", unsigned_index_as_signed)
register_fault_models("dynamic_update_slice", unsigned_index_as_signed)
register_fault_models("concat", input_table_too_short)
register_fault_models("strided_slice", bounds_16_bits)
