"""Sampling and renumbering of axis attributes."""

from collections.abc import Iterable

import numpy as np

from conformance.generation.extremes import (
    draw_int32_outside,
)
from conformance.generation.sampler import Sampler


def draw_axis(sampler: Sampler, rank: int) -> int:
    """Draw one of `rank` axes. The last one, which has its own kernels, is twice as likely."""
    return sampler.draw_stratified("axis", [*range(rank), rank - 1])


def draw_axis_signs(sampler: Sampler, axes: Iterable[int], rank: int) -> list[int]:
    """Return `axes`, in some cases with negative indices into `rank` axes."""
    if not sampler.draw_feature("negative_axis", (False, False, False, True)):
        return list(axes)
    return [axis if sampler.draw_chance(4) else axis - rank for axis in axes]


def draw_invalid_axis(sampler: Sampler, rank: int) -> int:
    return draw_int32_outside(sampler, -rank, rank - 1)


def draw_axis_alias(sampler: Sampler, axis: int, rank: int) -> int:
    return axis % rank - sampler.choose((0, rank))


def drop_axis(array: np.ndarray, axis: int) -> np.ndarray:
    if array.size:
        return np.asarray(array.take(0, axis))
    return np.zeros(np.delete(array.shape, axis), array.dtype)


def renumber_axes(axes: Iterable[int], dropped: int, rank: int) -> list[int]:
    """Renumber `axes` after axis `dropped` of `rank` is removed, preserving their signs."""
    return [
        axis - (axis > dropped) if axis >= 0 else axis + (axis + rank < dropped)
        for axis in axes
        if axis not in (dropped, dropped - rank)
    ]
