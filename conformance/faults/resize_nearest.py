"""Fault models of `resize_nearest`."""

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
from conformance.faults.shared import (
    cast_through_float32,
    integers_through_float32,
    make_vector_tail_fault,
    negative_zero_lost,
    subnormals_flushed,
)
from reference_ops._resize import IMAGE_AXES, compute_step
from reference_ops._sampling import round_half_away


def _compute_points(call: OpCall, axis: ResizeAxis) -> np.ndarray:
    return (axis.positions + np.float32(0.5 * call.attrs["half_pixel_centers"])) * axis.step


def _compute_indices(call: OpCall, axis: ResizeAxis) -> np.ndarray:
    return (round_half_away if _aligns_corners(call) else np.floor)(_compute_points(call, axis))


def _gather_pixels(call: OpCall, sources: list[np.ndarray]) -> np.ndarray:
    rows, columns = IMAGE_AXES[call.attrs["layout"]]
    down, across = (source.astype(np.intp) for source in sources)
    return call.x.take(down, rows, mode="clip").take(across, columns, mode="clip")


def _resize_with_indices(call: OpCall, sources: Callable[[ResizeAxis], np.ndarray]) -> np.ndarray:
    return _gather_pixels(call, [*map(sources, get_resize_axes(call))])


def _resize_with_steps(call: OpCall, steps: list[np.float32]) -> np.ndarray:
    pairs = zip(get_resize_axes(call), steps, strict=True)
    return _gather_pixels(
        call, [_compute_indices(call, axis._replace(step=step)) for axis, step in pairs]
    )


def _aligns_corners(call: OpCall) -> bool:
    return call.attrs["align_corners"]


@fault_model("rounds ties to even with align_corners", _aligns_corners)
def ties_to_even(call: OpCall) -> np.ndarray:
    return _resize_with_indices(call, lambda axis: np.rint(_compute_points(call, axis)))


@fault_model("rounds down with align_corners too", _aligns_corners)
def floors_with_corners(call: OpCall) -> np.ndarray:
    return _resize_with_indices(call, lambda axis: np.floor(_compute_points(call, axis)))


@fault_model("rounds to nearest without align_corners too", lambda call: not _aligns_corners(call))
def rounds_without_corners(call: OpCall) -> np.ndarray:
    return _resize_with_indices(call, lambda axis: round_half_away(_compute_points(call, axis)))


@fault_model(
    "takes the half pixel off again before it rounds down",
    lambda call: call.attrs["half_pixel_centers"],
)
def half_pixel_removed(call: OpCall) -> np.ndarray:
    return _resize_with_indices(call, lambda axis: np.floor(_compute_points(call, axis) - 0.5))


@fault_model(
    "takes the earlier pixel on a boundary with half_pixel_centers",
    lambda call: call.attrs["half_pixel_centers"],
)
def boundary_goes_back(call: OpCall) -> np.ndarray:
    return _resize_with_indices(call, lambda axis: np.ceil(_compute_points(call, axis)) - 1)


@fault_model(
    "ignores align_corners in its path for 4x",
    lambda call: _aligns_corners(call) and is_upscaled_by(call, 4),
)
def fourfold_ignores_corners(call: OpCall) -> np.ndarray:
    return call.run_reference(align_corners=False)


@fault_model(
    "divides by the output size through a rounded reciprocal", lambda c: not _aligns_corners(c)
)
def step_through_reciprocal(call: OpCall) -> np.ndarray:
    steps = [
        np.float32(a.length) * (1 / np.float32(len(a.positions))) for a in get_resize_axes(call)
    ]
    return _resize_with_steps(call, steps)


@fault_model(
    "multiplies by the input size, then by a rounded reciprocal of the output size",
    lambda call: call.attrs["half_pixel_centers"],
)
def points_through_reciprocal(call: OpCall) -> np.ndarray:
    def compute_indices(axis: ResizeAxis) -> np.ndarray:
        scaled = _compute_points(call, axis._replace(step=np.float32(axis.length)))
        outputs = np.float32(len(axis.positions))
        # An axis that keeps its size is copied.
        return axis.positions if outputs == axis.length else np.floor(scaled * (1 / outputs))

    return _resize_with_indices(call, compute_indices)


@fault_model("keeps source indexes in 8 bits", lambda call: max(call.x.shape) > 256)
def source_index_8_bits(call: OpCall) -> np.ndarray:
    return _resize_with_indices(
        call, lambda axis: np.minimum(_compute_indices(call, axis), axis.length - 1) % 256
    )


@fault_model("saturates source indexes at 32767", lambda call: max(call.x.shape) > 1 << 15)
def source_index_16_bits(call: OpCall) -> np.ndarray:
    return _resize_with_indices(call, lambda axis: np.minimum(_compute_indices(call, axis), 32767))


@fault_model("picks pixels in float64, and passes integers through float32")
def double_points_single_values(call: OpCall) -> np.ndarray:
    x, attrs = call.x, call.attrs
    if x.dtype != np.int32:
        return call.run_reference(x)
    shape = call.run_reference(x).shape
    for axis in IMAGE_AXES[attrs["layout"]]:
        inset = int(attrs["align_corners"] and shape[axis] > 1)
        step = (x.shape[axis] - inset) / (shape[axis] - inset)
        point = step * (np.arange(shape[axis]) + attrs["half_pixel_centers"] / 2)
        pixel = np.floor(point) + (attrs["align_corners"] & (point % 1 >= 0.5))
        x = x.take(pixel.astype(int), axis, mode="clip")
    return cast_through_float32(x)


@fault_model("keeps the step in 16-bit fixed point, rounded up")
def fixed_point_step(call: OpCall) -> np.ndarray:
    x = call.x
    if x.itemsize > 1 or call.attrs["align_corners"] or call.attrs["half_pixel_centers"]:
        return call.run_reference(x)
    shape = call.shape
    for axis in IMAGE_AXES[call.attrs["layout"]]:
        step = (x.shape[axis] << 16) // shape[axis] + 1
        x = x.take(np.arange(shape[axis]) * step >> 16, axis, mode="clip")
    return x


@fault_model("computes the sample points of float16 images in float16")
def float16_coordinates(call: OpCall) -> np.ndarray:
    x, attrs = call.x, call.attrs
    if x.dtype != np.float16:
        return call.run_reference(x)
    shape = call.shape
    for axis in IMAGE_AXES[attrs["layout"]]:
        step = np.float16(compute_step(x.shape[axis], shape[axis], attrs["align_corners"]))
        index = np.arange(shape[axis]).astype(np.float16)
        point = ((index + 0.5 if attrs["half_pixel_centers"] else index) * step).astype(np.float32)
        pixel = round_half_away(point) if attrs["align_corners"] else np.floor(point)
        x = x.take(np.minimum(pixel, np.float16(x.shape[axis] - 1)).astype(int), axis, mode="clip")
    return x


register_fault_models(
    "resize_nearest",
    fixed_point_step,
    float16_coordinates,
    integers_through_float32,
    ties_to_even,
    floors_with_corners,
    rounds_without_corners,
    half_pixel_removed,
    boundary_goes_back,
    fourfold_ignores_corners,
    step_through_reciprocal,
    points_through_reciprocal,
    source_index_8_bits,
    source_index_16_bits,
    *make_geometry_faults(_resize_with_steps),
    make_vector_tail_fault(16),
    negative_zero_lost,
    subnormals_flushed,
    double_points_single_values,
)
