"""Projective image transform, following TensorFlow's ImageProjectiveTransformV3."""

from collections.abc import Callable, Sequence

import numpy as np

from reference_ops._constraints import Shape, require, require_dtype
from reference_ops._sampling import lerp, round_half_away, split_row_blocks

DTYPES = ("float32", "uint8", "int32", "int64", "float16", "bfloat16", "float64")


@np.errstate(all="ignore")
def transform(
    x: np.ndarray,
    transforms: np.ndarray,
    *,
    output_shape: Sequence[int] | None = None,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    fill_value: float = 0,
) -> np.ndarray:
    """Each output pixel samples its image at the point that the image's transform maps it to."""
    shape = infer_shape(
        x, transforms, output_shape=output_shape, interpolation=interpolation, fill_mode=fill_mode
    )
    fill = np.float32(fill_value).astype(x.dtype)
    bordered = add_border(x, fill)
    sample, fold = INTERPOLATIONS[interpolation], FILL_MODES[fill_mode]
    batch, height, width, channels = shape
    result = np.empty(shape, x.dtype)
    for block in split_row_blocks(height, batch * width * max(channels, 1)):
        rows, columns, k = project_points(
            transforms, np.arange(block.start, block.stop), np.arange(width)
        )
        pixels = sample(bordered, fold(rows, x.shape[1]), fold(columns, x.shape[2]))
        if not k.all():
            pixels = np.where(k[..., None] == 0, fill, pixels.astype(x.dtype))
        result[:, block] = pixels
    return result


def project_points(
    transforms: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the input row, input column and divisor k of each output pixel, per transform."""
    a0, a1, a2, b0, b1, b2, c0, c1 = transforms.T[:, :, None, None]
    x, y = columns.astype(np.float32), rows.astype(np.float32)[:, None]
    k = c0 * x + c1 * y + 1
    return (b0 * x + b1 * y + b2) / k, (a0 * x + a1 * y + a2) / k, k


def clamp_coordinate(c: np.ndarray, n: int) -> np.ndarray:
    return np.minimum(np.maximum(c, 0), n - 1)


def reflect_coordinate(c: np.ndarray, n: int) -> np.ndarray:
    period = max(2 * n, 1)
    c = np.abs(c - period * np.trunc(c / period)) - (c < 0).astype(c.dtype)
    return clamp_coordinate(np.minimum(c, period - 1 - c), n)


def wrap_coordinate(c: np.ndarray, n: int) -> np.ndarray:
    """Period n. A point between the last pixel and the next period's first is clamped."""
    return clamp_coordinate(c % max(n, 1), n)


def add_border(x: np.ndarray, fill: np.generic) -> np.ndarray:
    """Surround each image with one pixel of `fill`, which every out-of-range tap reads."""
    batch, height, width, channels = x.shape
    bordered = np.full((batch, height + 2, width + 2, channels), fill)
    bordered[:, 1:-1, 1:-1] = x
    return bordered


def compute_offsets(bordered: np.ndarray, axis: int, whole: np.ndarray) -> np.ndarray:
    """Convert integer row or column coordinates to pixel offsets in the bordered batch."""
    batch, height, width, _ = bordered.shape
    # fmax, unlike maximum, also sends the NaN of 0 / 0 to the border.
    index = np.fmin(np.fmax(whole + 1, 0), bordered.shape[axis] - 1).astype(np.intp)
    return index if axis == 2 else (np.arange(batch)[:, None, None] * height + index) * width


def read_pixels(bordered: np.ndarray, pixel_offsets: np.ndarray) -> np.ndarray:
    batch, height, width, channels = bordered.shape
    return bordered.reshape(batch * height * width, channels).take(pixel_offsets, 0)


def sample_nearest(bordered: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    row, column = round_half_away(rows), round_half_away(columns)
    return read_pixels(
        bordered, compute_offsets(bordered, 1, row) + compute_offsets(bordered, 2, column)
    )


def sample_bilinear(bordered: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    def locate_taps(c: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        before = np.floor(c)
        weight = np.fmax(c - before, 0)[..., None].repeat(bordered.shape[3], -1)
        return (
            compute_offsets(bordered, axis, before),
            compute_offsets(bordered, axis, np.ceil(c)),
            weight,
        )

    top, bottom, down = locate_taps(rows, 1)
    left, right, across = locate_taps(columns, 2)
    upper = lerp(read_pixels(bordered, top + left), read_pixels(bordered, top + right), across)
    lower = lerp(
        read_pixels(bordered, bottom + left), read_pixels(bordered, bottom + right), across
    )
    return lerp(upper, lower, down)


FILL_MODES: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "constant": lambda c, n: c,
    "nearest": clamp_coordinate,
    "reflect": reflect_coordinate,
    "wrap": wrap_coordinate,
}
INTERPOLATIONS = {"nearest": sample_nearest, "bilinear": sample_bilinear}


def infer_shape(
    x: np.ndarray,
    transforms: np.ndarray,
    *,
    output_shape: Sequence[int] | None = None,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    fill_value: float = 0,
) -> Shape:
    require(x.ndim == 4, "rank", "x must have rank 4")
    require_dtype(x, DTYPES)
    require(transforms.dtype == np.float32, "transforms_dtype", "transforms must be float32")
    require(
        transforms.shape in ((1, 8), (len(x), 8)),
        "transforms_shape",
        "transforms must be [1, 8] or [batch, 8]",
    )
    size = x.shape[1:3] if output_shape is None else output_shape
    require(len(size) == 2, "size_length", "output_shape must be (height, width)")
    require(min(size) > 0, "size_not_positive", "output_shape must be positive")
    require(
        interpolation in INTERPOLATIONS,
        "interpolation",
        "interpolation must be nearest or bilinear",
    )
    require(
        fill_mode in FILL_MODES, "fill_mode", "fill_mode must be constant, nearest, reflect or wrap"
    )
    return (len(x), *size, x.shape[3])
