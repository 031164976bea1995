"""Fault models of the window ops. A geometry fault is written once, as a change of the axes."""

import math
from collections.abc import Callable, Sequence

import ml_dtypes
import numpy as np

from conformance.faults import register_fault_models
from conformance.faults.arithmetic import (
    ACTIVATION_FAULTS,
    PRECISION_FAULTS,
    REQUANTIZATION_FAULTS,
    WEIGHT_FAULTS,
    get_quantization,
    infinity_clamped,
    requantization_rounds_down,
    requantization_truncates,
)
from conformance.faults.model import FaultModel, OpCall, fault_model
from conformance.oracle.windows import CONTRACTIONS, get_window_axes
from reference_ops._arithmetic import apply_activation
from reference_ops._convolution import convolve
from reference_ops._pooling import count_pixels, pool_windows
from reference_ops._windows import WindowAxis, append_fill

_POOL_REDUCTIONS = {"max_pool2d": "max", "average_pool2d": "mean"}


def get_axes(call: OpCall) -> list[WindowAxis]:
    """The correct geometry of `call`."""
    return get_window_axes(call.inputs, call.attrs)


def get_reduction(call: OpCall) -> str:
    """The reduction of a pool or of `reduce_window`."""
    return _POOL_REDUCTIONS.get(call.op.name) or str(call.attrs["reduction"])


def run_with_axes(
    call: OpCall, axes: Sequence[WindowAxis], x: np.ndarray | None = None
) -> np.ndarray:
    """The result of `call` for the geometry `axes`, and for `x` if given, in the correct shape."""
    fitted = []
    for axis, correct in zip(axes, get_axes(call), strict=True):
        padded_size = (correct.output_size - 1) * axis.stride + axis.dilated_window
        fitted.append(axis._replace(high=padded_size - axis.dilated_size - axis.low))
    x = call.x if x is None else x
    activation, quantization = call.attrs.get("activation", "none"), get_quantization(call)
    if contract := CONTRACTIONS.get(call.op.name):
        _, filters, bias = call.inputs
        return convolve(contract, x, filters, bias, fitted, activation, quantization)
    return pool_windows(x, fitted, get_reduction(call), activation, quantization)


def make_geometry_fault(
    name: str,
    description: str,
    change: Callable[[WindowAxis], WindowAxis],
    axis_index: int | None = None,
) -> FaultModel:
    """Model a kernel that applies `change` to windowed axis `axis_index`, or to all of them."""

    def change_axes(call: OpCall) -> list[WindowAxis]:
        axes = get_axes(call)
        indices = [1, 2] if call.op.name in _POOL_REDUCTIONS else list(range(len(axes)))
        changed = indices if axis_index is None else indices[axis_index:][:1]
        return [change(axis) if index in changed else axis for index, axis in enumerate(axes)]

    return FaultModel(
        name,
        description,
        lambda call: run_with_axes(call, change_axes(call)),
        lambda call: change_axes(call) != get_axes(call),
    )


@fault_model("swaps the last two strides", lambda call: len(set(call.attrs["strides"][-2:])) > 1)
def strides_swapped(call: OpCall) -> np.ndarray:
    axes = get_axes(call)
    last = 2 if call.op.name in _POOL_REDUCTIONS else len(axes) - 1
    for index, stride in zip((last, last - 1), call.attrs["strides"][-2:], strict=True):
        axes[index] = axes[index]._replace(stride=stride)
    return run_with_axes(call, axes)


def _has_padding(call: OpCall) -> bool:
    return any(max(axis.low, axis.high) > 0 or axis.input_dilation > 1 for axis in get_axes(call))


def _get_zero_point(call: OpCall, name: str) -> int:
    return int(np.max(get_quantization(call).get(name, (1, 0))[1]))


def run_with_stored_padding(call: OpCall, fill: float) -> np.ndarray:
    """The result when padding and holes are input elements with the stored value `fill`."""
    x, axes = call.x, get_axes(call)
    first_axis = int(call.op.name in CONTRACTIONS)
    for index, axis in enumerate(axes):
        (elements,) = axis._replace(window=1, stride=1).compute_tap_indices()
        x = append_fill(x, first_axis + index, fill).take(elements, first_axis + index)
        axes[index] = axis._replace(size=len(elements), low=0, input_dilation=1)
    return run_with_axes(call, axes, x)


