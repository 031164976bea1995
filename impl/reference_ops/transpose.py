"""Permutation of axes, following TensorFlow's Transpose."""

from collections.abc import Sequence

import numpy as np

from reference_ops._constraints import Shape, require
from reference_ops._indexing import resolve_distinct_axes


def transpose(x: np.ndarray, *, permutation: Sequence[int]) -> np.ndarray:
    """Axis i of the result is axis `permutation[i]` of x."""
    infer_shape(x, permutation=permutation)
    return x.transpose(permutation).copy()


def infer_shape(x: np.ndarray, *, permutation: Sequence[int]) -> Shape:
    require(len(permutation) == x.ndim, "entry_count", "permutation needs one entry per axis")
    return tuple(x.shape[axis] for axis in resolve_distinct_axes(permutation, x.ndim))
