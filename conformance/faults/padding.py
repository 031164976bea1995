"""Fault models of `pad`, `dilate` and `mirror_pad`."""

from typing import Any

import numpy as np

from conformance.faults import register_fault_models
from conformance.faults.model import FaultModel, OpCall, fault_model, make_unchecked_fault
from conformance.faults.shared import (
    cast_through_float32,
    float64_through_float32,
    input_offset_16_bits,
    integers_through_float32,
    make_vector_tail_fault,
    negative_zero_lost,
    output_offset_16_bits,
    subnormals_flushed,
)
from reference_ops.dilate import convert_to_padding
from reference_ops.pad import pad


def _pad_with_offsets(call: OpCall, low: list[int], interior: list[int]) -> np.ndarray:
    """Return an output of the correct shape with the data offset by `low` and `interior`."""
    axes = zip(call.x.shape, call.shape, low, interior, strict=True)
    high = [total - n - before - max(n - 1, 0) * gap for n, total, before, gap in axes]
    return pad(*call.inputs, low=low, high=high, interior=interior)


@fault_model("fills with zero, whatever the padding value")
def padding_value_ignored(call: OpCall) -> np.ndarray:
    return call.run_reference(call.x, np.zeros((), call.x.dtype))


@fault_model("fills with the padding value's first byte", lambda call: call.x.itemsize > 1)
def memset_fill(call: OpCall) -> np.ndarray:
    repeated = call.inputs[1].tobytes()[:1] * call.x.itemsize
    return call.run_reference(call.x, np.frombuffer(repeated, call.x.dtype).reshape(()))


@fault_model(
    "passes a 64-bit padding value through a double",
    lambda call: call.x.dtype.kind in "iu" and call.x.itemsize == 8,
)
def padding_value_through_double(call: OpCall) -> np.ndarray:
    rounded = min(int(float(call.inputs[1])), np.iinfo(call.x.dtype).max)
    return call.run_reference(call.x, np.array(rounded, call.x.dtype))


@fault_model("swaps the low and the high padding")
def edges_swapped(call: OpCall) -> np.ndarray:
    return call.run_reference(low=call.attrs["high"], high=call.attrs["low"])


@fault_model(
    "crops at the high end where the low padding is negative",
    lambda call: min(call.attrs["low"], default=0) < 0,
)
def low_crop_ignored(call: OpCall) -> np.ndarray:
    return _pad_with_offsets(
        call, [max(low, 0) for low in call.attrs["low"]], call.attrs["interior"]
    )


def _crops_dilated_axis(call: OpCall) -> bool:
    pairs = zip(call.attrs["low"], call.attrs["interior"], strict=True)
    return any(low < 0 < gap for low, gap in pairs)


@fault_model("starts with an element where a low crop ends inside a gap", _crops_dilated_axis)
def crop_loses_phase(call: OpCall) -> np.ndarray:
    pairs = zip(call.attrs["low"], call.attrs["interior"], strict=True)
    lows = [low if low >= 0 else low - low % (gap + 1) for low, gap in pairs]
    return _pad_with_offsets(call, lows, call.attrs["interior"])


@fault_model("crops whole elements before it adds interior padding", _crops_dilated_axis)
def crop_before_interior(call: OpCall) -> np.ndarray:
    pairs = zip(call.attrs["low"], call.attrs["interior"], strict=True)
    lows = [low if low >= 0 else low * (gap + 1) for low, gap in pairs]
    return _pad_with_offsets(call, lows, call.attrs["interior"])


@fault_model(
    "copies the input when the shape does not change", lambda call: call.shape == call.x.shape
)
def same_shape_shortcut(call: OpCall) -> np.ndarray:
    return call.x.copy()


@fault_model(
    "keeps the low padding in 8 bits", lambda call: max(call.attrs["low"], default=0) > 255
)
def low_padding_8_bits(call: OpCall) -> np.ndarray:
    lows = [low % 256 if low > 0 else low for low in call.attrs["low"]]
    return _pad_with_offsets(call, lows, call.attrs["interior"])


