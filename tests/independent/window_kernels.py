"""Window ops written from their specifications, with no code from the reference ops.

They allocate the dilated and padded input, which the reference never does. The transposed
convolution scatters, and the pools clip each window to the image.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from requantizers import round_in_float32, round_once, round_twice

OP_NAMES = ("conv2d", "conv2d_transpose", "reduce_window", "max_pool2d", "average_pool2d")
LIMITS = {"none": (-np.inf, np.inf), "relu": (0, np.inf), "relu6": (0, 6), "relu_n1_to_1": (-1, 1)}


def expand_input(x, fill, padding, input_dilations):
    for axis, ((low, high), factor) in enumerate(zip(padding, input_dilations, strict=True)):
        x = np.moveaxis(x, axis, 0)
        length = (len(x) - 1) * factor + 1 if len(x) else 0
        before, after = max(low, 0), max(high, 0)
        expanded = np.full((before + length + after, *x.shape[1:]), fill, x.dtype)
        expanded[before : before + length : factor] = x
        x = np.moveaxis(expanded[before - low : max(before + length + high, 0)], 0, axis)
    return x


def slice_taps(x, window, strides, dilations):
    """Yield each tap's index, and what it reads in every window."""
    counts = [
        len(range(0, size - (taps - 1) * dilation, stride))
        for size, taps, stride, dilation in zip(x.shape, window, strides, dilations, strict=True)
    ]
    for tap in itertools.product(*map(range, window)):
        axes = zip(tap, dilations, strides, counts, strict=True)
        yield tap, x[(*(slice(t * d, t * d + n * s, s) for t, d, s, n in axes), ...)]


def compute_low_padding(size, window, stride, padding):
    covered = (math.ceil(size / stride) - 1) * stride + window
    return max(covered - size, 0) // 2 if padding == "same" else 0


def clip_windows(size, window, stride, padding):
    low = compute_low_padding(size, window, stride, padding)
    starts = range(0, size if padding == "same" else size - window + 1, stride)
    return [slice(max(start - low, 0), min(start - low + window, size)) for start in starts]


