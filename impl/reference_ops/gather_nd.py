"""Slices picked by index vectors, following TensorFlow's GatherNd."""

import numpy as np

from reference_ops._constraints import Shape
from reference_ops._indexing import compute_row_indices, infer_selection_shape, reshape_to_rows


def gather_nd(x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`result[k] = x[*indices[k]]`, for each position k on all but the last axis of indices."""
    shape = infer_shape(x, indices)
    return (
        reshape_to_rows(x, indices.shape[-1])
        .take(compute_row_indices(indices, x.shape), 0)
        .reshape(shape)
    )


def infer_shape(x: np.ndarray, indices: np.ndarray) -> Shape:
    return infer_selection_shape(indices, x.shape)
