"""Real or quantized values to quantized ones, after TFLite's QUANTIZE."""

import numpy as np

from reference_ops._arithmetic import (
    FLOAT_DTYPES,
    QUANTIZED_DTYPES,
    QuantizationMap,
    dequantize_values,
    quantize_values,
    require_operands,
    require_quantization,
)
from reference_ops._constraints import Shape, require


@np.errstate(all="ignore")
def quantize(
    x: np.ndarray, *, output_dtype: str = "int8", quantization: QuantizationMap | None = None
) -> np.ndarray:
    """`round(real / scale) + zero_point`, with the parameters of "output", saturated.

    `real` is `x`, or its dequantized value if `quantization` has an entry for "x".
    """
    infer_shape(x, output_dtype=output_dtype, quantization=quantization)
    assert quantization
    is_quantized = "x" in quantization
    real = dequantize_values(x, quantization["x"]) if is_quantized else x.astype(np.float64)
    return quantize_values(real, quantization["output"], np.dtype(output_dtype))


def infer_shape(
    x: np.ndarray, *, output_dtype: str = "int8", quantization: QuantizationMap | None = None
) -> Shape:
    quantization = quantization or {}
    require_operands({"x": x}, FLOAT_DTYPES, quantization if "x" in quantization else None)
    require_quantization({}, quantization)
    require(
        output_dtype in QUANTIZED_DTYPES,
        "output_dtype",
        f"output_dtype must be one of {', '.join(QUANTIZED_DTYPES)}, not {output_dtype!r}",
    )
    limits, zero_point = np.iinfo(output_dtype), np.asarray(quantization["output"][1])
    require(
        limits.min <= zero_point <= limits.max,
        "quantization",
        f"the output's zero point {zero_point} must be in the range of {output_dtype}",
    )
    return x.shape
