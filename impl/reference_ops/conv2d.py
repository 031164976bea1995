"""Grouped 2D convolution with both dilations, after the StableHLO specification."""

from collections.abc import Sequence

import numpy as np

from reference_ops._arithmetic import QuantizationMap, require_activation
from reference_ops._constraints import Shape
from reference_ops._convolution import convolve, require_convolution_operands
from reference_ops._correlation import correlate_windows
from reference_ops._windows import make_axes


def conv2d(
    x: np.ndarray,
    filters: np.ndarray,
    bias: np.ndarray,
    *,
    strides: Sequence[int] = (1, 1),
    padding: Sequence[Sequence[int]] = ((0, 0), (0, 0)),
    dilations: Sequence[int] = (1, 1),
    input_dilations: Sequence[int] = (1, 1),
    groups: int = 1,
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> np.ndarray:
    """`activation(bias[o] + sum(window[i, j, c] * filters[o, i, j, c]))` over the group of `o`.

    Args:
        x: NHWC images.
        filters: `[out, height, width, in / groups]`.
        bias: `[out]`.
        strides: The distance between windows, along the height and the width.
        padding: (low, high) zeros around the dilated input, per axis. A negative amount crops.
        dilations: The distance between a window's taps.
        input_dilations: The distance between input pixels, with zeros between them.
        groups: The number of equal parts of the channels. Output part g reads input part g.
        activation: The fused activation.
        quantization: The scale and zero point of each input and of "output".
    """
    require_convolution_operands(x, filters, bias, groups, quantization)
    require_activation(activation)
    axes = make_axes(x.shape[1:3], filters.shape[1:3], strides, padding, dilations, input_dilations)
    return convolve(correlate_windows, x, filters, bias, axes, activation, quantization)


def infer_shape(
    x: np.ndarray,
    filters: np.ndarray,
    bias: np.ndarray,
    *,
    strides: Sequence[int] = (1, 1),
    padding: Sequence[Sequence[int]] = ((0, 0), (0, 0)),
    dilations: Sequence[int] = (1, 1),
    input_dilations: Sequence[int] = (1, 1),
    groups: int = 1,
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> Shape:
    require_convolution_operands(x, filters, bias, groups, quantization)
    require_activation(activation)
    rows, columns = make_axes(
        x.shape[1:3], filters.shape[1:3], strides, padding, dilations, input_dilations
    )
    return len(x), rows.output_size, columns.output_size, len(filters)
