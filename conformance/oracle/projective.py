"""The accepted outputs of the projective transform."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import is_integer
from conformance.oracle.accepted import AcceptedValues, Candidates, Interval
from conformance.oracle.blocks import Block, compute_in_blocks, get_block_shape
from conformance.oracle.rounding import (
    FLOAT32_MAX,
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

MAX_POINT_ERROR = 0.25
# Internal fill modes. `wrap` clamps at the seam between two periods; this one samples across it.
_TILED = "tiled"
# What TensorFlow's kernel does for `wrap`.
_NONPERIODIC_WRAP = "nonperiodic_wrap"


class SamplePoints(NamedTuple):
    """One coordinate of each output pixel's sample point, with its rounding error bound."""

    value: np.ndarray
    point_error: np.ndarray


def compute_accepted_nonperiodic_wrap(case: Case, shape: tuple[int, ...]) -> AcceptedValues:
    """Return the outputs of a kernel whose only fault is TensorFlow's `wrap`."""
    return compute_accepted_transform(case, shape, is_periodic=False)


def compute_accepted_transform(
    case: Case,
    shape: tuple[int, ...],
    *,
    is_periodic: bool = True,
    to_pixel: Sequence[Rounding] = (round_half_away,),
    to_integer: Rounding = np.trunc,
) -> AcceptedValues:
    """Return the right outputs of `case`, whose result has `shape`.

    Args:
        case: A valid case.
        shape: Its output shape.
        is_periodic: If false, `wrap` is that of TensorFlow's kernel.
        to_pixel: How a point may select its nearest pixel.
        to_integer: The rounding of integer results.
    """
    modes = [case.attrs["fill_mode"]]
    if modes == ["wrap"] and not is_periodic:
        modes = [_NONPERIODIC_WRAP]
    elif modes == ["wrap"] and case.inputs["x"].size:
        modes.append(_TILED)
    return compute_in_blocks(
        shape, lambda block: _compute_accepted_block(case, block, modes, to_pixel, to_integer)
    )


@np.errstate(all="ignore")
def _compute_accepted_block(
    case: Case, block: Block, modes: list[str], to_pixel: Sequence[Rounding], to_integer: Rounding
) -> AcceptedValues:
    x = case.inputs["x"][block[0], :, :, block[3]]
    fill = np.float32(case.attrs["fill_value"]).astype(x.dtype)
    (rows, columns), filled, free = _locate_points(case, block)
    free = np.broadcast_to(free[..., None], get_block_shape(block))
    if case.attrs["interpolation"] == "nearest":
        bordered = _add_border(x, fill)
        candidates = [
            np.where(filled[..., None], fill, _read_pixels(bordered, row, column))
            for mode in modes
            for row, column in product(
                _find_nearest(rows, x.shape[1], mode, to_pixel),
                _find_nearest(columns, x.shape[2], mode, to_pixel),
            )
        ]
        return Candidates(candidates, free)
    weight_granularity = np.ones(())
    if is_integer(x.dtype):
        # Computed before folding: a kernel may fold the taps instead of the point.
        weight_granularity = np.minimum(compute_granularity(rows.value), 1) * np.minimum(
            compute_granularity(columns.value), 1
        )
    first, *others = (
        _bound_bilinear(x, fill, mode, filled, weight_granularity, to_integer, *branch)
        for mode in modes
        for branch in product(
            _fold_branches(rows, x.shape[1], mode), _fold_branches(columns, x.shape[2], mode)
        )
    )
    for other in others:
        first = replace(
            first,
            low=np.minimum(first.low, other.low),
            high=np.maximum(first.high, other.high),
            free=first.free | other.free,
        )
    return replace(first, free=first.free | free)


