"""Unary elementwise ops, after TensorFlow. Quantized, each is the real function, requantized."""

import math

import numpy as np

from reference_ops._arithmetic import NUMERIC_DTYPES, QuantizationMap, apply_activation
from reference_ops._constraints import Shape
from reference_ops._unary import SIGNED_UNIT_RANGE, UNIT_RANGE, apply_function, infer_unary_shape

__all__ = ["exp", "gelu", "hard_swish", "log", "relu", "rsqrt", "sigmoid", "tanh"]


def _compute_erfc(values: np.ndarray) -> np.ndarray:
    """The complementary error function, which NumPy lacks."""
    results = map(math.erfc, np.ravel(values).data)
    return np.fromiter(results, np.float64, values.size).reshape(values.shape)


@np.errstate(invalid="ignore")
def relu(x: np.ndarray, *, quantization: QuantizationMap | None = None) -> np.ndarray:
    """`max(x, 0)`."""
    infer_relu_shape(x, quantization=quantization)
    if quantization:
        return apply_function(lambda real: np.maximum(real, 0), x, quantization)
    return np.array(apply_activation(x, "relu"), order="C")


def sigmoid(x: np.ndarray, *, quantization: QuantizationMap | None = None) -> np.ndarray:
    """`1 / (1 + exp(-x))`."""
    infer_sigmoid_shape(x, quantization=quantization)
    return apply_function(lambda real: 1 / (1 + np.exp(-real)), x, quantization)


def tanh(x: np.ndarray, *, quantization: QuantizationMap | None = None) -> np.ndarray:
    """The hyperbolic tangent."""
    infer_tanh_shape(x, quantization=quantization)
    return apply_function(np.tanh, x, quantization)


def exp(x: np.ndarray, *, quantization: QuantizationMap | None = None) -> np.ndarray:
    """`e ** x`."""
    infer_shape(x, quantization=quantization)
    return apply_function(np.exp, x, quantization)


def log(x: np.ndarray, *, quantization: QuantizationMap | None = None) -> np.ndarray:
    """The natural logarithm."""
    infer_shape(x, quantization=quantization)
    return apply_function(np.log, x, quantization)


def rsqrt(x: np.ndarray, *, quantization: QuantizationMap | None = None) -> np.ndarray:
    """`1 / sqrt(x)`."""
    infer_shape(x, quantization=quantization)
    return apply_function(lambda real: 1 / np.sqrt(real), x, quantization)


def gelu(
    x: np.ndarray, *, approximate: bool = False, quantization: QuantizationMap | None = None
) -> np.ndarray:
    """`x` times the standard normal distribution function, or its tanh form if `approximate`."""
    infer_gelu_shape(x, quantization=quantization)

    def compute_distribution(real: np.ndarray) -> np.ndarray:
        if approximate:
            return (
                1 + np.tanh(math.sqrt(2 / math.pi) * (real + 0.044715 * real * real * real))
            ) / 2
        return _compute_erfc(-real / math.sqrt(2)) / 2

    return apply_function(lambda real: real * compute_distribution(real), x, quantization)


def hard_swish(x: np.ndarray, *, quantization: QuantizationMap | None = None) -> np.ndarray:
    """`x * clip(x + 3, 0, 6) / 6`."""
    infer_shape(x, quantization=quantization)
    return apply_function(lambda real: real * (np.clip(real + 3, 0, 6) / 6), x, quantization)


def infer_shape(x: np.ndarray, *, quantization: QuantizationMap | None = None) -> Shape:
    return infer_unary_shape(x, quantization)


def infer_relu_shape(x: np.ndarray, *, quantization: QuantizationMap | None = None) -> Shape:
    return infer_unary_shape(x, quantization, NUMERIC_DTYPES)


def infer_sigmoid_shape(x: np.ndarray, *, quantization: QuantizationMap | None = None) -> Shape:
    return infer_unary_shape(x, quantization, output_parameters=UNIT_RANGE)


def infer_tanh_shape(x: np.ndarray, *, quantization: QuantizationMap | None = None) -> Shape:
    return infer_unary_shape(x, quantization, output_parameters=SIGNED_UNIT_RANGE)


def infer_gelu_shape(
    x: np.ndarray, *, approximate: bool = False, quantization: QuantizationMap | None = None
) -> Shape:
    return infer_unary_shape(x, quantization)