@dataclass(frozen=True)
class WindowKernels:
    """The five ops for one accumulator, order of summation and requantization method."""

    # None accumulates in the input's own dtype.
    float_accumulator: type | None
    # "forward", "backward" or "pairwise".
    order: str
    requantize: object

    @property
    def __name__(self):
        return f"window_kernels ({self.order})"

    def widen_input(self, values, name, quantization):
        if quantization:
            zero_points = np.reshape(quantization[name][1], (-1,) + (1,) * (values.ndim - 1))
            return values.astype(np.int64) - zero_points
        if values.dtype.kind in "iu" or self.float_accumulator is None or values.itemsize == 8:
            return values
        return values.astype(self.float_accumulator)

    def sum_terms(self, terms):
        while self.order == "pairwise" and len(terms) > 1:
            terms = [sum(terms[i + 1 : i + 2], terms[i]) for i in range(0, len(terms), 2)]
        first, *others = terms[::-1] if self.order == "backward" else terms
        return np.asarray(sum(others, first))

    def convert_output(self, values, dtype, activation, quantization):
        low, high = LIMITS[activation]
        if quantization:
            scale, zero_point = quantization["output"]
            low, high = (np.rint(np.float32(limit) / np.float32(scale)) for limit in (low, high))
            values = np.clip(values.astype(np.float64), low, high) + zero_point
            return np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
        return np.where(
            values < low,
            max(low, 0 if dtype.kind == "u" else -1),
            np.where(values > high, min(high, 6), values),
        ).astype(dtype)

    def finish_convolution(self, terms, bias, dtype, activation, quantization):
        total = self.sum_terms([*terms, self.widen_input(bias, "bias", quantization)])
        if quantization:
            x_scale, filter_scale, output_scale = (
                np.array(quantization[name][0], np.float32, ndmin=1).astype(np.float64)
                for name in ("x", "filters", "output")
            )
            total = self.requantize(total, x_scale * filter_scale / output_scale)
        return self.convert_output(total, dtype, activation, quantization)

    @np.errstate(over="ignore", invalid="ignore")
    def conv2d(
        self,
        x,
        filters,
        bias,
        *,
        strides,
        padding,
        dilations,
        input_dilations,
        groups,
        activation,
        quantization=None,
    ):
        images = self.widen_input(x, "x", quantization)
        images = expand_input(images, 0, [(0, 0), *padding], [1, *input_dilations])
        weights = self.widen_input(filters, "filters", quantization)
        first_channels = np.arange(len(filters)) // (len(filters) // groups) * filters.shape[3]
        taps = slice_taps(images, (1, *filters.shape[1:3], 1), (1, *strides, 1), (1, *dilations, 1))
        terms = [
            pixels[..., first_channels + channel] * weights[:, i, j, channel]
            for (_, i, j, _), pixels in taps
            for channel in range(filters.shape[3])
        ]
        return self.finish_convolution(terms, bias, x.dtype, activation, quantization)

    @np.errstate(over="ignore", invalid="ignore")
    def conv2d_transpose(
        self, x, filters, bias, *, output_size, strides, padding, activation, quantization=None
    ):
        images = self.widen_input(x, "x", quantization)
        weights = self.widen_input(filters, "filters", quantization)
        terms = []
        for tap in np.ndindex(filters.shape[1:3]):
            crops = []
            for axis, (size, stride) in enumerate(zip(output_size, strides, strict=True)):
                low = tap[axis] - compute_low_padding(
                    size, filters.shape[1 + axis], stride, padding
                )
                crops.append((low, size - low - (x.shape[1 + axis] - 1) * stride - 1))
            products = [images[..., [c]] * weights[:, *tap, c] for c in range(x.shape[3])]
            terms.append(expand_input(self.sum_terms(products), 0, [(0, 0), *crops], [1, *strides]))
        return self.finish_convolution(terms, bias, x.dtype, activation, quantization)

    @np.errstate(over="ignore", invalid="ignore")
    def reduce_window(self, x, *, reduction, window, strides, padding, dilations, input_dilations):
        is_integer = x.dtype.kind in "iu"
        low, high = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if is_integer else LIMITS["none"]
        fill = {"sum": 0, "max": low, "min": high}[reduction]
        values = self.widen_input(x, "x", None)
        values = expand_input(values, fill, padding, input_dilations)
        terms = [term for _, term in slice_taps(values, window, strides, dilations)]
        if reduction == "sum":
            return self.sum_terms(terms).astype(x.dtype)
        # These ignore NaN, which the reference propagates.
        return np.asarray((np.fmax if reduction == "max" else np.fmin).reduce(terms), x.dtype)

    @np.errstate(over="ignore", invalid="ignore")
    def pool_windows(self, reduce_pixels, x, window, strides, padding, activation, quantization):
        images = self.widen_input(x, "x", quantization)
        rows, columns = (
            clip_windows(*axis, padding) for axis in zip(x.shape[1:3], window, strides, strict=True)
        )
        result = np.empty((len(x), len(rows), len(columns), x.shape[3]), images.dtype)
        for (i, row), (j, column) in itertools.product(enumerate(rows), enumerate(columns)):
            pixels = images[:, row, column].transpose(1, 2, 0, 3)
            result[:, i, j] = reduce_pixels([pixel for line in pixels for pixel in line])
        return self.convert_output(result, x.dtype, activation, quantization)

    def max_pool2d(self, x, *, window, strides, padding, activation, quantization=None):
        return self.pool_windows(
            np.fmax.reduce, x, window, strides, padding, activation, quantization
        )

    def average_pool2d(self, x, *, window, strides, padding, activation, quantization=None):
        def average_pixels(pixels):
            total = self.sum_terms(pixels)
            if quantization and self.requantize is round_in_float32:
                return round_in_float32(total, np.array([1 / len(pixels)]))
            if quantization:
                return (2 * total + len(pixels)) // (2 * len(pixels))
            if self.order == "backward":
                return total * np.array(1 / len(pixels), np.promote_types(total.dtype, np.float32))
            return total / np.float64(len(pixels))

        return self.pool_windows(
            average_pixels, x, window, strides, padding, activation, quantization
        )


CORRECT_KERNELS = (
    WindowKernels(None, "forward", round_twice),
    WindowKernels(np.float32, "backward", round_in_float32),
    WindowKernels(np.float64, "pairwise", round_once),
)
