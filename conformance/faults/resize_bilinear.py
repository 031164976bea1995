"""Fault models of `resize_bilinear`."""

from collections.abc import Callable

import numpy as np

from conformance.faults import register_fault_models
from conformance.faults.model import OpCall, fault_model
from conformance.faults.resize import (
    ResizeAxis,
    get_resize_axes,
    is_upscaled_by,
    make_geometry_faults,
)
from conformance.faults.shared import make_vector_tail_fault
from reference_ops._resize import IMAGE_AXES
from reference_ops._sampling import compute_taps, lerp, round_half_away

_Taps = tuple[np.ndarray, np.ndarray, np.ndarray]


def _compute_points(call: OpCall, axis: ResizeAxis) -> np.ndarray:
    """Return the unclamped sample points along `axis`."""
    offset = np.float32(0.5 * call.attrs["half_pixel_centers"])
    return (axis.positions + offset) * axis.step - offset


def _clamp_taps(points: np.ndarray, axis: ResizeAxis) -> _Taps:
    return compute_taps(np.minimum(np.maximum(points, 0), axis.length - 1))


def _blend_taps(
    call: OpCall,
    axis_taps: list[_Taps],
    between_axes: Callable[[np.ndarray], np.ndarray] = lambda blend: blend,
) -> np.ndarray:
    blend = call.x
    for axis, (first, second, weight) in zip(
        IMAGE_AXES[call.attrs["layout"]], axis_taps, strict=True
    ):
        start, end = (blend.take(index, axis, mode="clip") for index in (first, second))
        blend = between_axes(lerp(start, end, weight.reshape(-1, *[1] * (3 - axis))))
    if call.x.dtype.kind != "f":
        limits = np.iinfo(call.x.dtype)
        blend = round_half_away(blend).clip(limits.min, limits.max)
    return blend.astype(call.x.dtype)


def _compute_reference_taps(call: OpCall) -> list[_Taps]:
    return [_clamp_taps(_compute_points(call, axis), axis) for axis in get_resize_axes(call)]


def _resize_with_steps(call: OpCall, steps: list[np.float32]) -> np.ndarray:
    axes = [
        axis._replace(step=step) for axis, step in zip(get_resize_axes(call), steps, strict=True)
    ]
    return _blend_taps(call, [_clamp_taps(_compute_points(call, axis), axis) for axis in axes])


def _is_integer(call: OpCall) -> bool:
    return call.x.dtype.kind != "f"


def _uses_half_pixel(call: OpCall) -> bool:
    return call.attrs["half_pixel_centers"]


def _resize_in_float32(call: OpCall) -> np.ndarray:
    return call.run_reference(call.x.astype(np.float32))


@fault_model("truncates integer results", _is_integer)
def truncates(call: OpCall) -> np.ndarray:
    return _resize_in_float32(call).astype(call.x.dtype)


@fault_model("adds 0.5 and truncates, also below zero", lambda call: call.x.dtype.kind == "i")
def negative_results_round_up(call: OpCall) -> np.ndarray:
    return (_resize_in_float32(call) + 0.5).astype(call.x.dtype)


@fault_model("rounds int16 ties to even", lambda call: call.x.dtype == np.int16)
def ties_to_even(call: OpCall) -> np.ndarray:
    return np.rint(_resize_in_float32(call)).astype(call.x.dtype)


@fault_model("rounds to an integer after each axis", _is_integer)
def rounds_twice(call: OpCall) -> np.ndarray:
    return _blend_taps(call, _compute_reference_taps(call), round_half_away)


@fault_model("blends int8 as if it were uint8", lambda call: call.x.dtype == np.int8)
def int8_as_uint8(call: OpCall) -> np.ndarray:
    return call.run_reference(call.x.view(np.uint8)).view(np.int8)


@fault_model("keeps the weights of 8-bit images in 7 bits", lambda call: call.x.itemsize == 1)
def seven_bit_weights(call: OpCall) -> np.ndarray:
    return _blend_taps(
        call, [(a, b, np.floor(w * 128) / 128) for a, b, w in _compute_reference_taps(call)]
    )


@fault_model("passes float32 through float16", lambda call: call.x.dtype == np.float32)
def float32_through_float16(call: OpCall) -> np.ndarray:
    return call.run_reference().astype(np.float16).astype(np.float32)


