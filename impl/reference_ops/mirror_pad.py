"""Padding with a tensor's mirror image, following TensorFlow's MirrorPad."""

from collections.abc import Sequence

import numpy as np

from reference_ops._constraints import Shape, require

# The number of edge elements that each mode excludes from the reflection.
EDGE_OFFSETS = {"reflect": 1, "symmetric": 0}


def mirror_pad(
    x: np.ndarray, *, low: Sequence[int], high: Sequence[int], mode: str = "reflect"
) -> np.ndarray:
    """`a b c` padded by two is `c b a b c b a` with reflect and `b a a b c c b` with symmetric."""
    infer_shape(x, low=low, high=high, mode=mode)
    result = x.copy()
    for axis, n in enumerate(x.shape):
        if low[axis] or high[axis]:
            result = result.take(
                compute_source_indices(n, low[axis], high[axis], EDGE_OFFSETS[mode]), axis
            )
    return result


def compute_source_indices(n: int, low: int, high: int, skipped: int) -> np.ndarray:
    """Return the input index that each output index copies, along one axis."""
    i = np.arange(-low, n + high)
    return np.where(i < 0, skipped - 1 - i, np.where(i < n, i, 2 * n - 1 - skipped - i))


def infer_shape(
    x: np.ndarray, *, low: Sequence[int], high: Sequence[int], mode: str = "reflect"
) -> Shape:
    require(mode in EDGE_OFFSETS, "mode", "mode must be reflect or symmetric")
    require(len(low) == len(high) == x.ndim, "entry_count", "low and high need one entry per axis")
    require(all(n >= 0 for n in (*low, *high)), "negative_padding", "padding must be at least 0")
    axes = list(zip(x.shape, low, high, strict=True))
    require(
        all(max(before, after) <= n - EDGE_OFFSETS[mode] for n, before, after in axes),
        "padding_too_large",
        "an axis of size n takes at most n - 1 on a side with reflect, and n with symmetric",
    )
    return tuple(before + n + after for n, before, after in axes)
