"""The accepted outputs of `resize_bilinear` and `resize_nearest`."""

from collections.abc import Sequence
from functools import reduce
from itertools import product

import numpy as np

from conformance.core.case import Case
from conformance.oracle.accepted import Candidates, Interval
from conformance.oracle.blocks import Block, compute_in_blocks, get_block_shape
from conformance.oracle.rounding import (
    ROUNDOFF,
    BlendBounds,
    Rounding,
    compute_blend_interval,
    compute_granularity,
    fits_float32,
    get_neighbor_indices,
    round_half_away,
    round_points,
)

# Half a step for rounding, and an eighth for weights of 11 bits on each axis, as XNNPACK has.
EIGHT_BIT_ERROR = 0.625
# The step, perhaps as the reciprocal of a rounded scale, then one product and one sum.
COORDINATE_ROUNDINGS = 4


def get_image_axes(case: Case) -> tuple[int, int]:
    return (2, 3) if case.attrs["layout"] == "NCHW" else (1, 2)


def compute_positions(case: Case, length: int, result_length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `(i + offset) * step` for each output index, and its float32 error bound."""
    if case.attrs["align_corners"] and result_length > 1:
        span, count = length - 1, result_length - 1
    else:
        span, count = length, result_length
    index = np.arange(result_length) + (0.5 if case.attrs["half_pixel_centers"] else 0.0)
    position = index * span / count
    exact = fits_float32(position) & fits_float32(span / count)
    return position, np.where(exact, 0, COORDINATE_ROUNDINGS * ROUNDOFF * position)


def compute_accepted_nearest(
    case: Case, shape: tuple[int, ...], *, to_pixel: Sequence[Rounding] = ()
) -> Candidates:
    """Return the right outputs. `to_pixel` overrides how a position may select its pixel."""
    x = case.inputs["x"]
    to_pixel = to_pixel or [round_half_away if case.attrs["align_corners"] else np.floor]
    axes = get_image_axes(case)

    def get_source_indices(axis: int) -> list[np.ndarray]:
        position, point_error = compute_positions(case, x.shape[axis], shape[axis])
        ends = position - point_error, position + point_error
        return [indices.astype(np.intp) for indices in round_points(ends, to_pixel)]

    return Candidates(
        [
            x.take(rows, axes[0], mode="clip").take(columns, axes[1], mode="clip")
            for rows, columns in product(*map(get_source_indices, axes))
        ]
    )


def compute_accepted_bilinear(
    case: Case, shape: tuple[int, ...], *, to_integer: Rounding | None = None
) -> Interval:
    """Return the right outputs. `to_integer` prescribes the rounding of integer results."""
    return compute_in_blocks(
        shape, lambda block: _compute_bilinear_block(case, shape, block, to_integer)
    )


@np.errstate(all="ignore")
def _compute_bilinear_block(
    case: Case, shape: tuple[int, ...], block: Block, to_integer: Rounding | None
) -> Interval:
    axes, block_shape = get_image_axes(case), get_block_shape(block)
    x = case.inputs["x"][tuple(slice(None) if i in axes else s for i, s in enumerate(block))]
    ideal = smallest = largest = x.astype(np.float64)
    point_error, weight_granularity = np.zeros(()), np.ones(())
    for axis in sorted(axes, key=lambda axis: block_shape[axis] / x.shape[axis]):
        positions = compute_positions(case, x.shape[axis], shape[axis])
        point, shift_error = (values[block[axis]] for values in positions)
        if case.attrs["half_pixel_centers"]:
            point -= 0.5
            shift_error = np.where(shift_error > 0, shift_error + ROUNDOFF / 2, 0)
        along = (-1, *[1] * (3 - axis))
        if x.dtype == np.int16 or to_integer:
            # Computed before clamping: a kernel may clamp the taps instead of the point.
            weight_granularity = weight_granularity * np.minimum(
                compute_granularity(point), 1
            ).reshape(along)
        point = np.minimum(np.maximum(point, 0), x.shape[axis] - 1)
        before = np.floor(point)
        weight = (point - before).reshape(along)
        start, end = (_gather_pixels(ideal, index, axis) for index in (before, np.ceil(point)))
        ideal = start + (end - start) * weight
        near = get_neighbor_indices(point, shift_error)
        smallest = reduce(np.minimum, (_gather_pixels(smallest, index, axis) for index in near))
        largest = reduce(np.maximum, (_gather_pixels(largest, index, axis) for index in near))
        point_error = point_error + shift_error.reshape(along)
    blend = BlendBounds(ideal, smallest, largest, point_error, weight_granularity)
    fixed_point_error = EIGHT_BIT_ERROR if x.itemsize == 1 and not to_integer else 0
    return compute_blend_interval(blend, x.dtype, to_integer or round_half_away, fixed_point_error)


def _gather_pixels(images: np.ndarray, index: np.ndarray, axis: int) -> np.ndarray:
    return images.take(index.astype(np.intp), axis, mode="clip")
