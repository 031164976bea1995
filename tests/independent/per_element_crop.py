"""A second opinion on crop_and_resize, one element at a time and for valid input only."""

import math

import numpy as np


def compute_sample_point(first, last, size, i, count):
    """In float32, like the op: which side of the image's edge a point falls on depends on it."""
    span = np.float32(size - 1)
    if count == 1:
        return np.float32(0.5) * (first + last) * span
    return first * span + np.float32(i) * ((last - first) * span / np.float32(count - 1))


def blend_neighbors(read_value, point):
    """The value between the two whole coordinates around a point."""
    before, after = read_value(math.floor(point)), read_value(math.ceil(point))
    return before + (after - before) * (point - np.float32(math.floor(point)))


@np.errstate(all="ignore")
def crop_and_resize(x, boxes, box_indices, *, crop_size, method="bilinear", extrapolation_value=0):
    _, height, width, channels = x.shape

    def compute_element(box, i, j, channel):
        def read_pixel(row, column):
            return np.float32(x[box_indices[box], row, column, channel])

        top, left, bottom, right = boxes[box]
        row = compute_sample_point(top, bottom, height, i, crop_size[0])
        column = compute_sample_point(left, right, width, j, crop_size[1])
        if not (0 <= row <= height - 1 and 0 <= column <= width - 1):
            return extrapolation_value
        if method == "nearest":
            return read_pixel(math.floor(float(row) + 0.5), math.floor(float(column) + 0.5))
        return blend_neighbors(lambda r: blend_neighbors(lambda c: read_pixel(r, c), column), row)

    result = np.empty((len(boxes), *crop_size, channels), np.float32)
    for index in np.ndindex(*result.shape):
        result[index] = compute_element(*index)
    return result
