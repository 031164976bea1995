"""All six ops, one element at a time. Sampling is exact: only the stored result is rounded."""

import math
from fractions import Fraction
from itertools import product

import checks
import numpy as np

HALF = Fraction(1, 2)


def pad(x, padding_value, *, low, high, interior):
    shape = checks.compute_pad_shape(x, padding_value, low, high, interior)
    result = np.full(shape, padding_value, x.dtype)
    for source in np.ndindex(x.shape):
        target = tuple(
            before + index * (gap + 1)
            for index, before, gap in zip(source, low, interior, strict=True)
        )
        if all(0 <= index < length for index, length in zip(target, shape, strict=True)):
            result[target] = x[source]
    return result


def dilate(x, padding_value, *, dilations):
    return pad(x, padding_value, **checks.convert_dilation_to_padding(x, dilations))


def broadcast_to(x, *, shape):
    result = np.empty(checks.compute_broadcast_shape(x, shape), x.dtype)
    for target in np.ndindex(result.shape):
        aligned = zip(target[result.ndim - x.ndim :], x.shape, strict=True)
        result[target] = x[tuple(0 if length == 1 else index for index, length in aligned)]
    return result


def resize_bilinear(
    x, *, size=None, scale=None, layout="NHWC", align_corners=False, half_pixel_centers=False
):
    size = checks.compute_resize_size(x, size, scale, layout, align_corners, half_pixel_centers)
    result, source, target = _allocate_resized(x, size, layout)

    def compute_taps(length, new_length):
        step = _compute_step(length, new_length, align_corners)
        for index in range(new_length):
            coordinate = (index + HALF) * step - HALF if half_pixel_centers else index * step
            yield _compute_axis_taps(_clamp_value(coordinate, 0, length - 1))

    rows, columns = map(compute_taps, source.shape[1:3], size, strict=True)
    exact = _to_exact_values(source)
    for (row, row_taps), (column, column_taps) in product(enumerate(rows), enumerate(columns)):
        taps = _compute_pixel_taps(row_taps, column_taps)
        for image, channel in product(range(source.shape[0]), range(source.shape[3])):
            blend = _blend_terms(
                [(weight, exact[image, *pixel, channel]) for pixel, weight in taps]
            )
            target[image, row, column, channel] = _convert_to_dtype(
                blend, x.dtype, _round_half_away
            )
    return result


def resize_nearest(
    x, *, size=None, scale=None, layout="NHWC", align_corners=False, half_pixel_centers=False
):
    size = checks.compute_resize_size(x, size, scale, layout, align_corners, half_pixel_centers)
    result, source, target = _allocate_resized(x, size, layout)

    def compute_source_indexes(length, new_length):
        step = _compute_step(length, new_length, align_corners)
        to_pixel = _round_half_away if align_corners else math.floor
        for index in range(new_length):
            coordinate = (index + HALF) * step if half_pixel_centers else index * step
            yield min(to_pixel(coordinate), length - 1)

    rows, columns = map(compute_source_indexes, source.shape[1:3], size, strict=True)
    for (row, from_row), (column, from_column) in product(enumerate(rows), enumerate(columns)):
        for image, channel in product(range(source.shape[0]), range(source.shape[3])):
            target[image, row, column, channel] = source[image, from_row, from_column, channel]
    return result


def transform(
    x, transforms, *, output_shape=None, interpolation="nearest", fill_mode="constant", fill_value=0
):
    shape = checks.compute_transform_shape(x, transforms, output_shape, interpolation, fill_mode)
    fill = checks.convert_fill_value(fill_value, x.dtype)
    result = np.full(shape, fill, x.dtype)
    if x.size == 0:
        return result
    batch, height, width, channels = x.shape
    exact, exact_fill = _to_exact_values(x), _to_exact_value(fill)

    def is_inside(pixel):
        return 0 <= pixel[0] < height and 0 <= pixel[1] < width

    def read_pixel(image, pixel, channel):
        return exact[image, *pixel, channel] if is_inside(pixel) else exact_fill

    for number, coefficients in enumerate(transforms):
        a0, a1, a2, b0, b1, b2, c0, c1 = map(_to_exact_value, coefficients)
        images = range(batch) if len(transforms) == 1 else [number]
        for row, column in np.ndindex(shape[1:3]):
            k = c0 * column + c1 * row + 1
            if k == 0:
                continue
            from_column = _apply_fill_mode((a0 * column + a1 * row + a2) / k, width, fill_mode)
            from_row = _apply_fill_mode((b0 * column + b1 * row + b2) / k, height, fill_mode)
            if interpolation == "nearest":
                pixel = _round_half_away(from_row), _round_half_away(from_column)
                if is_inside(pixel):
                    for image, channel in product(images, range(channels)):
                        result[image, row, column, channel] = x[image, *pixel, channel]
            else:
                taps = _compute_pixel_taps(
                    _compute_axis_taps(from_row), _compute_axis_taps(from_column)
                )
                for image, channel in product(images, range(channels)):
                    terms = [(weight, read_pixel(image, pixel, channel)) for pixel, weight in taps]
                    stored = _convert_to_dtype(_blend_terms(terms), x.dtype, math.trunc)
                    result[image, row, column, channel] = stored
    return result


def _allocate_resized(x, size, layout):
    """The result, then NHWC views of the input and of the result."""
    if layout == "NHWC":
        result = np.empty((x.shape[0], *size, x.shape[3]), x.dtype)
        return result, x, result
    result = np.empty((*x.shape[:2], *size), x.dtype)
    return result, np.moveaxis(x, 1, 3), np.moveaxis(result, 1, 3)


def _compute_step(length, new_length, align_corners):
    if align_corners and new_length > 1:
        return Fraction(length - 1, new_length - 1)
    return Fraction(length, new_length)


def _apply_fill_mode(coordinate, length, fill_mode):
    last = length - 1
    if fill_mode == "constant":
        return coordinate
    if fill_mode == "reflect":
        coordinate %= 2 * length
        if coordinate >= length:
            coordinate = 2 * length - 1 - coordinate
    elif fill_mode == "wrap" and length > 1:
        coordinate %= length
    return _clamp_value(coordinate, 0, last)


def _clamp_value(value, lowest, highest):
    return max(lowest, min(value, highest))


def _round_half_away(value):
    magnitude = math.floor(abs(value) + HALF)
    return magnitude if value >= 0 else -magnitude


def _compute_axis_taps(coordinate):
    """(index, weight) pairs. No weight is zero, so a NaN beside the sample point stays out."""
    index = math.floor(coordinate)
    fraction = coordinate - index
    return [(index, 1 - fraction), (index + 1, fraction)] if fraction else [(index, 1)]


def _compute_pixel_taps(row_taps, column_taps):
    return [
        ((row, column), row_weight * column_weight)
        for (row, row_weight), (column, column_weight) in product(row_taps, column_taps)
    ]


def _to_exact_value(scalar):
    """An int or a Fraction; only NaN and the infinities stay floats."""
    if isinstance(scalar, np.integer):
        return int(scalar)
    value = float(scalar)
    return Fraction(value) if math.isfinite(value) else value


def _to_exact_values(x):
    return np.array([_to_exact_value(scalar) for scalar in x.flat], object).reshape(x.shape)


def _blend_terms(terms):
    # Weights are positive, so non-finite values decide the result whatever their weights.
    non_finite = [value for _, value in terms if isinstance(value, float)]
    return sum(non_finite or (weight * value for weight, value in terms))


def _convert_to_dtype(blend, dtype, to_integer):
    return to_integer(blend) if np.issubdtype(dtype, np.integer) else float(blend)
