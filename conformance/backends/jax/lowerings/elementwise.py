"""Unary elementwise ops and softmax. A reproducer quotes its lowering, so each is a function."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from conformance.backends.arithmetic_limits import NO_QUANTIZED_ARITHMETIC
from conformance.backends.jax.lowerings import JAX, Array
from conformance.worker.lowering import Context


@JAX.add("relu", unsupported=NO_QUANTIZED_ARITHMETIC)
def relu(context: Context, x: Array) -> Array:
    return jax.nn.relu(x)


@JAX.add("sigmoid", validates=["dtype"], unsupported=NO_QUANTIZED_ARITHMETIC)
def sigmoid(context: Context, x: Array) -> Array:
    return lax.logistic(x)


@JAX.add("tanh", validates=["dtype"], unsupported=NO_QUANTIZED_ARITHMETIC)
def tanh(context: Context, x: Array) -> Array:
    return lax.tanh(x)


@JAX.add("exp", validates=["dtype"], unsupported=NO_QUANTIZED_ARITHMETIC)
def exp(context: Context, x: Array) -> Array:
    return lax.exp(x)


@JAX.add("log", validates=["dtype"], unsupported=NO_QUANTIZED_ARITHMETIC)
def log(context: Context, x: Array) -> Array:
    return lax.log(x)


@JAX.add("rsqrt", validates=["dtype"], unsupported=NO_QUANTIZED_ARITHMETIC)
def rsqrt(context: Context, x: Array) -> Array:
    return lax.rsqrt(x)


@JAX.add("gelu", unsupported=NO_QUANTIZED_ARITHMETIC)
def gelu(context: Context, x: Array, *, approximate: bool) -> Array:
    return jax.nn.gelu(x, approximate)


@JAX.add("hard_swish", unsupported=NO_QUANTIZED_ARITHMETIC)
def hard_swish(context: Context, x: Array) -> Array:
    return jax.nn.hard_swish(x)


@JAX.add("softmax", composed="beta is a separate product", unsupported=NO_QUANTIZED_ARITHMETIC)
def softmax(context: Context, x: Array, *, beta: float) -> Array:
    if beta != 1:
        x = x * float(np.float32(beta))
    return jax.nn.softmax(x)


@JAX.add("dequantize", unsupported=NO_QUANTIZED_ARITHMETIC)
def dequantize(context: Context, x: Array) -> Array:
    return x.astype(jnp.float32)
