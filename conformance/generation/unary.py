"""Input values for the unary ops, softmax and the conversions."""

import math
from collections.abc import Sequence

import numpy as np

from conformance.core.dtypes import DTYPES
from conformance.generation.arithmetic import draw_uniform
from conformance.generation.sampler import Sampler
from conformance.generation.values import get_extreme_values

_FLOAT64 = DTYPES["float64"]
_STYLES = ("grid", *["typical"] * 4, "tails", "tails", "near_one", "any", "any")


@np.errstate(all="ignore")
def draw_function_arguments(sampler: Sampler, dtype: np.dtype, shape: Sequence[int]) -> np.ndarray:
    """Draw float values in one of the ranges in which approximations change their method.

    Args:
        sampler: The source of random choices.
        dtype: A float dtype.
        shape: The shape of the result.
    """
    style = sampler.draw_stratified("style", _STYLES)
    unit = draw_uniform(sampler, _FLOAT64, shape, -1, 1)
    if style == "grid":
        # These include each breakpoint of a piecewise function.
        values = np.rint(unit * 28) / 4
    elif style == "typical":
        values = unit * sampler.choose((4, 8, 1, 2, 2.0**-6))
    elif style == "tails":
        # exp overflows at 11.1 in float16, at 88.7 in float32 and at 709.8 in float64.
        values = unit * sampler.choose((12, 20, 92, 110, 750 if dtype == _FLOAT64 else 40))
    elif style == "near_one":
        values = 1 + unit * sampler.choose((2.0**-3, 2.0**-9))
    else:
        values = sampler.draw_data(dtype, shape)
    return insert_special_values(sampler, np.asarray(values).astype(dtype))


@np.errstate(invalid="ignore")
def insert_special_values(sampler: Sampler, values: np.ndarray) -> np.ndarray:
    """Return float `values`, in some cases with zeros, subnormals, infinities or NaN."""
    values, extremes = values.copy(), get_extreme_values(values.dtype)
    if values.size and sampler.draw_chance(5):
        for _ in range(sampler.draw_int(1, 4)):
            index = sampler.draw_int(0, values.size - 1)
            values.flat[index] = extremes[sampler.draw_int(0, len(extremes) - 1)]
    if not sampler.draw_feature("nonfinite", (False, True, True, True)):
        values[~np.isfinite(values)] = 1
    return values


@np.errstate(all="ignore")
def draw_logits(sampler: Sampler, dtype: np.dtype, shape: Sequence[int]) -> np.ndarray:
    """Draw float inputs of softmax: with a large offset per row, with a mask, or with neither."""
    spread = sampler.choose((4, 1, 10, 30, 2.0**-4, 100))
    values = draw_uniform(sampler, _FLOAT64, shape, -spread, spread)
    if sampler.draw_chance(3):
        # Without subtracting each row's own maximum, these overflow or underflow.
        bound = sampler.choose((30, 200, 2000))
        values = values + draw_uniform(sampler, _FLOAT64, [*shape[:-1], 1], -bound, bound)
    if values.size and sampler.draw_chance(4):
        # One logit per row dominates, so a maximum that omits it overflows the exponential.
        column = sampler.choose((0, -1, -1, sampler.draw_int(0, shape[-1] - 1)))
        values[..., column] += sampler.choose((20, 120, 1000))
    if sampler.draw_chance(4):
        # Attention masks random columns, or a run at either end of each row.
        start = draw_uniform(sampler, _FLOAT64, [*shape[:-1], 1], 0, shape[-1] - 1)
        is_leading = np.arange(shape[-1]) < start
        is_random = draw_uniform(sampler, _FLOAT64, shape, 0, 1) < 0.3
        is_masked = sampler.choose((is_random, is_leading, is_leading[..., ::-1]))
        values = np.where(is_masked, sampler.choose((-1e4, -1e9, -math.inf, -math.inf)), values)
    return insert_special_values(sampler, values.astype(dtype))