@fault_model("ignores the low padding of all but the last five axes", lambda call: call.x.ndim > 5)
def five_axes_only(call: OpCall) -> np.ndarray:
    lows = [0] * (call.x.ndim - 5) + list(call.attrs["low"][-5:])
    return _pad_with_offsets(call, lows, call.attrs["interior"])


def _pads_image(call: OpCall) -> bool:
    low, high, interior = (call.attrs[name] for name in ("low", "high", "interior"))
    spatial = call.x.ndim == 4 and not any((*low[::3], *high[::3], *interior))
    return spatial and call.x.itemsize == 1 and min((*low, *high)) >= 0


@fault_model("swaps left and right in its path for the borders of 8-bit images", _pads_image)
def image_path_swaps_sides(call: OpCall) -> np.ndarray:
    return _pad_with_offsets(call, [0, call.attrs["low"][1], call.attrs["high"][2], 0], [0] * 4)


@fault_model("writes no padding when the input is empty", lambda call: call.x.size == 0)
def empty_input_unfilled(call: OpCall) -> np.ndarray:
    return np.zeros(call.shape, call.x.dtype)


@fault_model("takes one gap off the size of an empty axis", lambda call: call.x.size == 0)
def empty_axis_negative_gap(call: OpCall) -> np.ndarray:
    axes = zip(call.x.shape, call.shape, call.attrs["interior"], strict=True)
    return np.full([total if n else max(total - gap, 0) for n, total, gap in axes], call.inputs[1])


def _get_gaps(call: OpCall) -> list[int]:
    return [factor - 1 for factor in call.attrs["dilations"]]


@fault_model(
    "puts a gap after the last element of each row too",
    lambda call: call.x.ndim and call.x.shape[-1] > 1,
)
def trailing_gap(call: OpCall) -> np.ndarray:
    high = [0] * (call.x.ndim - 1) + _get_gaps(call)[-1:]
    padding = convert_to_padding(call.x, call.attrs["dilations"]) | {"high": high}
    return pad(call.x, call.inputs[1], **padding)


@fault_model("applies the factors to the axes in reverse order", lambda call: call.x.ndim > 1)
def factors_reversed(call: OpCall) -> np.ndarray:
    return _pad_with_offsets(call, [0] * call.x.ndim, _get_gaps(call)[::-1])


