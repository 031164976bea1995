"""TFLite's MAX_POOL_2D."""

from collections.abc import Sequence

import numpy as np

from reference_ops._arithmetic import (
    NUMERIC_DTYPES,
    QuantizationMap,
)
from reference_ops._constraints import Shape
from reference_ops._pooling import make_pool_axes, pool_windows, require_pool_operand


def max_pool2d(
    x: np.ndarray,
    *,
    window: Sequence[int],
    strides: Sequence[int] = (1, 1),
    padding: str = "valid",
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> np.ndarray:
    """The largest input pixel of each window, per channel.

    Args:
        x: NHWC images.
        window: The window's height and width.
        strides: The distance between windows.
        padding: `valid` or `same`.
        activation: The fused activation.
        quantization: The scale and zero point of "x" and of "output", which are equal.
    """
    require_pool_operand(x, NUMERIC_DTYPES, activation, quantization)
    axes = make_pool_axes(x.shape, window, strides, padding)
    return pool_windows(x, axes, "max", activation, quantization)


def infer_shape(
    x: np.ndarray,
    *,
    window: Sequence[int],
    strides: Sequence[int] = (1, 1),
    padding: str = "valid",
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> Shape:
    require_pool_operand(x, NUMERIC_DTYPES, activation, quantization)
    return tuple(axis.output_size for axis in make_pool_axes(x.shape, window, strides, padding))
