"""Fault models of `broadcast_to` and `tile`."""

import math

import numpy as np

from conformance.faults import register_fault_models
from conformance.faults.model import OpCall, fault_model, make_unchecked_fault
from conformance.faults.shared import (
    float64_through_float32,
    input_offset_16_bits,
    integers_through_float32,
    make_vector_tail_fault,
    output_offset_16_bits,
)


def _align_input_shape(call: OpCall) -> tuple[int, ...]:
    return (1,) * (len(call.shape) - call.x.ndim) + call.x.shape


def _get_repeated_axes(call: OpCall) -> list[int]:
    return [axis for axis, n in enumerate(_align_input_shape(call)) if n != call.shape[axis]]


def _has_repeats(call: OpCall) -> bool:
    return math.prod(call.shape) > call.x.size > 0


def _zero_from_index(call: OpCall, axis: int, start: int) -> np.ndarray:
    result = call.run_reference()
    np.moveaxis(result, axis, 0)[start:] = 0
    return result


@fault_model(
    "writes nothing for an 8D broadcast that changes nothing",
    lambda call: call.x.ndim == 8 and call.x.shape == call.shape,
)
def unchanged_8d(call: OpCall) -> np.ndarray:
    return np.zeros(call.shape, call.x.dtype)


@fault_model("repeats the whole input end to end, whichever axes grow", _has_repeats)
def tiles_flat(call: OpCall) -> np.ndarray:
    return np.tile(call.x.ravel(), math.prod(call.shape) // call.x.size).reshape(call.shape)


@fault_model("repeats each element in place, whichever axes grow", _has_repeats)
def repeats_flat(call: OpCall) -> np.ndarray:
    return call.x.repeat(math.prod(call.shape) // call.x.size).reshape(call.shape)


def _is_left_alignable(call: OpCall) -> bool:
    fits = all(n in (1, target) for n, target in zip(call.x.shape, call.shape, strict=False))
    return fits and call.x.ndim < len(call.shape)


@fault_model("aligns the axes on the left where they fit there", _is_left_alignable)
def aligned_on_the_left(call: OpCall) -> np.ndarray:
    return call.run_reference(call.x.reshape(call.x.shape + (1,) * (len(call.shape) - call.x.ndim)))


@fault_model("repeats by doubling, and leaves out what follows the last power of two", _has_repeats)
def doubling_leaves_remainder(call: OpCall) -> np.ndarray:
    axis = _get_repeated_axes(call)[-1]
    return _zero_from_index(call, axis, 1 << call.shape[axis].bit_length() - 1)


@fault_model(
    "repeats along the last three growing axes only",
    lambda call: _has_repeats(call) and len(_get_repeated_axes(call)) > 3,
)
def three_growing_axes_only(call: OpCall) -> np.ndarray:
    return _zero_from_index(call, _get_repeated_axes(call)[-4], 1)


@fault_model(
    "counts repeats in 8 bits",
    lambda call: _has_repeats(call) and call.shape[_get_repeated_axes(call)[-1]] > 255,
)
def repeat_count_8_bits(call: OpCall) -> np.ndarray:
    axis = _get_repeated_axes(call)[-1]
    return _zero_from_index(call, axis, call.shape[axis] % 256)


@fault_model(
    "returns the input's shape when only axes of size 1 are added",
    lambda call: not _get_repeated_axes(call),
)
def same_count_shortcut(call: OpCall) -> np.ndarray:
    return call.x.copy()


@fault_model("keeps an axis of size 1 where the target is 0", lambda call: 0 in call.shape)
def larger_size_wins(call: OpCall) -> np.ndarray:
    return call.run_reference(shape=[*map(max, _align_input_shape(call), call.shape, strict=True)])


@fault_model("copies only 8 bytes of each element", lambda call: call.x.itemsize > 8)
def eight_byte_elements(call: OpCall) -> np.ndarray:
    return call.run_reference(call.x.real.astype(call.x.dtype))


@fault_model("leaves an axis of size 1 as it is where 0 is asked for, unless another axis repeats")
def zero_size_is_ignored(call: OpCall) -> np.ndarray:
    result = call.run_reference()
    aligned = call.x.reshape((1,) * (result.ndim - call.x.ndim) + call.x.shape)
    repeats = any(
        after > before for before, after in zip(aligned.shape, call.attrs["shape"], strict=True)
    )
    return result if repeats else aligned


@fault_model("repeats each element in place of the whole axis")
def repeats_elements(call: OpCall) -> np.ndarray:
    x = call.x
    for axis, multiple in enumerate(call.attrs["multiples"]):
        x = x.repeat(multiple, axis)
    return x


@fault_model("repeats the whole buffer, whatever the axis")
def repeats_buffer(call: OpCall) -> np.ndarray:
    return np.resize(call.x, call.run_reference().shape)


@fault_model("takes a multiple of 0 as 1")
def zero_means_one(call: OpCall) -> np.ndarray:
    return call.run_reference(multiples=[multiple or 1 for multiple in call.attrs["multiples"]])


@fault_model("reads the multiples in reverse order")
def multiples_reversed(call: OpCall) -> np.ndarray:
    return call.run_reference(multiples=call.attrs["multiples"][::-1])


@fault_model("doubles what it has copied, and leaves the copies past a power of two zero")
def doubling_drops_remainder(call: OpCall) -> np.ndarray:
    result = call.run_reference()
    if result.size and call.x.ndim:
        result[..., call.x.shape[-1] << (call.attrs["multiples"][-1].bit_length() - 1) :] = 0
    return result


@fault_model("counts the copies in 8 bits")
def copies_counted_in_8_bits(call: OpCall) -> np.ndarray:
    result = call.run_reference()
    for axis, multiple in enumerate(call.attrs["multiples"]):
        np.moveaxis(result, axis, 0)[call.x.shape[axis] * (multiple % 256) :] = 0
    return result


register_fault_models(
    "broadcast_to",
    zero_size_is_ignored,
    unchanged_8d,
    tiles_flat,
    repeats_flat,
    aligned_on_the_left,
    doubling_leaves_remainder,
    three_growing_axes_only,
    repeat_count_8_bits,
    same_count_shortcut,
    larger_size_wins,
    eight_byte_elements,
    make_vector_tail_fault(4),
    input_offset_16_bits,
    output_offset_16_bits,
    float64_through_float32,
    make_unchecked_fault(
        "axis_mismatch", "does not check that each axis is 1 or equals its target"
    ),
    make_unchecked_fault("shape_not_1d", "does not check that the shape is 1-D"),
)
register_fault_models(
    "tile",
    repeats_elements,
    repeats_buffer,
    zero_means_one,
    multiples_reversed,
    doubling_drops_remainder,
    copies_counted_in_8_bits,
    integers_through_float32,
)
