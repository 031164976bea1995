"""Slices picked along one axis, following TensorFlow's GatherV2."""

from math import prod

import numpy as np

from reference_ops._constraints import Shape, require
from reference_ops._indexing import (
    require_in_range,
    require_integers,
    reshape_to_rows,
    resolve_axis,
)


def gather(x: np.ndarray, indices: np.ndarray, *, axis: int = 0, batch_dims: int = 0) -> np.ndarray:
    """`result[batch, outer, k, inner] = x[batch, outer, indices[batch, k], inner]`."""
    shape = infer_shape(x, indices, axis=axis, batch_dims=batch_dims)
    axis, batch_dims = resolve_axes(x, indices, axis, batch_dims)
    batch, outer = prod(x.shape[:batch_dims]), prod(x.shape[batch_dims:axis])
    first_rows = np.arange(batch * outer).reshape(batch, outer, 1) * x.shape[axis]
    rows = first_rows + reshape_to_rows(indices, batch_dims).astype(np.intp)[:, None]
    return reshape_to_rows(x, axis + 1).take(rows, 0).reshape(shape)


def resolve_axes(x: np.ndarray, indices: np.ndarray, axis: int, batch_dims: int) -> tuple[int, int]:
    """Return both as non-negative values. A negative `batch_dims` is relative to `indices`."""
    require(
        abs(batch_dims) <= indices.ndim,
        "batch_dims_out_of_range",
        "batch_dims must lie between minus and plus the rank of indices",
    )
    return resolve_axis(axis, x.ndim), batch_dims + indices.ndim if batch_dims < 0 else batch_dims


def infer_shape(x: np.ndarray, indices: np.ndarray, *, axis: int = 0, batch_dims: int = 0) -> Shape:
    require_integers(indices)
    axis, batch_dims = resolve_axes(x, indices, axis, batch_dims)
    require(batch_dims <= axis, "axis_in_batch", "axis must come after the batch axes")
    require(
        x.shape[:batch_dims] == indices.shape[:batch_dims],
        "batch_mismatch",
        "x and indices must agree on the batch axes",
    )
    require_in_range(indices, x.shape[axis])
    return (*x.shape[:axis], *indices.shape[batch_dims:], *x.shape[axis + 1 :])