def _locate_points(case: Case, block: Block) -> tuple[list[SamplePoints], np.ndarray, np.ndarray]:
    """Return the row and column points, the mask of fill pixels and the mask of free pixels."""
    x, mode = case.inputs["x"], case.attrs["fill_mode"]
    transforms = case.inputs["transforms"]
    transforms = (transforms if len(transforms) == 1 else transforms[block[0]]).astype(np.float64)
    a, b, c = np.hstack([transforms, np.ones((len(transforms), 1))]).T.reshape(3, 3, -1)
    k, k_error = _evaluate_linear(c, block)
    filled = (k == 0) & (k_error == 0) | (0 in x.shape[1:3])
    k_may_vanish = abs(k) <= k_error
    free, points = k_may_vanish, []
    for terms, n in ((b, x.shape[1]), (a, x.shape[2])):
        top, top_error = _evaluate_linear(terms, block)
        value = top / k
        exact = (top_error == 0) & (k_error == 0) & fits_float32(value) & (value * k == top)
        inherited = (top_error + abs(value) * k_error) / (abs(k) - k_error)
        # The quotient may be a product with a rounded reciprocal.
        point_error = np.where(exact, 0, inherited + 2 * ROUNDOFF * abs(value))
        if mode in ("reflect", "wrap"):
            reach = 2 * (abs(value) + 2 * n) * ROUNDOFF
            folds = (value - point_error < 0) | (value + point_error > n - 1)
            point_error = point_error + np.where(
                folds & ~(exact & (2 * reach <= np.minimum(compute_granularity(value), 1))),
                2 * reach,
                0,
            )
        unbounded = ~(point_error < MAX_POINT_ERROR) | k_may_vanish
        if unbounded.any():
            outside = abs(top) - top_error > (n + 1) * (abs(k) + k_error)
            if mode == "constant":
                filled = filled | outside
            clamped = outside & (mode == "nearest") & (abs(value) < FLOAT32_MAX)
            free = free | unbounded & ~clamped
            value = np.where(unbounded, np.copysign(n + 1, value), value)
            # Far outside, the fill is still blended with weights that round, unless k is zero.
            point_error = np.where(unbounded, ROUNDOFF * (k != 0), point_error)
        points.append(SamplePoints(value, point_error))
    return points, filled, free & ~filled


