"""The gradient of a strided convolution, after TFLite's TRANSPOSE_CONV."""

from collections.abc import Sequence

import numpy as np

from reference_ops._arithmetic import QuantizationMap, require_activation
from reference_ops._constraints import Shape, require
from reference_ops._convolution import convolve, require_convolution_operands
from reference_ops._correlation import correlate_transposed
from reference_ops._windows import WindowAxis, make_axes


def conv2d_transpose(
    x: np.ndarray,
    filters: np.ndarray,
    bias: np.ndarray,
    *,
    output_size: Sequence[int],
    strides: Sequence[int] = (1, 1),
    padding: str = "valid",
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> np.ndarray:
    """Pixel p of `x`, times tap t of `filters`, adds to output pixel `p * stride + t - low`.

    Args:
        x: NHWC images.
        filters: `[out, height, width, in]`.
        bias: `[out]`.
        output_size: The result's height and width, from which a convolution gives those of `x`.
        strides: That convolution's strides.
        padding: That convolution's padding, `valid` or `same`, which defines `low`.
        activation: The fused activation.
        quantization: The scale and zero point of each input and of "output".
    """
    require_convolution_operands(x, filters, bias, 1, quantization)
    require_activation(activation)
    axes = make_forward_axes(x, filters, output_size, strides, padding)
    return convolve(correlate_transposed, x, filters, bias, axes, activation, quantization)


def infer_shape(
    x: np.ndarray,
    filters: np.ndarray,
    bias: np.ndarray,
    *,
    output_size: Sequence[int],
    strides: Sequence[int] = (1, 1),
    padding: str = "valid",
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> Shape:
    require_convolution_operands(x, filters, bias, 1, quantization)
    require_activation(activation)
    make_forward_axes(x, filters, output_size, strides, padding)
    return len(x), *output_size, len(filters)


def make_forward_axes(
    x: np.ndarray,
    filters: np.ndarray,
    output_size: Sequence[int],
    strides: Sequence[int],
    padding: str,
) -> list[WindowAxis]:
    """The geometry of the convolution that maps `output_size` to the size of `x`."""
    require(len(output_size) == 2, "entry_count", "output_size must have 2 entries")
    forward_axes = make_axes(output_size, filters.shape[1:3], strides, padding)
    forward_size = tuple(axis.output_size for axis in forward_axes)
    require(
        forward_size == x.shape[1:3] and min(forward_size) > 0,
        "output_size",
        f"a convolution of output_size {list(output_size)} gives {forward_size}, "
        f"which must be positive and equal the height and width of x, {x.shape[1:3]}",
    )
    return forward_axes
