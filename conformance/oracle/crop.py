"""The accepted outputs of `crop_and_resize`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from conformance.core.case import Case
from conformance.oracle.accepted import AcceptedValues, Candidates, Interval, compare_bits
from conformance.oracle.blocks import Block, compute_in_blocks, get_block_shape
from conformance.oracle.rounding import (
    FLOAT32_MAX,
    ROUNDOFF,
    BlendBounds,
    Rounding,
    compute_blend_interval,
    fits_float32,
    get_neighbor_indices,
    round_half_away,
    round_points,
)

# The box's extent, its scaling, the step (perhaps by a reciprocal), one product and one sum.
COORDINATE_ROUNDINGS = 6
_FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True, slots=True)
class IntervalOrFill(Interval):
    """An interval that also accepts the bits of `fill` where `may_fill` is set."""

    may_fill: np.ndarray
    fill: np.ndarray

    def _matches_fill(self, actual: np.ndarray) -> np.ndarray:
        return self.may_fill & compare_bits(actual, self.fill)

    def find_mismatches(self, actual: np.ndarray) -> np.ndarray:
        return Interval.find_mismatches(self, actual) & ~self._matches_fill(actual)

    def compute_errors(self, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        error, ideal = Interval.compute_errors(self, actual)
        return np.where(self._matches_fill(actual), 0, error), ideal


class AxisSamples(NamedTuple):
    """Sample points per box and output index on one axis. `point` is clamped to the image."""

    point: np.ndarray
    point_error: np.ndarray
    may_be_inside: np.ndarray
    may_be_outside: np.ndarray


def may_overflow(first: np.ndarray, last: np.ndarray, n: int) -> np.ndarray:
    """Return whether float32 arithmetic on each span of an axis of size `n` can overflow."""
    largest = (abs(first) + abs(last)) * max(n - 1, 1)
    return largest * (1 + COORDINATE_ROUNDINGS * ROUNDOFF) > FLOAT32_MAX


def compute_axis_samples(first: np.ndarray, last: np.ndarray, n: int, count: int) -> AxisSamples:
    first, last = first[:, None], last[:, None]
    if count == 1:
        start, offset = first * (n - 1) / 2, last * (n - 1) / 2
        exact = fits_float32(first + last)
    else:
        extent = last - first
        step = extent * (n - 1) / (count - 1)
        start, offset = first * (n - 1), np.arange(count) * step
        exact = fits_float32(np.array([extent, extent * (n - 1), step])).all(0) | (offset == 0)
    point = start + offset
    exact = exact & fits_float32(start) & fits_float32(offset) & fits_float32(point)
    point_error = np.where(exact, 0, COORDINATE_ROUNDINGS * ROUNDOFF * (abs(start) + abs(offset)))
    low, high = point - point_error, point + point_error
    inside, outside = (high >= 0) & (low <= n - 1), (low < 0) | (high > n - 1)
    # An overflow makes a point infinite or NaN, which lies outside the image.
    outside |= may_overflow(first, last, n)
    return AxisSamples(
        np.minimum(np.maximum(point, 0), n - 1), point_error * inside, inside, outside
    )


def compute_accepted_crops(
    case: Case, shape: tuple[int, ...], *, to_pixel: Sequence[Rounding] = (round_half_away,)
) -> AcceptedValues:
    """Return the right outputs. `to_pixel` lists how a point may select its nearest pixel."""
    return compute_in_blocks(
        shape, lambda block: _compute_accepted_block(case, shape, block, to_pixel)
    )


@np.errstate(all="ignore")
def _compute_accepted_block(
    case: Case, shape: tuple[int, ...], block: Block, to_pixel: Sequence[Rounding]
) -> AcceptedValues:
    x, boxes, box_indices = case.inputs.values()
    x, boxes, box_indices = x[..., block[3]], boxes[block[0]], box_indices[block[0]]
    _, height, width, channels = x.shape
    top, left, bottom, right = boxes.astype(np.float64).T
    rows, columns = (
        AxisSamples(*(values[:, part] for values in samples))
        for samples, part in (
            (compute_axis_samples(top, bottom, height, shape[1]), block[1]),
            (compute_axis_samples(left, right, width, shape[2]), block[2]),
        )
    )
    fill = np.array(case.attrs["extrapolation_value"], np.float32)
    pixels = x.reshape(len(x) * height * width, channels)
    first_rows = box_indices.astype(np.intp)[:, None] * height

    def read_pixels(row: np.ndarray, column: np.ndarray) -> np.ndarray:
        """Gather pixels, broadcasting any axes before the box axis."""
        row = np.minimum(np.maximum(row, 0), height - 1).astype(np.intp) + first_rows
        column = np.minimum(np.maximum(column, 0), width - 1).astype(np.intp)
        return pixels.take(row[..., None] * width + column[..., None, :], 0)

    may_sample = _expand_rows(rows.may_be_inside) & _expand_columns(columns.may_be_inside)
    may_fill = _expand_rows(rows.may_be_outside) | _expand_columns(columns.may_be_outside)
    point_error = _expand_rows(rows.point_error) + _expand_columns(columns.point_error)
    # With an error this large, pixels outside the examined neighborhood may be sampled.
    unbounded = np.broadcast_to(may_sample & (point_error > 0.25), get_block_shape(block))
    if case.attrs["method"] == "nearest":
        candidates = [
            np.where(may_sample, read_pixels(row, column).astype(np.float32), fill)
            for row, column in product(
                _get_nearest_indices(rows, to_pixel), _get_nearest_indices(columns, to_pixel)
            )
        ]
        if (may_fill & may_sample).any():
            candidates.append(np.where(may_fill, fill, candidates[0]))
        return Candidates(candidates, unbounded if unbounded.any() else None)

    taps = read_pixels(_get_adjacent_indices(rows)[:, None], _get_adjacent_indices(columns)).astype(
        np.float64
    )
    upper, lower = taps[:, 0] + (taps[:, 1] - taps[:, 0]) * _expand_columns(columns.point % 1)
    ideal = upper + (lower - upper) * _expand_rows(rows.point % 1)
    near_rows, near_columns = (
        np.array(get_neighbor_indices(s.point, s.point_error)) for s in (rows, columns)
    )
    near = read_pixels(near_rows[:, None], near_columns)
    smallest, largest = (end((0, 1)).astype(np.float64) for end in (near.min, near.max))
    blend = compute_blend_interval(
        BlendBounds(ideal, smallest, largest, point_error, np.ones(())), _FLOAT32, np.trunc
    )
    low, high, ideal = (np.where(may_sample, a, fill) for a in (blend.low, blend.high, ideal))
    free = blend.free & may_sample | unbounded
    return IntervalOrFill(_FLOAT32, low, high, free, ideal, blend.magnitude, may_fill, fill)


def _expand_rows(values: np.ndarray) -> np.ndarray:
    return values[:, :, None, None]


def _expand_columns(values: np.ndarray) -> np.ndarray:
    return values[:, None, :, None]


def _get_adjacent_indices(axis: AxisSamples) -> np.ndarray:
    return np.array([np.floor(axis.point), np.ceil(axis.point)])


def _get_nearest_indices(axis: AxisSamples, to_pixel: Sequence[Rounding]) -> list[np.ndarray]:
    return round_points((axis.point - axis.point_error, axis.point + axis.point_error), to_pixel)
