"""A block read at a run-time position, after the StableHLO specification."""

from collections.abc import Sequence

import numpy as np

from reference_ops._constraints import Shape, require
from reference_ops._indexing import require_integers
from reference_ops.dynamic_update_slice import compute_update_slice


def dynamic_slice(
    x: np.ndarray, start_indices: np.ndarray, *, slice_sizes: Sequence[int]
) -> np.ndarray:
    """The block of `slice_sizes` at `clamp(start_indices, 0, x.shape - slice_sizes)`."""
    shape = infer_shape(x, start_indices, slice_sizes=slice_sizes)
    axes = zip(start_indices.tolist(), shape, x.shape, strict=True)
    return np.array(x[tuple(compute_update_slice(*axis) for axis in axes)], order="C")


def infer_shape(x: np.ndarray, start_indices: np.ndarray, *, slice_sizes: Sequence[int]) -> Shape:
    require_integers(start_indices)
    require(
        start_indices.shape == (x.ndim,) and len(slice_sizes) == x.ndim,
        "entry_count",
        "start_indices and slice_sizes must be 1-D with one entry per axis",
    )
    require(all(size >= 0 for size in slice_sizes), "negative_size", "each size must be at least 0")
    require(
        all(size <= length for size, length in zip(slice_sizes, x.shape, strict=True)),
        "slice_too_large",
        f"slice_sizes {list(slice_sizes)} must fit inside the shape {list(x.shape)}",
    )
    return tuple(slice_sizes)
