"""Broadcasting arithmetic, matrix products and reductions.

`jax.numpy` promotes dtypes and takes vectors in `matmul`, so it cannot express those violations.
"""

from collections.abc import Sequence
from functools import partial

import jax.numpy as jnp

from conformance.backends.arithmetic_limits import FUSED_ACTIVATION, NO_QUANTIZED_ARITHMETIC
from conformance.backends.jax.lowerings import JAX, Array
from conformance.worker.lowering import Context


def apply_activation(x: Array, activation: str) -> Array:
    """Clamp `x` to the range of the fused `activation`."""
    if activation == "relu":
        return jnp.maximum(x, 0)
    if activation == "relu6":
        return jnp.clip(x, 0, 6)
    if activation == "relu_n1_to_1":
        return jnp.clip(x, 0 if x.dtype.kind == "u" else -1, 1)
    return x


def lower_binary(
    function_name: str, context: Context, x: Array, y: Array, *, activation: str = "none"
) -> Array:
    return apply_activation(getattr(jnp, function_name)(x, y), activation)


for _op in ("add", "subtract", "multiply", "divide"):
    JAX.add(
        _op,
        validates=["axis_mismatch"],
        unsupported=NO_QUANTIZED_ARITHMETIC,
        composed=FUSED_ACTIVATION,
    )(partial(lower_binary, _op))
for _op in ("maximum", "minimum"):
    JAX.add(_op, validates=["axis_mismatch"])(partial(lower_binary, _op))


@JAX.add(
    "squared_difference",
    unsupported=NO_QUANTIZED_ARITHMETIC,
    native=False,
    composed="subtract and square",
)
def squared_difference(context: Context, x: Array, y: Array) -> Array:
    return jnp.square(x - y)


@JAX.add("select", validates=["axis_mismatch"])
def select(context: Context, condition: Array, x: Array, y: Array) -> Array:
    return jnp.where(condition, x, y)


@JAX.add(
    "matmul", validates=["depth_mismatch", "axis_mismatch"], unsupported=NO_QUANTIZED_ARITHMETIC
)
def matmul(context: Context, x: Array, y: Array, *, transpose_x: bool, transpose_y: bool) -> Array:
    return jnp.matmul(x.mT if transpose_x else x, y.mT if transpose_y else y)


@JAX.add(
    "fully_connected",
    unsupported=NO_QUANTIZED_ARITHMETIC,
    native=False,
    composed="matmul, add and the activation",
)
def fully_connected(
    context: Context, x: Array, weights: Array, bias: Array, *, activation: str
) -> Array:
    return apply_activation(x @ weights.T + bias, activation)


@JAX.add(
    "reduce",
    validates=["axis_out_of_range", "repeated_axis"],
    unsupported=NO_QUANTIZED_ARITHMETIC
    | {
        "by design, jnp.max and jnp.min refuse to reduce no elements": {
            "reduction": ["max", "min"],
            "term_count": 0,
        }
    },
)
def reduce(
    context: Context, x: Array, *, reduction: str, axes: Sequence[int], keepdims: bool
) -> Array:
    if reduction == "sum":
        return jnp.sum(x, tuple(axes), keepdims=keepdims, promote_integers=False)
    if reduction == "product":
        return jnp.prod(x, tuple(axes), keepdims=keepdims, promote_integers=False)
    return getattr(jnp, reduction)(x, tuple(axes), keepdims=keepdims)
