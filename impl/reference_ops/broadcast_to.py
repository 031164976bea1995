"""Broadcasting by NumPy's rule, which TFLite's BROADCAST_TO shares."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from reference_ops._constraints import Shape, require


def broadcast_to(x: np.ndarray, *, shape: Sequence[int]) -> np.ndarray:
    """Repeat x along new leading axes and along its axes of size 1."""
    result = np.empty(infer_shape(x, shape=shape), x.dtype)
    result[...] = x
    return result


def infer_shape(x: np.ndarray, *, shape: Sequence[int]) -> Shape:
    require(all(isinstance(n, Integral) for n in shape), "shape_not_1d", "shape must be 1-D")
    require(all(n >= 0 for n in shape), "negative_size", "shape must have no negative size")
    require(len(shape) >= x.ndim, "rank_too_low", "shape must have at least x's rank")
    aligned = zip(x.shape, shape[len(shape) - x.ndim :], strict=True)
    require(
        all(n in (1, target) for n, target in aligned),
        "axis_mismatch",
        "each axis of x must be 1 or equal its target",
    )
    return tuple(shape)
