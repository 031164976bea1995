"""Ops that repeat or rearrange whole axes."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from conformance.backends.jax.lowerings import JAX, Array
from conformance.worker.lowering import Context


@JAX.add(
    "broadcast_to", validates=["shape_not_1d", "negative_size", "rank_too_low", "axis_mismatch"]
)
def broadcast_to(context: Context, x: Array, *, shape: Sequence[int]) -> Array:
    return lax.broadcast_in_dim(x, shape, tuple(range(len(shape) - x.ndim, len(shape))))


@JAX.add(
    "tile",
    validates=["entry_count", "negative_multiple"],
    unsupported={"by design, jnp.tile takes any number of multiples": {"invalid": "entry_count"}},
)
def tile(context: Context, x: Array, *, multiples: Sequence[int]) -> Array:
    return jnp.tile(x, multiples)


@JAX.add("transpose", validates=["entry_count", "axis_out_of_range", "repeated_axis"])
def transpose(context: Context, x: Array, *, permutation: Sequence[int]) -> Array:
    return jnp.transpose(x, permutation)


@JAX.add("reverse", validates=["axis_out_of_range", "repeated_axis"])
def reverse(context: Context, x: Array, *, axes: Sequence[int]) -> Array:
    return jnp.flip(x, axes)


@JAX.add(
    "concat",
    validates=["dtype_mismatch", "rank_mismatch", "axis_out_of_range", "axis_mismatch"],
    unsupported={"by design, jnp.concatenate promotes dtypes": {"invalid": "dtype_mismatch"}},
)
def concat(context: Context, *xs: Array, axis: int) -> Array:
    return jnp.concatenate(xs, axis)


@JAX.add("depth_to_space", native=False, composed="reshape, transpose and reshape")
def depth_to_space(context: Context, x: Array, *, block_size: int) -> Array:
    batch, height, width, depth = x.shape
    channels = depth // block_size**2
    blocks = x.reshape(batch, height, width, block_size, block_size, channels)
    return blocks.swapaxes(2, 3).reshape(batch, height * block_size, width * block_size, channels)


@JAX.add(
    "mirror_pad",
    validates=["entry_count", "negative_padding", "padding_too_large"],
    unsupported={
        "by design, jnp.pad keeps mirroring": {"invalid": "padding_too_large"},
        "by design, jnp.pad spreads one pair over all axes": {"invalid": "entry_count"},
    },
)
def mirror_pad(
    context: Context, x: Array, *, low: Sequence[int], high: Sequence[int], mode: str
) -> Array:
    return jnp.pad(x, np.array([low, high], int).T, mode)
