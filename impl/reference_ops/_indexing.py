"""Validation and resolution of axis attributes and index tensors."""

from collections.abc import Sequence
from math import prod

import numpy as np

from reference_ops._constraints import Shape, require


def resolve_axis(axis: int, rank: int) -> int:
    """Return `axis` as a non-negative index into `rank` axes."""
    require(-rank <= axis < rank, "axis_out_of_range", f"rank {rank} has no axis {axis}")
    return axis % rank


def resolve_distinct_axes(axes: Sequence[int], rank: int) -> list[int]:
    resolved = [resolve_axis(axis, rank) for axis in axes]
    require(len(set(resolved)) == len(resolved), "repeated_axis", "no axis may be listed twice")
    return resolved


def require_integers(indices: np.ndarray) -> None:
    require(indices.dtype.kind in "iu", "index_dtype", "indices must have an integer dtype")


def require_in_range(indices: np.ndarray, size: int) -> None:
    require(
        indices.size == 0 or (int(indices.min()) >= 0 and int(indices.max()) < size),
        "index_out_of_range",
        f"each index into an axis of size {size} must be at least 0 and below {size}",
    )


def infer_selection_shape(indices: np.ndarray, shape: Shape) -> Shape:
    """Return the shape that the index vectors along the last axis of `indices` select."""
    require(len(shape) >= 1, "rank", "the indexed tensor must have at least rank 1")
    require_integers(indices)
    require(indices.ndim >= 1, "indices_rank", "indices must have at least rank 1")
    depth = indices.shape[-1]
    require(depth <= len(shape), "index_depth", "an index vector has at most one entry per axis")
    for axis in range(depth):
        require_in_range(indices[..., axis], shape[axis])
    return (*indices.shape[:-1], *shape[depth:])


def reshape_to_rows(tensor: np.ndarray, leading_axes: int) -> np.ndarray:
    """Reshape `tensor` to a matrix with one row per index of its first `leading_axes` axes."""
    return tensor.reshape(prod(tensor.shape[:leading_axes]), prod(tensor.shape[leading_axes:]))


def compute_row_indices(indices: np.ndarray, shape: Shape) -> np.ndarray:
    """Return the row of `reshape_to_rows` that each index vector addresses in `shape`."""
    depth = indices.shape[-1]
    steps = np.array([prod(shape[axis + 1 : depth]) for axis in range(depth)], np.intp)
    return reshape_to_rows(indices, -1).astype(np.intp) @ steps
