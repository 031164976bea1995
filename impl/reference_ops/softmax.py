"""Normalized exponentials along the last axis, after TFLite's SOFTMAX."""

import math

import numpy as np

from reference_ops._arithmetic import QuantizationMap
from reference_ops._constraints import Shape, require
from reference_ops._unary import UNIT_RANGE, apply_function, infer_unary_shape


def softmax(
    x: np.ndarray, *, beta: float = 1.0, quantization: QuantizationMap | None = None
) -> np.ndarray:
    """`exp(beta * x) / sum(exp(beta * x))` along the last axis, with `beta` rounded to float32."""
    infer_shape(x, beta=beta, quantization=quantization)

    def normalize_rows(real: np.ndarray) -> np.ndarray:
        maximum = real.max(-1, keepdims=True, initial=-np.inf)
        terms = np.exp(float(np.float32(beta)) * (real - maximum))
        return terms / terms.sum(-1, keepdims=True)

    return apply_function(normalize_rows, x, quantization)


def infer_shape(
    x: np.ndarray, *, beta: float = 1.0, quantization: QuantizationMap | None = None
) -> Shape:
    require(x.ndim >= 1, "rank", "x must have at least rank 1")
    require(0 < beta < math.inf, "beta", f"beta must be positive and finite, not {beta}")
    return infer_unary_shape(x, quantization, output_parameters=UNIT_RANGE)
