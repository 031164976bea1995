"""Bilinear resize, following Android NNAPI."""

from collections.abc import Sequence

import numpy as np

from reference_ops._constraints import Shape, require_dtype
from reference_ops._resize import IMAGE_AXES, compute_step, infer_resized_shape
from reference_ops._sampling import compute_taps, lerp, round_half_away, split_row_blocks

DTYPES = ("float32", "float16", "uint8", "int8", "int16")


def resize_bilinear(
    x: np.ndarray,
    *,
    size: Sequence[int] | None = None,
    scale: Sequence[float] | None = None,
    layout: str = "NHWC",
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> np.ndarray:
    """Each output pixel blends the four input pixels around its sample point, in float32."""
    require_dtype(x, DTYPES)
    shape = infer_resized_shape(x, size, scale, layout, align_corners, half_pixel_centers)
    rows, columns = (
        compute_sample_points(x.shape[axis], shape[axis], align_corners, half_pixel_centers)
        for axis in IMAGE_AXES[layout]
    )
    if layout == "NHWC":
        return interpolate_images(x, rows, columns)
    planes = x.reshape(-1, *x.shape[2:], 1)
    return interpolate_images(planes, rows, columns).reshape(shape)


def compute_sample_points(
    length: int, result_length: int, align_corners: bool, half_pixel_centers: bool
) -> np.ndarray:
    """Return the input coordinate that each output index samples, along one axis."""
    i = np.arange(result_length, dtype=np.float32)
    step = compute_step(length, result_length, align_corners)
    point = (i + 0.5) * step - 0.5 if half_pixel_centers else i * step
    return np.minimum(np.maximum(point, 0), length - 1)


@np.errstate(invalid="ignore", over="ignore")
def interpolate_images(images: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Sample NHWC images on the grid of the given row and column points."""
    batch, height, width, channels = images.shape
    top, bottom, down = compute_taps(rows)
    left, right, across = compute_taps(columns)
    # With a row as one flat line of values, NumPy's inner loops are as long as the row.
    lines = np.ascontiguousarray(images).reshape(batch, height, width * channels)
    left, right = ((tap[:, None] * channels + np.arange(channels)).ravel() for tap in (left, right))
    across = across.repeat(channels)
    result = np.empty((batch, len(rows), len(across)), images.dtype)
    is_float32 = images.dtype == np.float32
    for block in split_row_blocks(len(rows), batch * max(width, len(columns)) * channels):
        upper, lower = (lines.take(tap[block], 1) for tap in (top, bottom))
        line = lerp(upper, lower, down[block, None], out=lower if is_float32 else None)
        # The taps are in range; `mode` only skips the bounds check.
        start, end = (line.take(tap, 2, mode="wrap") for tap in (left, right))
        blend = lerp(start, end, across, out=result[:, block] if is_float32 else end)
        if not is_float32:
            result[:, block] = blend if images.dtype.kind == "f" else round_half_away(blend)
    return result.reshape(batch, len(rows), len(columns), channels)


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
