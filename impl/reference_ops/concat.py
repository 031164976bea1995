"""Tensors joined along one axis, following TensorFlow's `tf.concat`."""

import numpy as np

from reference_ops._constraints import Shape, require
from reference_ops._indexing import resolve_axis


def concat(*xs: np.ndarray, axis: int = 0) -> np.ndarray:
    """Along axis, each tensor starts where the one before it ends."""
    result = np.empty(infer_shape(*xs, axis=axis), xs[0].dtype)
    return np.concatenate(xs, axis, out=result)


def infer_shape(*xs: np.ndarray, axis: int = 0) -> Shape:
    require(xs, "no_inputs", "give at least one tensor")
    first = xs[0]
    require(all(x.dtype == first.dtype for x in xs), "dtype_mismatch", "dtypes must be equal")
    require(all(x.ndim == first.ndim for x in xs), "rank_mismatch", "ranks must be equal")
    axis = resolve_axis(axis, first.ndim)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    require(
        all(x.shape == (*before, x.shape[axis], *after) for x in xs),
        "axis_mismatch",
        "sizes must be equal on every axis but the joined one",
    )
    return (*before, sum(x.shape[axis] for x in xs), *after)
