"""Reductions over whole axes, after NumPy's, with the dtype of the input."""

import math
from collections.abc import Sequence

import numpy as np

from reference_ops._arithmetic import (
    FLOAT_DTYPES,
    NUMERIC_DTYPES,
    QuantizationMap,
    convert_result,
    get_scale,
    require_operands,
    require_shared_quantization,
    widen_operand,
)
from reference_ops._constraints import Shape, require

REDUCTIONS: dict[str, np.ufunc] = {
    "sum": np.add,
    "mean": np.add,
    "product": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


@np.errstate(all="ignore")
def reduce(
    x: np.ndarray,
    *,
    reduction: str,
    axes: Sequence[int],
    keepdims: bool = False,
    quantization: QuantizationMap | None = None,
) -> np.ndarray:
    """Combine the elements of `x` along `axes`. With `keepdims`, those axes keep size 1."""
    infer_shape(x, reduction=reduction, axes=axes, keepdims=keepdims, quantization=quantization)
    values = widen_operand(x, "x", quantization)
    identity = get_identity(reduction, values.dtype)
    result = REDUCTIONS[reduction].reduce(
        values, tuple(axes), values.dtype, keepdims=keepdims, initial=identity
    )
    if reduction == "mean":
        result = result / math.prod(x.shape[axis] for axis in axes)
    if quantization:
        result = result * get_scale(quantization["x"])
    return convert_result(result, x.dtype, quantization=quantization)


def infer_shape(
    x: np.ndarray,
    *,
    reduction: str,
    axes: Sequence[int],
    keepdims: bool = False,
    quantization: QuantizationMap | None = None,
) -> Shape:
    """Check the constraints of `reduce`, and return the result shape."""
    require(
        reduction in REDUCTIONS,
        "reduction",
        f"reduction must be one of {', '.join(REDUCTIONS)}, not {reduction!r}",
    )
    require(reduction != "product" or not quantization, "dtype", "a product cannot be quantized")
    require_operands(
        {"x": x}, FLOAT_DTYPES if reduction == "mean" else NUMERIC_DTYPES, quantization
    )
    if reduction in ("max", "min"):
        require_shared_quantization(quantization)
    require(
        all(-x.ndim <= axis < x.ndim for axis in axes),
        "axis_out_of_range",
        f"each of axes must be at least {-x.ndim} and below {x.ndim}",
    )
    reduced = {axis % x.ndim for axis in axes}
    require(len(reduced) == len(axes), "repeated_axis", "axes must not contain an axis twice")
    if keepdims:
        return tuple(1 if axis in reduced else size for axis, size in enumerate(x.shape))
    return tuple(size for axis, size in enumerate(x.shape) if axis not in reduced)


def get_identity(reduction: str, dtype: np.dtype) -> float:
    """The result of `reduction` over no elements of `dtype`, before a mean divides."""
    if reduction not in ("max", "min"):
        return int(reduction == "product")
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if reduction == "max" else np.iinfo(dtype).max
    return -math.inf if reduction == "max" else math.inf