@fault_model("pads with a stored 0 instead of the identity or the zero point", _has_padding)
def padding_holds_zero(call: OpCall) -> np.ndarray:
    return run_with_stored_padding(call, 0)


@fault_model("counts the padding in the divisor of an average", _has_padding)
def padding_counted_in_average(call: OpCall) -> np.ndarray:
    return run_with_stored_padding(call, _get_zero_point(call, "x"))


@fault_model("starts a maximum from 0", lambda call: get_reduction(call) == "max")
def maximum_starts_from_zero(call: OpCall) -> np.ndarray:
    return call.run_reference(apply_activation(call.x, "relu"))


@fault_model(
    "starts a maximum from the lowest finite float", lambda call: call.x.dtype.kind not in "iu"
)
def maximum_starts_from_lowest(call: OpCall) -> np.ndarray:
    return np.asarray(np.maximum(call.run_reference(), ml_dtypes.finfo(call.x.dtype).min))


@fault_model(
    "returns one window along an axis where none fits",
    lambda call: not all(call.shape[1:3]) and all(call.x.shape[1:3]),
)
def window_always_fits(call: OpCall) -> np.ndarray:
    batch, height, width, channel_count = call.shape
    shape = (batch, max(height, 1), max(width, 1), channel_count)
    return np.ma.masked_array(np.zeros(shape, call.x.dtype), True)


def _has_negative_width(call: OpCall) -> bool:
    columns = get_axes(call)[2]
    return columns.dilated_window - columns.padded_size >= 2 * columns.stride


@fault_model("returns a height of 0 if it computes a negative width", _has_negative_width)
def height_dropped_with_width(call: OpCall) -> np.ndarray:
    return call.run_reference()[:, :0]


def _has_negative_same_padding(call: OpCall) -> bool:
    return any(
        axis == axis.apply_padding_mode("same")
        and (axis.size - 1) % axis.stride >= axis.dilated_window
        for axis in get_axes(call)
    )


@fault_model("reads only padding where SAME padding would be negative", _has_negative_same_padding)
def negative_same_padding_wraps(call: OpCall) -> np.ndarray:
    return call.run_reference(np.full_like(call.x, _get_zero_point(call, "x")))


def _hides_high_padding(call: OpCall) -> bool:
    """Whether the windows would stay inside the input if the low crop did not shift them."""
    axes = get_axes(call)
    return any(axis.high > 0 for axis in axes) and all(
        axis.low <= 0
        and axis.dilation == axis.input_dilation == 1
        and (axis.output_size - 1) * axis.stride + axis.window <= axis.size
        for axis in axes
    )


@fault_model("reads past the input instead of the padding after a low crop", _hides_high_padding)
def high_padding_missed_after_crop(call: OpCall) -> np.ndarray:
    rows, columns = ((axis.compute_tap_indices() == axis.size).any(0) for axis in get_axes(call))
    reads_padding = np.logical_or.outer(rows, columns)[..., None]
    # The values read are arbitrary. 1 stands for them in mutation testing.
    result = run_with_stored_padding(call, 1)
    return np.ma.masked_array(result, np.broadcast_to(reads_padding, call.shape))


@fault_model("reverses the filters along the height and the width")
def filters_reversed(call: OpCall) -> np.ndarray:
    return call.run_reference(call.x, call.inputs[1][:, ::-1, ::-1])


