"""Repetition of a tensor along each axis, following TensorFlow's Tile."""

from collections.abc import Sequence

import numpy as np

from reference_ops._constraints import Shape, require


def tile(x: np.ndarray, *, multiples: Sequence[int]) -> np.ndarray:
    """`result[i] = x[i % x.shape]`."""
    result = np.empty(infer_shape(x, multiples=multiples), x.dtype)
    # Each axis splits into (which copy, where in the copy), and x is broadcast over the first.
    split = [size for pair in zip(multiples, x.shape, strict=True) for size in pair]
    result.reshape(split)[...] = np.expand_dims(x, tuple(range(0, len(split), 2)))
    return result


def infer_shape(x: np.ndarray, *, multiples: Sequence[int]) -> Shape:
    require(len(multiples) == x.ndim, "entry_count", "multiples needs one entry per axis")
    require(all(m >= 0 for m in multiples), "negative_multiple", "multiples must be at least 0")
    return tuple(n * m for n, m in zip(x.shape, multiples, strict=True))