@fault_model("repeats each element in place of the padding value")
def repeats_elements(call: OpCall) -> np.ndarray:
    result = call.x.copy()
    for axis, factor in enumerate(call.attrs["dilations"]):
        result = result.take(np.arange(call.shape[axis]) // factor, axis)
    return result


@fault_model(
    "copies the last axis as one block though it is dilated, if the axis before it is not",
    lambda call: call.x.ndim > 1 and _get_gaps(call)[-2] == 0 < _get_gaps(call)[-1],
)
def merges_dilated_axis(call: OpCall) -> np.ndarray:
    return _pad_with_offsets(call, [0] * call.x.ndim, [*_get_gaps(call)[:-1], 0])


@fault_model("keeps each gap in 8 bits", lambda call: max(_get_gaps(call), default=0) > 255)
def gap_8_bits(call: OpCall) -> np.ndarray:
    return _pad_with_offsets(call, [0] * call.x.ndim, [gap % 256 for gap in _get_gaps(call)])


@fault_model("gives an empty axis the size 1", lambda call: call.x.size == 0)
def empty_axis_becomes_one(call: OpCall) -> np.ndarray:
    return np.full([n or 1 for n in call.shape], call.inputs[1])


@fault_model("pads with 0.0 where it is given -0.0")
def padding_loses_zero_sign(call: OpCall) -> np.ndarray:
    x, value = call.inputs
    return call.run_reference(x, np.zeros_like(value) if value == 0 else value)


@fault_model("passes an int32 padding value through float32")
def padding_through_float32(call: OpCall) -> np.ndarray:
    x, value = call.inputs
    return call.run_reference(x, cast_through_float32(value) if value.dtype == np.int32 else value)


@fault_model("pads with some other value where it is given NaN")
def nan_padding_is_replaced(call: OpCall) -> np.ndarray:
    x, value = call.inputs
    if value.dtype != np.float32 or not np.isnan(value):
        return call.run_reference()
    is_padding = call.run_reference(np.zeros(x.shape, bool), np.ones((), bool))
    return np.ma.masked_where(is_padding, call.run_reference(x, np.zeros_like(value)))


def _make_pad_mode_fault(name: str, description: str, numpy_mode: Any) -> FaultModel:
    def predict_output(call: OpCall) -> np.ndarray:
        return (
            np.pad(
                call.x, list(zip(call.attrs["low"], call.attrs["high"], strict=True)), numpy_mode
            )
            if call.x.ndim
            else call.x
        )

    return FaultModel(name, description, predict_output)


@fault_model("swaps the low and the high padding")
def sides_swapped(call: OpCall) -> np.ndarray:
    return call.run_reference(low=call.attrs["high"], high=call.attrs["low"])


@fault_model("mirrors the high side as the other mode does")
def high_side_in_other_mode(call: OpCall) -> np.ndarray:
    x = call.x
    for axis, n in enumerate(x.shape):
        front = call.run_reference(np.arange(n), low=[call.attrs["low"][axis]], high=[0])
        back = np.arange(call.attrs["high"][axis]) + (call.attrs["mode"] == "symmetric")
        x = x.take(np.concatenate([front, n - 1 - back]), axis, mode="clip")
    return x


@fault_model("leaves the corners zero, where two axes are padded")
def corners_skipped(call: OpCall) -> np.ndarray:
    result = call.run_reference()
    grid = zip(np.ix_(*map(range, result.shape)), call.attrs["low"], call.x.shape, strict=True)
    result[sum((i < before) | (i >= before + n) for i, before, n in grid) > 1] = 0
    return result


@fault_model("zeroes the whole shape when the result is empty")
def empty_result_zeroes_shape(call: OpCall) -> np.ndarray:
    result = call.run_reference()
    return result if result.size else result.reshape((0,) * result.ndim)


register_fault_models(
    "dilate",
    padding_loses_zero_sign,
    padding_through_float32,
    nan_padding_is_replaced,
    trailing_gap,
    factors_reversed,
    repeats_elements,
    merges_dilated_axis,
    gap_8_bits,
    empty_axis_becomes_one,
    padding_value_ignored,
    memset_fill,
    padding_value_through_double,
    make_unchecked_fault("padding_rank", "does not check that the padding value is a scalar"),
    input_offset_16_bits,
    output_offset_16_bits,
    float64_through_float32,
    make_unchecked_fault("factor_below_one", "does not check that each factor is at least 1"),
)
register_fault_models(
    "mirror_pad",
    sides_swapped,
    high_side_in_other_mode,
    corners_skipped,
    _make_pad_mode_fault("repeats_edge", "repeats the edge in place of mirroring", "edge"),
    _make_pad_mode_fault("wraps_around", "copies from the far end in place of mirroring", "wrap"),
    integers_through_float32,
)
register_fault_models(
    "pad",
    empty_result_zeroes_shape,
    padding_loses_zero_sign,
    padding_through_float32,
    nan_padding_is_replaced,
    edges_swapped,
    low_crop_ignored,
    crop_loses_phase,
    crop_before_interior,
    same_shape_shortcut,
    low_padding_8_bits,
    five_axes_only,
    image_path_swaps_sides,
    empty_input_unfilled,
    empty_axis_negative_gap,
    padding_value_ignored,
    memset_fill,
    padding_value_through_double,
    make_unchecked_fault("padding_rank", "does not check that the padding value is a scalar"),
    make_vector_tail_fault(16),
    input_offset_16_bits,
    output_offset_16_bits,
    negative_zero_lost,
    subnormals_flushed,
    make_unchecked_fault("negative_interior", "does not check that interior padding is at least 0"),
    make_unchecked_fault(
        "negative_size", "does not check that cropping leaves a size of at least 0"
    ),
)
