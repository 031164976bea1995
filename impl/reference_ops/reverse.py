"""Reversal of axes, following TensorFlow's ReverseV2."""

from collections.abc import Sequence

import numpy as np

from reference_ops._constraints import Shape
from reference_ops._indexing import resolve_distinct_axes


def reverse(x: np.ndarray, *, axes: Sequence[int]) -> np.ndarray:
    """On each listed axis of size n, element i moves to `n - 1 - i`."""
    result = np.empty(infer_shape(x, axes=axes), x.dtype)
    result[...] = np.flip(x, tuple(axes))
    return result


def infer_shape(x: np.ndarray, *, axes: Sequence[int]) -> Shape:
    resolve_distinct_axes(axes, x.ndim)
    return x.shape
