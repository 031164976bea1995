"""A block overwritten at a run-time position, following the StableHLO specification."""

import numpy as np

from reference_ops._constraints import Shape, require
from reference_ops._indexing import require_integers


def dynamic_update_slice(
    x: np.ndarray, update: np.ndarray, start_indices: np.ndarray
) -> np.ndarray:
    """x with update written at `clamp(start_indices, 0, x.shape - update.shape)`."""
    shape = infer_shape(x, update, start_indices)
    axes = zip(start_indices.tolist(), update.shape, shape, strict=True)
    result = x.copy()
    result[tuple(compute_update_slice(*axis) for axis in axes)] = update
    return result


def compute_update_slice(start: int, update_size: int, size: int) -> slice:
    """Return the slice of one axis that the update overwrites."""
    first = min(max(start, 0), size - update_size)
    return slice(first, first + update_size)


def infer_shape(x: np.ndarray, update: np.ndarray, start_indices: np.ndarray) -> Shape:
    require(update.dtype == x.dtype, "update_dtype", "update must have x's dtype")
    require(update.ndim == x.ndim, "update_rank", "update must have x's rank")
    require(
        all(part <= n for part, n in zip(update.shape, x.shape, strict=True)),
        "update_too_large",
        "update must fit inside x",
    )
    require_integers(start_indices)
    require(
        start_indices.shape == (x.ndim,),
        "entry_count",
        "start_indices must be 1-D with one entry per axis",
    )
    return x.shape
