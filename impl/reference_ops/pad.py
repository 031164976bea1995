"""Edge and interior padding, following the StableHLO specification."""

from collections.abc import Sequence

import numpy as np

from reference_ops._constraints import Shape, require


def pad(
    x: np.ndarray,
    padding_value: np.ndarray,
    *,
    low: Sequence[int],
    high: Sequence[int],
    interior: Sequence[int],
) -> np.ndarray:
    """Element i of each axis moves to `low + i * (interior + 1)`, or is cropped if outside."""
    shape = infer_shape(x, padding_value, low=low, high=high, interior=interior)
    result = np.full(shape, padding_value, x.dtype)
    axes = [compute_copy_slices(*axis) for axis in zip(x.shape, low, interior, shape, strict=True)]
    result[tuple(target for _, target in axes)] = x[tuple(source for source, _ in axes)]
    return result


def compute_copy_slices(
    size: int, low: int, interior: int, result_size: int
) -> tuple[slice, slice]:
    """Return the source and destination slices of the uncropped elements on one axis."""
    step = interior + 1
    first = max(0, -(low // step))
    stop = min(size, -((low - result_size) // step))
    count = max(stop - first, 0)
    start = low + first * step
    return slice(first, first + count), slice(start, start + count * step, step)


def infer_shape(
    x: np.ndarray,
    padding_value: np.ndarray,
    *,
    low: Sequence[int],
    high: Sequence[int],
    interior: Sequence[int],
) -> Shape:
    value = np.asarray(padding_value)
    require(value.ndim == 0, "padding_rank", "padding_value must have rank 0")
    require(value.dtype == x.dtype, "padding_dtype", "padding_value must have x's dtype")
    require(
        len(low) == len(high) == len(interior) == x.ndim,
        "entry_count",
        "low, high and interior need one entry per axis",
    )
    require(all(gap >= 0 for gap in interior), "negative_interior", "interior must be at least 0")
    shape = tuple(
        n + before + after + max(n - 1, 0) * gap
        for n, before, after, gap in zip(x.shape, low, high, interior, strict=True)
    )
    require(all(n >= 0 for n in shape), "negative_size", "padding leaves an axis a negative size")
    return shape
