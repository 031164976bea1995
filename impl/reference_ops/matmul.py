"""Batched matrix products, after NumPy's matmul."""

import numpy as np

from reference_ops._arithmetic import (
    NUMERIC_DTYPES,
    QuantizationMap,
    convert_accumulator,
    require_operands,
    widen_operand,
)
from reference_ops._constraints import Shape, require
from reference_ops.broadcasting import broadcast_shapes


@np.errstate(all="ignore")
def matmul(
    x: np.ndarray,
    y: np.ndarray,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    quantization: QuantizationMap | None = None,
) -> np.ndarray:
    """`result[..., i, j] = sum(x[..., i, k] * y[..., k, j])`, after the requested transposes."""
    infer_shape(x, y, transpose_x=transpose_x, transpose_y=transpose_y, quantization=quantization)
    left = widen_operand(x.mT if transpose_x else x, "x", quantization)
    right = widen_operand(y.mT if transpose_y else y, "y", quantization)
    return convert_accumulator(left @ right, x.dtype, "none", quantization, "y")


def infer_shape(
    x: np.ndarray,
    y: np.ndarray,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    quantization: QuantizationMap | None = None,
) -> Shape:
    """Check the constraints of `matmul`, and return the result shape."""
    require(min(x.ndim, y.ndim) >= 2, "rank", "x and y must have at least rank 2")
    require_operands({"x": x, "y": y}, NUMERIC_DTYPES, quantization)
    row_count, x_depth = (x.mT if transpose_x else x).shape[-2:]
    y_depth, column_count = (y.mT if transpose_y else y).shape[-2:]
    require(
        x_depth == y_depth,
        "depth_mismatch",
        f"the contracted axes of x and y must have one size, not {x_depth} and {y_depth}",
    )
    return (*broadcast_shapes(x.shape[:-2], y.shape[:-2]), row_count, column_count)