@fault_model("adds the half pixel before scaling, but does not take it off after", _uses_half_pixel)
def half_pixel_not_removed(call: OpCall) -> np.ndarray:
    return _blend_taps(
        call, [_clamp_taps(_compute_points(call, a) + 0.5, a) for a in get_resize_axes(call)]
    )


@fault_model("extrapolates before the first pixel", _uses_half_pixel)
def extrapolates_at_start(call: OpCall) -> np.ndarray:
    def compute_unclamped_taps(axis: ResizeAxis) -> _Taps:
        points = _compute_points(call, axis)
        first = np.trunc(points).astype(np.intp)
        return first, first + 1, points - np.trunc(points)

    return _blend_taps(call, [*map(compute_unclamped_taps, get_resize_axes(call))])


@fault_model("blends the last column with the first")
def second_tap_wraps(call: OpCall) -> np.ndarray:
    rows, columns = get_resize_axes(call)
    first, second, weight = compute_taps(np.maximum(_compute_points(call, columns), 0))
    wrapped = first, second % columns.length, weight
    return _blend_taps(call, [_clamp_taps(_compute_points(call, rows), rows), wrapped])


@fault_model("adds up the step, so rounding errors grow", lambda call: max(call.shape) > 32)
def accumulated_step(call: OpCall) -> np.ndarray:
    def accumulate_taps(axis: ResizeAxis) -> _Taps:
        steps = np.full(axis.result_length, axis.step)
        steps[0] = _compute_points(call, axis)[0]
        return _clamp_taps(np.cumsum(steps), axis)

    return _blend_taps(call, [*map(accumulate_taps, get_resize_axes(call))])


@fault_model(
    "ignores half_pixel_centers in its path for doubling",
    lambda call: _uses_half_pixel(call) and is_upscaled_by(call, 2),
)
def doubling_ignores_half_pixel(call: OpCall) -> np.ndarray:
    return call.run_reference(half_pixel_centers=False)


def _takes_eightfold_path(call: OpCall) -> bool:
    vectors = call.attrs["layout"] == "NHWC" and call.x.shape[3] % 8 == 0
    return (
        vectors and call.x.dtype == np.uint8 and _uses_half_pixel(call) and is_upscaled_by(call, 8)
    )


@fault_model(
    "is a sixteenth of a pixel off in its 8x path for uint8 with whole vectors of channels",
    _takes_eightfold_path,
)
def eightfold_path_offset(call: OpCall) -> np.ndarray:
    return _blend_taps(
        call, [_clamp_taps(_compute_points(call, a) - 1 / 16, a) for a in get_resize_axes(call)]
    )


@fault_model("keeps the step in 10-bit fixed point, so sample points drift along each axis")
def fixed_point_step(call: OpCall) -> np.ndarray:
    x = call.x
    if x.dtype.kind != "i":
        return call.run_reference()
    shape = call.shape
    blend, unknown = x.astype(np.int64), np.zeros(shape, bool)
    for axis in IMAGE_AXES[call.attrs["layout"]]:
        inset = int(call.attrs["align_corners"] and shape[axis] > 1)
        span, count = x.shape[axis] - inset, shape[axis] - inset
        step = (1024 * span + count // 2) // count
        point = np.arange(shape[axis]) * step + call.attrs["half_pixel_centers"] * (step // 2 - 512)
        before, along = np.maximum(point >> 10, 0), (-1, *[1] * (3 - axis))
        weight = (point - 1024 * before).reshape(along)
        start, end = (blend.take(i, axis, mode="clip") for i in (before, point + 1023 >> 10))
        blend = start * (1024 - weight) + end * weight
        # The first tap is not clamped, so these outputs read whatever follows the axis.
        unknown |= (before >= x.shape[axis]).reshape(along)
    rounded = np.sign(blend) * (abs(blend) + (1 << 19) >> 20)
    return np.ma.masked_where(unknown, rounded.astype(x.dtype))


register_fault_models(
    "resize_bilinear",
    fixed_point_step,
    truncates,
    negative_results_round_up,
    ties_to_even,
    rounds_twice,
    int8_as_uint8,
    seven_bit_weights,
    float32_through_float16,
    half_pixel_not_removed,
    extrapolates_at_start,
    second_tap_wraps,
    accumulated_step,
    doubling_ignores_half_pixel,
    eightfold_path_offset,
    *make_geometry_faults(_resize_with_steps),
    make_vector_tail_fault(8),
)
