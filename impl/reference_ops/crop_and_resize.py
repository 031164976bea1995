"""Image regions resampled to one size, following TensorFlow's CropAndResize."""

from collections.abc import Sequence

import numpy as np

from reference_ops._constraints import Shape, require, require_dtype
from reference_ops._indexing import require_in_range, require_integers
from reference_ops._sampling import compute_taps, lerp, round_half_away, split_row_blocks

DTYPES = ("float32", "uint8", "uint16", "int8", "int16", "int32", "int64", "float16", "float64")


@np.errstate(all="ignore")
def crop_and_resize(
    x: np.ndarray,
    boxes: np.ndarray,
    box_indices: np.ndarray,
    *,
    crop_size: Sequence[int],
    method: str = "bilinear",
    extrapolation_value: float = 0,
) -> np.ndarray:
    """Each box samples its image on a grid from corner to corner. The result is float32."""
    shape = infer_shape(x, boxes, box_indices, crop_size=crop_size, method=method)
    count, height, width, channels = shape
    result = np.empty(shape, np.float32)
    for block in split_row_blocks(count, height * width * channels):
        top, left, bottom, right = boxes[block].T[:, :, None, None]
        rows, row_inside = compute_sample_points(
            top, bottom, x.shape[1], np.arange(height)[:, None]
        )
        columns, column_inside = compute_sample_points(left, right, x.shape[2], np.arange(width))
        result[block] = METHODS[method](x, box_indices[block, None, None], rows, columns)
        result[block][~(row_inside & column_inside)] = extrapolation_value
    return result


def compute_sample_points(
    first: np.ndarray, last: np.ndarray, n: int, i: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sample points on an axis of size `n` (0 if outside) and the in-range mask."""
    if len(i) == 1:
        point = (first + last) / 2 * (n - 1)
    else:
        step = (last - first) * (n - 1) / (len(i) - 1)
        point = first * (n - 1) + i.astype(np.float32) * step
    inside = (point >= 0) & (point <= n - 1)
    return np.where(inside, point, 0), inside


def sample_nearest(
    x: np.ndarray, image: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    return x[image, round_half_away(rows).astype(np.intp), round_half_away(columns).astype(np.intp)]


def sample_bilinear(
    x: np.ndarray, image: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    top, bottom, down = compute_taps(rows)
    left, right, across = compute_taps(columns)
    upper = lerp(x[image, top, left], x[image, top, right], across[..., None])
    lower = lerp(x[image, bottom, left], x[image, bottom, right], across[..., None])
    return lerp(upper, lower, down[..., None])


METHODS = {"bilinear": sample_bilinear, "nearest": sample_nearest}


def infer_shape(
    x: np.ndarray,
    boxes: np.ndarray,
    box_indices: np.ndarray,
    *,
    crop_size: Sequence[int],
    method: str = "bilinear",
    extrapolation_value: float = 0,
) -> Shape:
    require(x.ndim == 4, "rank", "x must have rank 4")
    require_dtype(x, DTYPES)
    require(all(x.shape[1:3]), "empty_image", "x must have at least one row and one column")
    require(boxes.dtype == np.float32, "boxes_dtype", "boxes must be float32")
    require(boxes.shape[1:] == (4,), "boxes_shape", "boxes must be [count, 4]")
    require(np.isfinite(boxes).all(), "boxes_not_finite", "boxes must be finite")
    require_integers(box_indices)
    require(
        box_indices.shape == (len(boxes),),
        "box_indices_shape",
        "box_indices must be 1-D with one entry per box",
    )
    require_in_range(box_indices, len(x))
    require(len(crop_size) == 2, "size_length", "crop_size must be (height, width)")
    require(min(crop_size) > 0, "size_not_positive", "crop_size must be positive")
    require(method in METHODS, "method", "method must be bilinear or nearest")
    return (len(boxes), *crop_size, x.shape[3])
