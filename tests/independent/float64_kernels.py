"""All six ops: data movement by index arithmetic, sampling in float64 as four weighted products."""

from itertools import product

import checks
import numpy as np
import pixels


def pad(x, padding_value, *, low, high, interior):
    shape = checks.compute_pad_shape(x, padding_value, low, high, interior)
    if x.size == 0 or 0 in shape:
        return np.full(shape, padding_value, x.dtype)
    flat_index, from_x = np.zeros(1, np.intp), np.ones(1, bool)
    for length, new_length, before, gap in zip(x.shape, shape, low, interior, strict=True):
        index, remainder = np.divmod(np.arange(new_length) - before, gap + 1)
        lands = (remainder == 0) & (index >= 0) & (index < length)
        flat_index = np.add.outer(flat_index * length, index).ravel()
        from_x = np.logical_and.outer(from_x, lands).ravel()
    values = np.append(x, padding_value)
    return values[np.where(from_x, flat_index, x.size)].reshape(shape)


def dilate(x, padding_value, *, dilations):
    return pad(x, padding_value, **checks.convert_dilation_to_padding(x, dilations))


def broadcast_to(x, *, shape):
    shape = checks.compute_broadcast_shape(x, shape)
    if 0 in shape:
        return np.empty(shape, x.dtype)
    lengths = (1,) * (len(shape) - x.ndim) + x.shape
    flat_index = np.zeros(1, np.intp)
    for length, new_length in zip(lengths, shape, strict=True):
        flat_index = np.add.outer(flat_index * length, np.arange(new_length) % length).ravel()
    return x.ravel()[flat_index].reshape(shape)


@np.errstate(all="ignore")
def resize_bilinear(
    x, *, size=None, scale=None, layout="NHWC", align_corners=False, half_pixel_centers=False
):
    size = checks.compute_resize_size(x, size, scale, layout, align_corners, half_pixel_centers)
    images = pixels.to_nhwc(x, layout).astype(np.float64)
    offset = 0.5 if half_pixel_centers else 0.0

    def compute_coordinates(length, new_length):
        step = _compute_step(length, new_length, align_corners)
        return np.clip((np.arange(new_length) + offset) * step - offset, 0, length - 1)

    def read_pixels(rows, columns):
        return images[:, rows.astype(np.intp), columns.astype(np.intp)]

    rows, columns = map(compute_coordinates, images.shape[1:3], size, strict=True)
    blend = _blend_four_taps(read_pixels, rows[:, None], columns)
    return pixels.from_nhwc(pixels.convert_to_dtype(blend, x.dtype, pixels.round_half_away), layout)


def resize_nearest(
    x, *, size=None, scale=None, layout="NHWC", align_corners=False, half_pixel_centers=False
):
    size = checks.compute_resize_size(x, size, scale, layout, align_corners, half_pixel_centers)
    images = pixels.to_nhwc(x, layout)
    offset = 0.5 if half_pixel_centers else 0.0
    to_pixel = pixels.round_half_away if align_corners else np.floor

    def compute_source_indexes(length, new_length):
        coordinates = (np.arange(new_length) + offset) * _compute_step(
            length, new_length, align_corners
        )
        return np.minimum(to_pixel(coordinates), length - 1).astype(np.intp)

    rows, columns = map(compute_source_indexes, images.shape[1:3], size, strict=True)
    return pixels.from_nhwc(images[:, rows[:, None], columns], layout)


@np.errstate(all="ignore")
def transform(
    x, transforms, *, output_shape=None, interpolation="nearest", fill_mode="constant", fill_value=0
):
    shape = checks.compute_transform_shape(x, transforms, output_shape, interpolation, fill_mode)
    fill = checks.convert_fill_value(fill_value, x.dtype)
    if x.size == 0:
        return np.full(shape, fill, x.dtype)
    a0, a1, a2, b0, b1, b2, c0, c1 = transforms.astype(np.float64).T[:, :, None, None]
    row, column = np.indices(shape[1:3], np.float64, sparse=True)
    k = c0 * column + c1 * row + 1
    columns = _apply_fill_mode((a0 * column + a1 * row + a2) / k, x.shape[2], fill_mode)
    rows = _apply_fill_mode((b0 * column + b1 * row + b2) / k, x.shape[1], fill_mode)
    if interpolation == "nearest":
        read_pixels = pixels.make_reader(x, fill)
        result = read_pixels(pixels.round_half_away(rows), pixels.round_half_away(columns))
    else:
        read_pixels = pixels.make_reader(x.astype(np.float64), float(fill))
        result = pixels.convert_to_dtype(
            _blend_four_taps(read_pixels, rows, columns), x.dtype, np.trunc
        )
    np.copyto(result, fill, where=(k == 0)[..., None])
    return result


def _compute_step(length, new_length, align_corners):
    if align_corners and new_length > 1:
        return (length - 1) / (new_length - 1)
    return length / new_length


def _apply_fill_mode(coordinates, length, fill_mode):
    last = length - 1
    if fill_mode == "constant":
        return coordinates
    if fill_mode == "reflect":
        phase = coordinates % (2 * length)
        coordinates = np.minimum(phase, 2 * length - 1 - phase)
    elif fill_mode == "wrap" and length > 1:
        coordinates = coordinates % length
    return np.clip(coordinates, 0, last)


def _blend_four_taps(read_pixels, rows, columns):
    blend = 0.0
    for (row, row_weight), (column, column_weight) in product(
        _compute_taps(rows), _compute_taps(columns)
    ):
        weight = (row_weight * column_weight)[..., None]
        # A tap without weight is left out, because zero times infinity is NaN.
        blend = blend + np.where(weight > 0, weight * read_pixels(row, column), 0)
    return blend


def _compute_taps(coordinates):
    before = np.floor(coordinates)
    fraction = coordinates - before
    return (before, 1 - fraction), (np.ceil(coordinates), fraction)
