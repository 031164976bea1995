"""The same elements under another shape, after TensorFlow's Reshape."""

import math
from collections.abc import Sequence

import numpy as np

from reference_ops._constraints import Shape, require


def reshape(x: np.ndarray, *, shape: Sequence[int]) -> np.ndarray:
    """The elements of `x` in row-major order. A size of -1 is inferred from the element count."""
    return x.copy().reshape(infer_shape(x, shape=shape))


def infer_shape(x: np.ndarray, *, shape: Sequence[int]) -> Shape:
    require(all(size >= -1 for size in shape), "negative_size", "each size must be at least -1")
    known_sizes = [size for size in shape if size != -1]
    require(len(shape) - len(known_sizes) <= 1, "two_inferred", "at most one size may be -1")
    known_count = math.prod(known_sizes)
    require(
        known_count > 0 or -1 not in shape,
        "ambiguous_size",
        "a size of -1 cannot be inferred if another size is 0",
    )
    result = tuple(x.size // known_count if size == -1 else size for size in shape)
    require(
        math.prod(result) == x.size,
        "element_count",
        f"shape {list(shape)} cannot hold the {x.size} elements of x",
    )
    return result
