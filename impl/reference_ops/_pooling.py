"""The arithmetic, the constraints and the geometry of TFLite's 2D pools."""

from collections.abc import Collection, Sequence

import numpy as np

from reference_ops._arithmetic import (
    QuantizationMap,
    convert_result,
    get_scale,
    require_activation,
    require_operands,
    require_shared_quantization,
    widen_operand,
)
from reference_ops._constraints import require
from reference_ops._windows import WindowAxis, make_axes, reduce_windows


@np.errstate(invalid="ignore")
def pool_windows(
    x: np.ndarray,
    axes: Sequence[WindowAxis],
    reduction: str,
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> np.ndarray:
    """The `sum`, `max`, `min` or NHWC `mean` of each window, rounded or requantized once."""
    values = widen_operand(x, "x", quantization)
    if reduction == "mean":
        values = reduce_windows(values, axes, "sum") / count_pixels(axes)
    else:
        values = reduce_windows(values, axes, reduction)
    if quantization:
        values = values * get_scale(quantization["output"])
    return convert_result(values, x.dtype, activation, quantization)


def require_pool_operand(
    x: np.ndarray, dtypes: Collection[str], activation: str, quantization: QuantizationMap | None
) -> None:
    """Check the rank and the dtype of `x`, `activation`, and that the pool does not rescale."""
    require(x.ndim == 4, "input_rank", f"x must have rank 4, not {x.ndim}")
    require_operands({"x": x}, dtypes, quantization)
    require_activation(activation)
    require_shared_quantization(quantization)


def make_pool_axes(
    shape: Sequence[int], window: Sequence[int], strides: Sequence[int], padding: str
) -> list[WindowAxis]:
    """The geometry of all four axes of an NHWC `shape`."""
    rows, columns = make_axes(shape[1:3], window, strides, padding)
    return [WindowAxis(shape[0], 1), rows, columns, WindowAxis(shape[3], 1)]


def count_pixels(axes: Sequence[WindowAxis]) -> np.ndarray:
    """The number of input pixels in each window, as `[height, width, 1]`."""
    rows, columns = (
        (axis.compute_tap_indices(skip_padding=True) < axis.size).sum(0) for axis in axes[1:3]
    )
    return np.outer(rows, columns)[..., None]
