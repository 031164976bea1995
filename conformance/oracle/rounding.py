"""Bounds on the float32 rounding error of coordinates and interpolation, computed in float64."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from conformance.core.dtypes import is_integer
from conformance.oracle.accepted import Interval

# The maximum relative error of one float32 operation.
ROUNDOFF = 2.0**-24
# Two nested blends round a weight, a difference, a product and a sum each, and a difference of
# taps can be twice the largest tap. The cast of a tap to float32 adds one more rounding.
BLEND_ROUNDINGS = 13
FLUSHED_SUBNORMALS = 4 * 2.0**-126
FLOAT32_MAX = float(np.finfo(np.float32).max)

# A monotonic function from real values to whole numbers.
Rounding = Callable[[np.ndarray], np.ndarray]


class BlendBounds(NamedTuple):
    """The quantities that bound a bilinear sample, per output element."""

    ideal: np.ndarray
    # The range of the pixels within one pixel of the sample point; not finite if one is not.
    smallest: np.ndarray
    largest: np.ndarray
    # The error bound of the sample point, summed over both axes.
    point_error: np.ndarray
    # The power of two of which every tap's weight is a multiple.
    weight_granularity: np.ndarray


def fits_float32(values: np.ndarray | float) -> np.ndarray:
    return np.float32(values).astype(np.float64) == values


def compute_granularity(values: np.ndarray) -> np.ndarray:
    """Return the largest power of two that divides each value; infinite for zero."""
    fraction, exponent = np.frexp(values)
    mantissa = (fraction * 2.0**53).astype(np.int64)
    return np.where(mantissa == 0, np.inf, np.ldexp(mantissa & -mantissa, exponent - 53))


def round_half_away(values: np.ndarray) -> np.ndarray:
    return np.trunc(values + np.copysign(np.nextafter(0.5, 0), values))


def round_points(points: Iterable[np.ndarray], roundings: Iterable[Rounding]) -> list[np.ndarray]:
    """Return the distinct results of applying each of `roundings` to each of `points`."""
    indices = (rounding(each) + 0.0 for each, rounding in product(points, roundings))
    return list({each.tobytes(): each for each in indices}.values())


def get_neighbor_indices(points: np.ndarray, point_error: np.ndarray) -> list[np.ndarray]:
    """Return the up to three indices within distance 1 of `points` +/- `point_error`."""
    return [np.ceil(points - point_error - 1), np.rint(points), np.floor(points + point_error + 1)]


def compute_blend_interval(
    blend: BlendBounds,
    dtype: np.dtype,
    to_integer: Rounding,
    fixed_point_error: float = 0,
) -> Interval:
    """Return the values of `dtype` to which a float32 interpolation within `blend` can round."""
    magnitude = np.maximum(-blend.smallest, blend.largest)
    free = ~(magnitude <= FLOAT32_MAX / 2)
    # The slope per pixel is at most the range of the neighboring pixels.
    shift_error = blend.point_error * (blend.largest - blend.smallest)
    rounded = BLEND_ROUNDINGS * ROUNDOFF * magnitude
    if not is_integer(dtype):
        tolerance = shift_error + rounded + FLUSHED_SUBNORMALS
        low, high = (
            (blend.ideal + s).astype(dtype).astype(np.float64) for s in (-tolerance, tolerance)
        )
        return Interval(dtype, low, high, free, blend.ideal, magnitude)
    exact = (blend.point_error == 0) & (2 * magnitude * ROUNDOFF <= blend.weight_granularity)
    tolerance = np.where(exact, 0, shift_error + rounded)
    if fixed_point_error:
        tolerance += fixed_point_error
        low, high = np.ceil(blend.ideal - tolerance), np.floor(blend.ideal + tolerance)
    else:
        low, high = to_integer(blend.ideal - tolerance), to_integer(blend.ideal + tolerance)
    if dtype.itemsize >= 4:
        # float32 can round past these dtypes' limits, where C leaves the cast undefined.
        free |= (low <= np.iinfo(dtype).min) | (high >= np.iinfo(dtype).max)
    return Interval(dtype, low, high, free, blend.ideal, magnitude)
