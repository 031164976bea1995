"""Convolutions, pools and `reduce_window`."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from conformance.backends.arithmetic_limits import NO_QUANTIZED_ARITHMETIC
from conformance.backends.jax.lowerings import JAX, Array
from conformance.backends.jax.lowerings.arithmetic import apply_activation
from conformance.core.windows import Padding
from conformance.worker.lowering import Context

_LAYOUTS = ("NHWC", "OHWI", "NHWC")
_REDUCERS = {"sum": lax.add, "max": lax.max, "min": lax.min}
_FACTORS = ["strides_below_one", "dilations_below_one", "input_dilations_below_one"]
_OPERANDS = ["input_rank", "filter_rank", "input_channels"]


@JAX.add(
    "conv2d",
    # Not entry_count: an empty list of dilations selects the default.
    validates=[*_OPERANDS, *_FACTORS, "groups"],
    composed="the bias and the activation take further ops",
    unsupported={
        **NO_QUANTIZED_ARITHMETIC,
        "JAX refuses a crop that exceeds an axis": {"smallest_padded_size": {"max": -1}},
    },
)
def conv2d(
    context: Context,
    x: Array,
    filters: Array,
    bias: Array,
    *,
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    input_dilations: Sequence[int],
    groups: int,
    activation: str,
) -> Array:
    total = lax.conv_general_dilated(
        x, filters, strides, padding, input_dilations, dilations, _LAYOUTS, groups
    )
    return apply_activation(total + bias, activation)


@JAX.add(
    "conv2d_transpose",
    native=False,
    composed="a convolution with a dilated input and reversed filters",
    unsupported=NO_QUANTIZED_ARITHMETIC,
)
def conv2d_transpose(
    context: Context,
    x: Array,
    filters: Array,
    bias: Array,
    *,
    output_size: Sequence[int],
    strides: Sequence[int],
    padding: str,
    activation: str,
) -> Array:
    # lax.conv_transpose takes no output size, and its padding modes are not TensorFlow's.
    window = filters.shape[1:3]
    forward_padding = lax.padtype_to_pads(output_size, window, strides, padding.upper())
    edges = [
        (window[i] - 1 - low, output_size[i] + low - (x.shape[1 + i] - 1) * strides[i] - 1)
        for i, (low, _) in enumerate(forward_padding)
    ]
    total = lax.conv_general_dilated(
        x, lax.rev(filters, (1, 2)), (1, 1), edges, strides, dimension_numbers=_LAYOUTS
    )
    return apply_activation(total + bias, activation)


def _make_identity(reduction: str, dtype: np.dtype) -> np.ndarray:
    if reduction == "sum":
        return np.zeros((), dtype)
    if dtype.kind in "iu":
        return np.array(np.iinfo(dtype).min if reduction == "max" else np.iinfo(dtype).max, dtype)
    return np.array(-np.inf if reduction == "max" else np.inf, dtype)


@JAX.add("reduce_window", validates=[*_FACTORS, "window_below_one", "entry_count"])
def reduce_window(
    context: Context,
    x: Array,
    *,
    reduction: str,
    window: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    input_dilations: Sequence[int],
) -> Array:
    identity, pairs = _make_identity(reduction, x.dtype), [tuple(pair) for pair in padding]
    return lax.reduce_window(
        x, identity, _REDUCERS[reduction], window, strides, pairs, input_dilations, dilations
    )


def _lower_pool(
    x: Array, reduction: str, window: Sequence[int], strides: Sequence[int], padding: str
) -> Array:
    identity, reducer = _make_identity(reduction, x.dtype), _REDUCERS[reduction]
    return lax.reduce_window(
        x, identity, reducer, (1, *window, 1), (1, *strides, 1), padding.upper()
    )


@JAX.add(
    "max_pool2d", composed="the activation takes further ops", unsupported=NO_QUANTIZED_ARITHMETIC
)
def max_pool2d(
    context: Context,
    x: Array,
    *,
    window: Sequence[int],
    strides: Sequence[int],
    padding: str,
    activation: str,
) -> Array:
    return apply_activation(_lower_pool(x, "max", window, strides, padding), activation)


@JAX.add(
    "average_pool2d",
    native=False,
    composed="window sums of the input and of ones, and their quotient",
    unsupported=NO_QUANTIZED_ARITHMETIC,
)
def average_pool2d(
    context: Context,
    x: Array,
    *,
    window: Sequence[int],
    strides: Sequence[int],
    padding: str,
    activation: str,
) -> Array:
    counts = _lower_pool(jnp.ones((1, *x.shape[1:3], 1), np.int32), "sum", window, strides, padding)
    total = _lower_pool(x, "sum", window, strides, padding)
    return apply_activation(total / counts.astype(x.dtype), activation)
