"""The sampling ops with exact coordinates, blending rows first as (1 - t) * a + t * b in float64.

A coordinate is an integer numerator over a positive integer denominator.
"""

import checks
import numpy as np
import pixels


@np.errstate(all="ignore")
def resize_bilinear(
    x, *, size=None, scale=None, layout="NHWC", align_corners=False, half_pixel_centers=False
):
    size = checks.compute_resize_size(x, size, scale, layout, align_corners, half_pixel_centers)
    images = pixels.to_nhwc(x, layout).astype(np.float64)
    for axis, new_length in enumerate(size, start=1):
        length = images.shape[axis]
        numerators, denominator = _scale_coordinates(
            length, new_length, align_corners, half_pixel_centers
        )
        if half_pixel_centers:
            numerators = numerators - denominator // 2
        numerators = np.clip(numerators, 0, (length - 1) * denominator)
        before, fraction = _split_coordinates(numerators, denominator)
        images = _interpolate_linearly(
            images.take(before, axis),
            images.take(before + 1, axis, mode="clip"),
            fraction.reshape(-1, *[1] * (3 - axis)),
        )
    return pixels.from_nhwc(
        pixels.convert_to_dtype(images, x.dtype, pixels.round_half_away), layout
    )


def resize_nearest(
    x, *, size=None, scale=None, layout="NHWC", align_corners=False, half_pixel_centers=False
):
    size = checks.compute_resize_size(x, size, scale, layout, align_corners, half_pixel_centers)
    images = pixels.to_nhwc(x, layout)
    to_pixel = _round_half_away if align_corners else np.floor_divide
    for axis, new_length in enumerate(size, start=1):
        coordinates = _scale_coordinates(
            images.shape[axis], new_length, align_corners, half_pixel_centers
        )
        images = images.take(to_pixel(*coordinates), axis, mode="clip")
    return pixels.from_nhwc(images, layout)


@np.errstate(all="ignore")
def transform(
    x, transforms, *, output_shape=None, interpolation="nearest", fill_mode="constant", fill_value=0
):
    shape = checks.compute_transform_shape(x, transforms, output_shape, interpolation, fill_mode)
    fill = checks.convert_fill_value(fill_value, x.dtype)
    if x.size == 0:
        return np.full(shape, fill, x.dtype)
    (a0, a1, a2, b0, b1, b2, c0, c1), one = _to_integer_coefficients(transforms)
    row, column = (index.astype(object) for index in np.indices(shape[1:3], sparse=True))
    k = c0 * column + (c1 * row + one)
    sign, denominators = np.sign(k), np.maximum(np.abs(k), 1)
    columns = sign * (a0 * column + (a1 * row + a2))
    rows = sign * (b0 * column + (b1 * row + b2))
    columns = _apply_fill_mode(columns, denominators, x.shape[2], fill_mode)
    rows = _apply_fill_mode(rows, denominators, x.shape[1], fill_mode)
    if interpolation == "nearest":
        read = pixels.make_reader(x, fill)
        result = read(_round_half_away(rows, denominators), _round_half_away(columns, denominators))
    else:
        read = pixels.make_reader(x.astype(np.float64), float(fill))
        (top, down), (left, across) = (
            _split_coordinates(rows, denominators),
            _split_coordinates(columns, denominators),
        )
        on_left = _interpolate_linearly(read(top, left), read(top + 1, left), down[..., None])
        on_right = _interpolate_linearly(
            read(top, left + 1), read(top + 1, left + 1), down[..., None]
        )
        result = pixels.convert_to_dtype(
            _interpolate_linearly(on_left, on_right, across[..., None]), x.dtype, np.trunc
        )
    np.copyto(result, fill, where=(k == 0)[..., None])
    return result


def _scale_coordinates(length, new_length, align_corners, half_pixel_centers):
    """Positions times the step, over an even denominator so that half a pixel is whole."""
    if align_corners and new_length > 1:
        span, new_span = length - 1, new_length - 1
    else:
        span, new_span = length, new_length
    doubled_positions = 2 * np.arange(new_length) + (1 if half_pixel_centers else 0)
    return doubled_positions * span, 2 * new_span


def _to_integer_coefficients(transforms):
    """The eight coefficients as Python ints, and the power of two that stands for one."""
    ratios = [value.as_integer_ratio() for value in transforms.T.ravel().tolist()]
    one = max(denominator for _, denominator in ratios)
    scaled = [numerator * (one // denominator) for numerator, denominator in ratios]
    return np.array(scaled, object).reshape(8, -1, 1, 1), one


def _apply_fill_mode(numerators, denominators, length, fill_mode):
    if fill_mode == "constant":
        # Everything further out is fill too, and this keeps pixel indices within int64.
        return np.clip(numerators, -denominators, length * denominators)
    last, span = (length - 1) * denominators, length * denominators
    if fill_mode == "reflect":
        phase = numerators % (2 * span)
        numerators = np.where(phase >= span, span + last - phase, phase)
    elif fill_mode == "wrap" and length > 1:
        numerators = numerators % span
    return np.clip(numerators, 0, last)


def _round_half_away(numerators, denominators):
    magnitudes = (2 * np.abs(numerators) + denominators) // (2 * denominators)
    return (np.sign(numerators) * magnitudes).astype(np.intp)


def _split_coordinates(numerators, denominators):
    """The pixel at or before each coordinate, and the fraction of a pixel beyond it."""
    fractions = (numerators % denominators) / denominators
    return (numerators // denominators).astype(np.intp), fractions.astype(np.float64)


def _interpolate_linearly(first, second, fraction):
    # A tap without weight is left out, because zero times infinity is NaN.
    mixed = (1 - fraction) * first + fraction * second
    return np.where(fraction == 0, first, np.where(fraction == 1, second, mixed))
