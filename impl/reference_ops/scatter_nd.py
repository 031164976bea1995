"""Slices summed into zeros, following TensorFlow's ScatterNd."""

from collections.abc import Sequence

import numpy as np

from reference_ops._constraints import Shape, require
from reference_ops._indexing import compute_row_indices, infer_selection_shape, reshape_to_rows


@np.errstate(invalid="ignore", over="ignore")
def scatter_nd(indices: np.ndarray, updates: np.ndarray, *, shape: Sequence[int]) -> np.ndarray:
    """From zeros, `result[*indices[k]] += updates[k]` in order of k and in updates' dtype.

    Even a lone update is added, so -0.0 arrives as +0.0, as it does in TensorFlow.
    """
    result = np.zeros(infer_shape(indices, updates, shape=shape), updates.dtype)
    rows = reshape_to_rows(result, indices.shape[-1])
    np.add.at(
        rows, compute_row_indices(indices, result.shape), reshape_to_rows(updates, indices.ndim - 1)
    )
    return result


def infer_shape(indices: np.ndarray, updates: np.ndarray, *, shape: Sequence[int]) -> Shape:
    require(all(n >= 0 for n in shape), "negative_size", "shape must have no negative size")
    selected = infer_selection_shape(indices, tuple(shape))
    require(updates.ndim >= 1, "updates_rank", "updates must have at least rank 1")
    require(updates.shape == selected, "updates_shape", f"updates must have shape {selected}")
    require(all(shape) or indices.size == 0, "empty_result", "an empty result takes no indices")
    return tuple(shape)
