"""The evaluation and the constraints that the unary ops and softmax share."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from reference_ops._arithmetic import (
    FLOAT_DTYPES,
    QuantizationMap,
    convert_result,
    dequantize_values,
    get_dtype_name,
    get_scale,
    require_operands,
)
from reference_ops._constraints import Shape, require

# Per dtype, the (scale, zero_point) that TFLite prescribes for an output in [0, 1] or [-1, 1].
UNIT_RANGE = {"int8": (2.0**-8, -128), "uint8": (2.0**-8, 0), "int16": (2.0**-15, 0)}
SIGNED_UNIT_RANGE = {"int8": (2.0**-7, 0), "uint8": (2.0**-7, 128), "int16": (2.0**-15, 0)}


@np.errstate(all="ignore")
def apply_function(
    function: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    quantization: QuantizationMap | None,
) -> np.ndarray:
    """Evaluate `function` on the real values of `x` in float64, and round once to its dtype."""
    real = dequantize_values(x, quantization["x"]) if quantization else x.astype(np.float64)
    return convert_result(function(real), x.dtype, quantization=quantization)


def infer_unary_shape(
    x: np.ndarray,
    quantization: QuantizationMap | None,
    dtypes: Collection[str] = FLOAT_DTYPES,
    output_parameters: Mapping[str, tuple[float, int]] | None = None,
) -> Shape:
    """Check the constraints of a unary op, and return the shape of `x`.

    Args:
        x: The input.
        quantization: The parameters of "x" and "output", if `x` is quantized.
        dtypes: The dtypes that are valid without quantization.
        output_parameters: Per dtype, the only valid scale and zero point of the output.
    """
    require_operands({"x": x}, dtypes, quantization)
    if quantization and output_parameters:
        expected = output_parameters[get_dtype_name(x)]
        actual = (float(get_scale(quantization["output"])), quantization["output"][1])
        require(
            actual == expected,
            "output_quantization",
            f"the output's (scale, zero point) must be {expected}, not {actual}",
        )
    return x.shape
