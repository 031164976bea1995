"""A dense layer, after TFLite's FULLY_CONNECTED with `keep_num_dims`."""

import numpy as np

from reference_ops._arithmetic import (
    FLOAT_DTYPES,
    QuantizationMap,
    convert_accumulator,
    require_activation,
    require_weighted_operands,
    widen_operand,
)
from reference_ops._constraints import Shape, require


@np.errstate(all="ignore")
def fully_connected(
    x: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    *,
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> np.ndarray:
    """`result[..., j] = activation(sum(x[..., k] * weights[j, k]) + bias[j])`."""
    infer_shape(x, weights, bias, activation=activation, quantization=quantization)
    total = widen_operand(x, "x", quantization) @ widen_operand(weights, "weights", quantization).T
    total += widen_operand(bias, "bias", quantization)
    return convert_accumulator(total, x.dtype, activation, quantization, "weights")


def infer_shape(
    x: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    *,
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> Shape:
    """Check the constraints of `fully_connected`, and return the result shape."""
    require_activation(activation)
    require(x.ndim >= 1, "rank", "x must have at least rank 1")
    require(weights.ndim == 2, "weights_rank", f"weights must have rank 2, not {weights.ndim}")
    channel_count, depth = weights.shape
    require(
        x.shape[-1] == depth,
        "depth_mismatch",
        f"the last axes of x and weights must have one size, not {x.shape[-1]} and {depth}",
    )
    require(bias.shape == (channel_count,), "bias_shape", f"bias must have shape [{channel_count}]")
    require_weighted_operands(x, weights, bias, "weights", FLOAT_DTYPES, quantization)
    return (*x.shape[:-1], channel_count)
