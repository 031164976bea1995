"""`reshape`, `dynamic_slice`, and the ops that move spatial blocks to and from the batch."""

import math

import jax.numpy as jnp
from jax import lax

from conformance.backends.arithmetic_limits import NO_QUANTIZED_ARITHMETIC
from conformance.backends.jax.lowerings import JAX, Array
from conformance.worker.lowering import Context


@JAX.add("reshape", validates=["negative_size", "two_inferred", "element_count"])
def reshape(context: Context, x: Array, *, shape: list[int]) -> Array:
    return jnp.reshape(x, shape)


@JAX.add(
    "dynamic_slice", validates=["index_dtype", "entry_count", "negative_size", "slice_too_large"]
)
def dynamic_slice(
    context: Context, x: Array, start_indices: Array, *, slice_sizes: list[int]
) -> Array:
    return lax.dynamic_slice(x, list(start_indices), slice_sizes, allow_negative_indices=False)


@JAX.add(
    "space_to_batch",
    native=False,
    composed="pad, reshape and moveaxis",
    unsupported=NO_QUANTIZED_ARITHMETIC,
)
def space_to_batch(
    context: Context, x: Array, *, block_shape: list[int], paddings: list[list[int]]
) -> Array:
    count = len(block_shape)
    trailing = x.shape[count + 1 :]
    x = jnp.pad(x, [(0, 0), *paddings, *[(0, 0)] * len(trailing)])
    batch, sizes = x.shape[0], [x.shape[i + 1] // block_shape[i] for i in range(count)]
    split = [size for pair in zip(sizes, block_shape, strict=True) for size in pair]
    x = x.reshape(batch, *split, *trailing)
    x = jnp.moveaxis(x, range(2, 2 * count + 1, 2), range(count))
    return x.reshape(batch * math.prod(block_shape), *sizes, *trailing)


@JAX.add("batch_to_space", native=False, composed="reshape, moveaxis and slice")
def batch_to_space(
    context: Context, x: Array, *, block_shape: list[int], crops: list[list[int]]
) -> Array:
    count, batch = len(block_shape), x.shape[0] // math.prod(block_shape)
    sizes = [x.shape[i + 1] * block_shape[i] for i in range(count)]
    trailing = x.shape[count + 1 :]
    x = x.reshape(*block_shape, batch, *x.shape[1:])
    x = jnp.moveaxis(x, range(count), range(2, 2 * count + 1, 2)).reshape(batch, *sizes, *trailing)
    return x[:, *(slice(low, size - high) for (low, high), size in zip(crops, sizes, strict=True))]
