"""The sampling ops in float32 throughout, blending columns first as a + (b - a) * t."""

import checks
import numpy as np
import pixels


@np.errstate(all="ignore")
def resize_bilinear(
    x, *, size=None, scale=None, layout="NHWC", align_corners=False, half_pixel_centers=False
):
    size = checks.compute_resize_size(x, size, scale, layout, align_corners, half_pixel_centers)
    images = pixels.to_nhwc(x, layout).astype(np.float32)
    for axis, new_length in ((2, size[1]), (1, size[0])):
        last = images.shape[axis] - 1
        coordinates = _scale_coordinates(
            images.shape[axis], new_length, align_corners, half_pixel_centers
        )
        coordinates = np.clip(coordinates - 0.5 if half_pixel_centers else coordinates, 0, last)
        before, after = np.floor(coordinates), np.ceil(coordinates)
        images = _interpolate_linearly(
            images.take(before.astype(np.intp), axis),
            images.take(after.astype(np.intp), axis),
            (coordinates - before).reshape(-1, *[1] * (3 - axis)),
        )
    return pixels.from_nhwc(
        pixels.convert_to_dtype(images, x.dtype, pixels.round_half_away), layout
    )


def resize_nearest(
    x, *, size=None, scale=None, layout="NHWC", align_corners=False, half_pixel_centers=False
):
    size = checks.compute_resize_size(x, size, scale, layout, align_corners, half_pixel_centers)
    images = pixels.to_nhwc(x, layout)
    to_pixel = pixels.round_half_away if align_corners else np.floor
    for axis, new_length in enumerate(size, start=1):
        coordinates = _scale_coordinates(
            images.shape[axis], new_length, align_corners, half_pixel_centers
        )
        images = images.take(to_pixel(coordinates).astype(np.intp), axis, mode="clip")
    return pixels.from_nhwc(images, layout)


@np.errstate(all="ignore")
def transform(
    x, transforms, *, output_shape=None, interpolation="nearest", fill_mode="constant", fill_value=0
):
    shape = checks.compute_transform_shape(x, transforms, output_shape, interpolation, fill_mode)
    fill = checks.convert_fill_value(fill_value, x.dtype)
    if x.size == 0:
        return np.full(shape, fill, x.dtype)
    height, width = x.shape[1:3]
    a0, a1, a2, b0, b1, b2, c0, c1 = transforms.T[:, :, None, None]
    row, column = np.indices(shape[1:3], np.float32, sparse=True)
    k = c0 * column + c1 * row + 1
    columns = _apply_fill_mode((a0 * column + a1 * row + a2) / k, width, fill_mode)
    rows = _apply_fill_mode((b0 * column + b1 * row + b2) / k, height, fill_mode)
    if interpolation == "nearest":
        read = pixels.make_reader(x, fill)
        result = read(pixels.round_half_away(rows), pixels.round_half_away(columns))
    else:
        read = pixels.make_reader(x.astype(np.float32), np.float32(fill))
        top, left = np.floor(rows), np.floor(columns)
        down, across = (rows - top)[..., None], (columns - left)[..., None]
        upper = _interpolate_linearly(read(top, left), read(top, left + 1), across)
        lower = _interpolate_linearly(read(top + 1, left), read(top + 1, left + 1), across)
        result = pixels.convert_to_dtype(
            _interpolate_linearly(upper, lower, down), x.dtype, np.trunc
        )
    # Blending an infinite fill with itself gives NaN, so points clear of the image are set here.
    touches_image = (rows > -1) & (rows < height) & (columns > -1) & (columns < width)
    np.copyto(result, fill, where=((k == 0) | ~touches_image)[..., None])
    return result


def _scale_coordinates(length, new_length, align_corners, half_pixel_centers):
    if align_corners and new_length > 1:
        step = np.float32(length - 1) / np.float32(new_length - 1)
    else:
        step = np.float32(length) / np.float32(new_length)
    positions = np.arange(new_length, dtype=np.float32)
    return (positions + 0.5 if half_pixel_centers else positions) * step


def _apply_fill_mode(coordinates, length, fill_mode):
    last = length - 1
    if fill_mode == "constant":
        return coordinates
    if fill_mode == "reflect":
        phase = np.fmod(np.where(coordinates < 0, -1 - coordinates, coordinates), 2 * length)
        coordinates = np.where(phase >= length, 2 * length - 1 - phase, phase)
    elif fill_mode == "wrap" and length > 1:
        coordinates = coordinates - length * np.floor(coordinates / length)
    # Unlike clip, fmax also brings the NaN of an overflowed coordinate into the image.
    return np.fmin(np.fmax(coordinates, 0), last)


def _interpolate_linearly(first, second, fraction):
    return first + (second - first) * fraction