def _evaluate_linear(terms: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Return `p * column + q * row + r` per pixel, and its float32 error bound in any order."""
    p, q, r = terms[:, :, None, None]
    p_unit, q_unit, r_unit = compute_granularity(terms)[:, :, None, None]
    rows = np.arange(block[1].start, block[1].stop)[:, None]
    columns = np.arange(block[2].start, block[2].stop)
    size = abs(p) * columns + (abs(q) * rows + abs(r))
    granularity = np.minimum(
        np.where(columns, p_unit, np.inf), np.minimum(np.where(rows, q_unit, np.inf), r_unit)
    )
    # Multiples of one power of two, none past 2^24 of it, add up without rounding.
    error = np.where(size * ROUNDOFF <= granularity, 0, 3 * ROUNDOFF * size)
    return p * columns + (q * rows + r), np.where(size < FLOAT32_MAX, error, np.inf)


def _fold_coordinates(c: np.ndarray, n: int, mode: str) -> np.ndarray:
    if mode in ("constant", _TILED):
        return c
    if n <= 1:
        return np.zeros_like(c)
    if mode == "reflect":
        c = (n - 0.5) - abs((c + 0.5) % (2 * n) - n)
    elif mode == "wrap":
        c = c % n
    elif mode == _NONPERIODIC_WRAP:
        below = c + n * (np.trunc(-c / (n - 1)) + 1)
        c = np.where(c < 0, below, np.where(c > n - 1, c - n * np.trunc(c / (n - 1)), c))
    return np.minimum(np.maximum(c, 0), n - 1)


def _fold_endpoints(points: SamplePoints, n: int, mode: str) -> list[np.ndarray]:
    return [
        _fold_coordinates(points.value + point_error, n, mode)
        for point_error in (-points.point_error, points.point_error)
    ]


def _find_nearest(
    points: SamplePoints, n: int, mode: str, to_pixel: Sequence[Rounding]
) -> list[np.ndarray]:
    """Return the distinct arrays of pixel indices that the points may round to."""
    ends = _fold_endpoints(points, n, mode)
    if mode != _TILED:
        return round_points(ends, to_pixel)
    # A negative tie rounds down before it is wrapped, and up after.
    pixels = round_points([*ends, *(end % n for end in ends)], to_pixel)
    return round_points(pixels, [lambda pixel: pixel % n])


def _fold_branches(points: SamplePoints, n: int, mode: str) -> list[SamplePoints]:
    """Return the folded points, on both sides of any `wrap` discontinuity within the error."""
    centre = _fold_coordinates(points.value, n, mode)
    if mode in ("wrap", _NONPERIODIC_WRAP):
        ends = _fold_endpoints(points, n, mode)
        jumps = abs(ends[0] - ends[1]) > 3 * points.point_error
        if jumps.any():
            point_error = np.where(jumps, 2 * points.point_error, points.point_error)
            return [SamplePoints(np.where(jumps, end, centre), point_error) for end in ends]
    return [SamplePoints(centre, points.point_error)]


def _add_border(x: np.ndarray, fill: np.generic | float) -> np.ndarray:
    batch, height, width, channels = x.shape
    bordered = np.full((batch, height + 2, width + 2, channels), fill)
    bordered[:, 1:-1, 1:-1] = x
    return bordered


def _read_pixels(bordered: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return _gather_pixels(
        bordered,
        _compute_row_offsets(bordered, rows) + _get_bordered_index(columns, bordered.shape[2]),
    )


def _get_bordered_index(whole: np.ndarray, bordered_length: int) -> np.ndarray:
    return np.minimum(np.maximum(whole + 1, 0), bordered_length - 1).astype(np.intp)


def _compute_row_offsets(bordered: np.ndarray, rows: np.ndarray) -> np.ndarray:
    batch, height, width, _ = bordered.shape
    return (np.arange(batch)[:, None, None] * height + _get_bordered_index(rows, height)) * width


def _gather_pixels(bordered: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    batch, height, width, channels = bordered.shape
    return bordered.reshape(batch * height * width, channels).take(offsets, 0)


def _bound_bilinear(
    x: np.ndarray,
    fill: np.generic,
    mode: str,
    filled: np.ndarray,
    weight_granularity: np.ndarray,
    to_integer: Rounding,
    rows: SamplePoints,
    columns: SamplePoints,
) -> Interval:
    outside = float(fill.astype(np.float64))
    bordered = _add_border(x, outside)
    if mode != "constant" and abs(outside) <= FLOAT32_MAX / 2 and x.size:
        # Such a fill is only ever read with weight zero, so it must not widen the bounds.
        bordered[:, [0, -1]] = bordered[:, [1, -2]]
        bordered[:, :, [0, -1]] = bordered[:, :, [1, -2]]
    top, left = np.floor(rows.value), np.floor(columns.value)
    down, across = (rows.value - top)[..., None], (columns.value - left)[..., None]

    def gather_grid(row_taps: list[np.ndarray], column_taps: list[np.ndarray]) -> list[np.ndarray]:
        if mode == _TILED:
            row_taps = [row % x.shape[1] for row in row_taps]
            column_taps = [column % x.shape[2] for column in column_taps]
        starts = [_compute_row_offsets(bordered, row) for row in row_taps]
        steps = [_get_bordered_index(column, bordered.shape[2]) for column in column_taps]
        return [_gather_pixels(bordered, start + step) for start, step in product(starts, steps)]

    a, b, c, d = gather_grid([top, np.ceil(rows.value)], [left, np.ceil(columns.value)])
    upper, lower = a + (b - a) * across, c + (d - c) * across
    near = gather_grid(get_neighbor_indices(*rows), get_neighbor_indices(*columns))
    values = [upper + (lower - upper) * down, reduce(np.minimum, near), reduce(np.maximum, near)]
    point_error = rows.point_error + columns.point_error
    if filled.any():
        values = [np.where(filled[..., None], outside, each) for each in values]
    ideal, smallest, largest = values
    blend = BlendBounds(
        ideal, smallest, largest, point_error[..., None], weight_granularity[..., None]
    )
    return compute_blend_interval(blend, x.dtype, to_integer)
