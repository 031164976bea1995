"""The sampling geometry of both resize ops, following Android NNAPI."""

from collections.abc import Sequence

import numpy as np

from reference_ops._constraints import Shape, require

# The row axis and column axis of each layout.
IMAGE_AXES = {"NHWC": (1, 2), "NCHW": (2, 3)}


def infer_resized_shape(
    x: np.ndarray,
    size: Sequence[int] | None,
    scale: Sequence[float] | None,
    layout: str,
    align_corners: bool,
    half_pixel_centers: bool,
) -> Shape:
    require(x.ndim == 4, "rank", "x must have rank 4")
    require(layout in IMAGE_AXES, "layout", "layout must be NHWC or NCHW")
    require(all(x.shape[1:]), "empty_image", "only the batch may be empty")
    require(
        not (align_corners and half_pixel_centers),
        "both_flags",
        "align_corners and half_pixel_centers exclude each other",
    )
    given = [pair for pair in (size, scale) if pair is not None]
    require(len(given) == 1, "size_or_scale", "give exactly one of size and scale")
    require(len(given[0]) == 2, "size_length", "size or scale must be (height, width)")
    shape = list(x.shape)
    for axis, value in zip(IMAGE_AXES[layout], given[0], strict=True):
        length = value if scale is None else scale_length(x.shape[axis], value, x.dtype)
        require(0 < length < np.inf, "size_not_positive", "the result size must be positive")
        shape[axis] = int(length)
    return tuple(shape)


@np.errstate(over="ignore")
def scale_length(length: int, scale: float, dtype: np.dtype) -> float:
    factor = np.float16(scale) if dtype == np.float16 else scale
    return float(np.floor(np.float32(length) * np.float32(factor)))


def compute_step(length: int, result_length: int, align_corners: bool) -> np.float32:
    if align_corners and result_length > 1:
        return np.float32(length - 1) / np.float32(result_length - 1)
    return np.float32(length) / np.float32(result_length)
