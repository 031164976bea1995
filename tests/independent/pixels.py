"""Reading and storing pixels for the vectorized kernels, which own their coordinates and blends."""

import numpy as np


def to_nhwc(x, layout):
    return x if layout == "NHWC" else np.moveaxis(x, 1, 3)


def from_nhwc(images, layout):
    return np.ascontiguousarray(images if layout == "NHWC" else np.moveaxis(images, 3, 1))


def make_reader(images, fill):
    """A function from rows and columns, each [1 or batch, height, width], to pixels or fill."""
    batch, height, width, channels = images.shape
    padded = np.full((batch, height + 2, width + 2, channels), fill, images.dtype)
    padded[:, 1:-1, 1:-1] = images
    image_numbers = np.arange(batch)[:, None, None]

    def read_pixels(rows, columns):
        return padded[
            image_numbers, _to_padded_index(rows, height), _to_padded_index(columns, width)
        ]

    return read_pixels


def _to_padded_index(index, length):
    # Select before casting: a far or NaN index fits no integer dtype.
    return np.where((index >= 0) & (index < length), index + 1, 0).astype(np.intp)


def round_half_away(values):
    # Adding 0.5 instead would carry the float just below a tie over it.
    whole = np.trunc(values)
    return np.where(np.abs(values - whole) >= 0.5, whole + np.sign(values), whole)


def convert_to_dtype(blend, dtype, to_integer):
    if not np.issubdtype(dtype, np.integer):
        return blend.astype(dtype)
    limits = np.iinfo(dtype)
    # The largest int64 is no float, so stop at the last float that truncates into range.
    highest = np.nextafter(float(limits.max + 1), 0)
    return np.clip(to_integer(blend).astype(np.float64), limits.min, highest).astype(dtype)
