"""What `conv2d` and `conv2d_transpose` share: their operands' constraints and their arithmetic."""

from collections.abc import Callable, Sequence

import numpy as np

from reference_ops._arithmetic import (
    NUMERIC_DTYPES,
    QuantizationMap,
    convert_accumulator,
    require_weighted_operands,
    widen_operand,
)
from reference_ops._constraints import require
from reference_ops._windows import WindowAxis


@np.errstate(over="ignore", invalid="ignore")
def convolve(
    contract: Callable[[np.ndarray, np.ndarray, Sequence[WindowAxis]], np.ndarray],
    x: np.ndarray,
    filters: np.ndarray,
    bias: np.ndarray,
    axes: Sequence[WindowAxis],
    activation: str,
    quantization: QuantizationMap | None,
) -> np.ndarray:
    """`activation(contract(x, filters, axes) + bias)`, rounded or requantized once."""
    # `contract` converts `x` to the dtype of the filters, which it can do block by block.
    images = widen_operand(x, "x", quantization) if quantization else x
    total = contract(images, widen_operand(filters, "filters", quantization), axes)
    total += widen_operand(bias, "bias", quantization)
    return convert_accumulator(total, x.dtype, activation, quantization, "filters")


def require_convolution_operands(
    x: np.ndarray,
    filters: np.ndarray,
    bias: np.ndarray,
    groups: int,
    quantization: QuantizationMap | None,
) -> None:
    """Check the operands' ranks, channel counts, dtypes and quantization."""
    require(x.ndim == 4, "input_rank", f"x must have rank 4, not {x.ndim}")
    require(filters.ndim == 4, "filter_rank", f"filters must have rank 4, not {filters.ndim}")
    require(filters.size, "empty_filters", f"filters must not be empty, got shape {filters.shape}")
    require(
        groups >= 1 and len(filters) % groups == 0,
        "groups",
        f"groups must be a positive divisor of the {len(filters)} output channels, not {groups}",
    )
    require(
        x.shape[3] == groups * filters.shape[3],
        "input_channels",
        f"x must have {groups} * {filters.shape[3]} channels, not {x.shape[3]}",
    )
    require(
        bias.shape == filters.shape[:1],
        "bias_shape",
        f"bias must have shape {filters.shape[:1]}, not {bias.shape}",
    )
    require_weighted_operands(x, filters, bias, "filters", NUMERIC_DTYPES, quantization)