@fault_model(
    "drops the input channels past the last multiple of 8",
    lambda call: call.inputs[1].shape[3] > 8 and call.inputs[1].shape[3] % 8,
)
def channel_remainder_dropped(call: OpCall) -> np.ndarray:
    filters = call.inputs[1].copy()
    filters[..., filters.shape[3] // 8 * 8 :] = _get_zero_point(call, "filters")
    return call.run_reference(call.x, filters)


@fault_model(
    "assigns output channel o to group o % groups",
    lambda call: 1 < call.attrs["groups"] < len(call.inputs[1]),
)
def groups_interleaved(call: OpCall) -> np.ndarray:
    channel_count, *_, group_size = call.inputs[1].shape
    groups = np.arange(channel_count) % call.attrs["groups"]
    channels = (groups[:, None] * group_size + np.arange(group_size)).ravel()
    return call.run_reference(call.x.take(channels, 3), groups=channel_count)


@fault_model(
    "accumulates quantized products in 16 bits",
    lambda call: get_quantization(call) and call.x.itemsize == 1,
)
def accumulator_has_16_bits(call: OpCall) -> np.ndarray:
    def contract_in_16_bits(
        x: np.ndarray, filters: np.ndarray, axes: Sequence[WindowAxis]
    ) -> np.ndarray:
        total = CONTRACTIONS[call.op.name](x, filters, axes)
        return np.asarray((total + 2**15) % 2**16 - 2**15)

    x, filters, bias = call.inputs
    activation, quantization = call.attrs["activation"], get_quantization(call)
    return convolve(contract_in_16_bits, x, filters, bias, get_axes(call), activation, quantization)


@fault_model(
    "sums a window of quantized values in 16 bits",
    lambda call: get_quantization(call) and math.prod(call.attrs["window"]) > 1,
)
def window_sum_has_16_bits(call: OpCall) -> np.ndarray:
    axes = get_axes(call)
    total = pool_windows(call.x.astype(np.int64), axes, "sum")
    wrapped = total.astype(np.uint16 if call.x.dtype.kind == "u" else np.int16)
    average = np.rint(wrapped / count_pixels(axes)).astype(call.x.dtype)
    return np.where(total == wrapped, call.run_reference(), average)


_GEOMETRY_FAULTS = (
    make_geometry_fault(
        "padding_on_wrong_side",
        "swaps the low and the high padding",
        lambda axis: axis._replace(low=axis.high, high=axis.low),
    ),
    make_geometry_fault(
        "low_padding_ignored",
        "ignores the low padding of the first windowed axis",
        lambda axis: axis._replace(low=min(axis.low, 0)),
        axis_index=0,
    ),
    make_geometry_fault(
        "stride_limited_to_window",
        "limits each stride to the size of the window",
        lambda axis: axis._replace(stride=min(axis.stride, axis.dilated_window)),
    ),
    strides_swapped,
)
_GENERAL_GEOMETRY_FAULTS = (
    *(
        make_geometry_fault(
            f"dilation_ignored_on_{position}_axis",
            f"ignores the window dilation of the {position} windowed axis",
            lambda axis: axis._replace(dilation=1),
            axis_index=index,
        )
        for position, index in (("first", 0), ("last", -1))
    ),
    make_geometry_fault(
        "input_dilation_ignored",
        "ignores the input dilations",
        lambda axis: axis._replace(input_dilation=1),
    ),
    make_geometry_fault(
        "low_crop_ignored",
        "reads a negative low padding as 0",
        lambda axis: axis._replace(low=max(axis.low, 0)),
    ),
    make_geometry_fault(
        "padding_dilated_with_input",
        "pads before it dilates the input",
        lambda axis: axis._replace(low=axis.low * axis.input_dilation),
    ),
    padding_holds_zero,
)
_POOL_SHAPE_FAULTS = (window_always_fits, height_dropped_with_width)
_CONVOLUTION_FAULTS = (
    filters_reversed,
    channel_remainder_dropped,
    accumulator_has_16_bits,
    *WEIGHT_FAULTS,
    *REQUANTIZATION_FAULTS,
    *ACTIVATION_FAULTS,
)

register_fault_models("windows", *_GEOMETRY_FAULTS, *PRECISION_FAULTS)
register_fault_models(
    "conv2d",
    *_GENERAL_GEOMETRY_FAULTS,
    groups_interleaved,
    negative_same_padding_wraps,
    high_padding_missed_after_crop,
    *_CONVOLUTION_FAULTS,
)
register_fault_models("conv2d_transpose", *_CONVOLUTION_FAULTS)
register_fault_models("reduce_window", *_GENERAL_GEOMETRY_FAULTS, maximum_starts_from_zero)
register_fault_models(
    "max_pool2d",
    maximum_starts_from_lowest,
    infinity_clamped,
    *_POOL_SHAPE_FAULTS,
    padding_holds_zero,
    maximum_starts_from_zero,
    *ACTIVATION_FAULTS,
)
register_fault_models(
    "average_pool2d",
    *_POOL_SHAPE_FAULTS,
    padding_counted_in_average,
    window_sum_has_16_bits,
    requantization_truncates,
    requantization_rounds_down,
    *ACTIVATION_FAULTS,
)
