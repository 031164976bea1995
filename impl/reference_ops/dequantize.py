"""Quantized or float16 values to float32, after TFLite's DEQUANTIZE."""

import numpy as np

from reference_ops._arithmetic import (
    QUANTIZED_DTYPES,
    QuantizationMap,
    dequantize_values,
    require_quantization,
)
from reference_ops._constraints import Shape, require_dtype


@np.errstate(over="ignore", invalid="ignore")
def dequantize(x: np.ndarray, *, quantization: QuantizationMap | None = None) -> np.ndarray:
    """`scale * (x - zero_point)`, per tensor or along axis 0. float16 is only widened."""
    infer_shape(x, quantization=quantization)
    real = dequantize_values(x, quantization["x"]) if quantization else x
    return real.astype(np.float32, order="C")


def infer_shape(x: np.ndarray, *, quantization: QuantizationMap | None = None) -> Shape:
    require_dtype(x, QUANTIZED_DTYPES if quantization else ("float16",))
    if quantization:
        # A float output has the identity as its parameters.
        require_quantization({"x": x}, {**quantization, "output": (1.0, 0)}, per_channel=("x",))
    return x.shape
