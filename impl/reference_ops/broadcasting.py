"""Elementwise ops whose inputs broadcast by NumPy's rule.

Floats are computed in float64 and rounded once, integers wrap, and quantized values are computed
as the real numbers that they represent.
"""

from collections.abc import Callable
from itertools import zip_longest

import numpy as np

from reference_ops._arithmetic import (
    FLOAT_DTYPES,
    NUMERIC_DTYPES,
    QuantizationMap,
    convert_result,
    dequantize_values,
    require_activation,
    require_operands,
    require_shared_quantization,
    widen_operand,
)
from reference_ops._constraints import Shape, require

__all__ = [
    "add",
    "divide",
    "maximum",
    "minimum",
    "multiply",
    "select",
    "squared_difference",
    "subtract",
]


def add(
    x: np.ndarray,
    y: np.ndarray,
    *,
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> np.ndarray:
    """`activation(x + y)`."""
    infer_arithmetic_shape(x, y, activation=activation, quantization=quantization)
    return _apply_formula(np.add, x, y, activation, quantization)


def subtract(
    x: np.ndarray,
    y: np.ndarray,
    *,
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> np.ndarray:
    """`activation(x - y)`."""
    infer_arithmetic_shape(x, y, activation=activation, quantization=quantization)
    return _apply_formula(np.subtract, x, y, activation, quantization)


def multiply(
    x: np.ndarray,
    y: np.ndarray,
    *,
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> np.ndarray:
    """`activation(x * y)`."""
    infer_arithmetic_shape(x, y, activation=activation, quantization=quantization)
    return _apply_formula(np.multiply, x, y, activation, quantization)


def divide(
    x: np.ndarray,
    y: np.ndarray,
    *,
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> np.ndarray:
    """`activation(x / y)`, for floats and quantized values."""
    infer_divide_shape(x, y, activation=activation, quantization=quantization)
    return _apply_formula(np.divide, x, y, activation, quantization)


def squared_difference(
    x: np.ndarray, y: np.ndarray, *, quantization: QuantizationMap | None = None
) -> np.ndarray:
    """`(x - y) ** 2`."""
    infer_squared_difference_shape(x, y, quantization=quantization)
    return _apply_formula(lambda x, y: np.square(x - y), x, y, "none", quantization)


@np.errstate(invalid="ignore")
def maximum(
    x: np.ndarray, y: np.ndarray, *, quantization: QuantizationMap | None = None
) -> np.ndarray:
    """The larger of `x` and `y`."""
    infer_extremum_shape(x, y, quantization=quantization)
    return np.asarray(np.maximum(x, y), order="C")


@np.errstate(invalid="ignore")
def minimum(
    x: np.ndarray, y: np.ndarray, *, quantization: QuantizationMap | None = None
) -> np.ndarray:
    """The smaller of `x` and `y`."""
    infer_extremum_shape(x, y, quantization=quantization)
    return np.asarray(np.minimum(x, y), order="C")


def select(
    condition: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    *,
    quantization: QuantizationMap | None = None,
) -> np.ndarray:
    """`x` where `condition` is true, and `y` elsewhere."""
    infer_select_shape(condition, x, y, quantization=quantization)
    return np.asarray(np.where(condition, x, y), order="C")


def infer_arithmetic_shape(
    x: np.ndarray,
    y: np.ndarray,
    *,
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> Shape:
    """Check the constraints of `add`, `subtract` and `multiply`, and return the result shape."""
    require_activation(activation)
    require_operands({"x": x, "y": y}, NUMERIC_DTYPES, quantization)
    return broadcast_shapes(x.shape, y.shape)


def infer_divide_shape(
    x: np.ndarray,
    y: np.ndarray,
    *,
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> Shape:
    """Check the constraints of `divide`, and return the result shape."""
    require_activation(activation)
    require_operands({"x": x, "y": y}, FLOAT_DTYPES, quantization)
    return broadcast_shapes(x.shape, y.shape)


def infer_squared_difference_shape(
    x: np.ndarray, y: np.ndarray, *, quantization: QuantizationMap | None = None
) -> Shape:
    """Check the constraints of `squared_difference`, and return the result shape."""
    return infer_arithmetic_shape(x, y, quantization=quantization)


def infer_extremum_shape(
    x: np.ndarray, y: np.ndarray, *, quantization: QuantizationMap | None = None
) -> Shape:
    """Check the constraints of `maximum` and `minimum`, and return the result shape."""
    require_operands({"x": x, "y": y}, NUMERIC_DTYPES)
    require_shared_quantization(quantization)
    return broadcast_shapes(x.shape, y.shape)


def infer_select_shape(
    condition: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    *,
    quantization: QuantizationMap | None = None,
) -> Shape:
    """Check the constraints of `select`, and return the result shape."""
    require(condition.dtype == bool, "condition_dtype", "condition must be bool")
    require(x.dtype == y.dtype, "dtype_mismatch", "x and y must have one dtype")
    require_shared_quantization(quantization)
    return broadcast_shapes(condition.shape, x.shape, y.shape)


def broadcast_shapes(*shapes: Shape) -> Shape:
    """The shape to which `shapes` broadcast, aligned at their last axes."""
    result = []
    for sizes in zip_longest(*map(reversed, shapes), fillvalue=1):
        distinct = set(sizes) - {1}
        if len(distinct) > 1:
            require(False, "axis_mismatch", f"the shapes {shapes} do not broadcast")
        result.append(max(distinct, default=1))
    return tuple(reversed(result))


@np.errstate(all="ignore")
def _apply_formula(
    formula: Callable[[np.ndarray, np.ndarray], np.ndarray],
    x: np.ndarray,
    y: np.ndarray,
    activation: str,
    quantization: QuantizationMap | None,
) -> np.ndarray:
    if quantization:
        operands = dequantize_values(x, quantization["x"]), dequantize_values(y, quantization["y"])
    else:
        operands = widen_operand(x, "x", None), widen_operand(y, "y", None)
    return convert_result(formula(*operands), x.dtype, activation, quantization)
