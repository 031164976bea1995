"""Nearest-neighbour resize, following Android NNAPI."""

from collections.abc import Sequence

import numpy as np

from reference_ops._constraints import Shape, require_dtype
from reference_ops._resize import IMAGE_AXES, compute_step, infer_resized_shape
from reference_ops._sampling import round_half_away

DTYPES = ("float32", "float16", "uint8", "int8", "int16", "int32")


def resize_nearest(
    x: np.ndarray,
    *,
    size: Sequence[int] | None = None,
    scale: Sequence[float] | None = None,
    layout: str = "NHWC",
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> np.ndarray:
    """Each output pixel copies one input pixel."""
    require_dtype(x, DTYPES)
    shape = infer_resized_shape(x, size, scale, layout, align_corners, half_pixel_centers)
    # The axis that shrinks most goes first, so the intermediate is never the largest array.
    for axis in sorted(IMAGE_AXES[layout], key=lambda axis: shape[axis] / x.shape[axis]):
        x = x.take(
            compute_source_indices(x.shape[axis], shape[axis], align_corners, half_pixel_centers),
            axis,
        )
    return x


def compute_source_indices(
    length: int, result_length: int, align_corners: bool, half_pixel_centers: bool
) -> np.ndarray:
    """Return the input index that each output index copies, along one axis."""
    i = np.arange(result_length, dtype=np.float32)
    step = compute_step(length, result_length, align_corners)
    point = (i + 0.5) * step if half_pixel_centers else i * step
    index = round_half_away(point) if align_corners else np.floor(point)
    return np.minimum(index.astype(np.intp), length - 1)


def infer_shape(
    x: np.ndarray,
    *,
    size: Sequence[int] | None = None,
    scale: Sequence[float] | None = None,
    layout: str = "NHWC",
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Shape:
    require_dtype(x, DTYPES)
    return infer_resized_shape(x, size, scale, layout, align_corners, half_pixel_centers)
