"""Gather, scatter and slicing ops."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from conformance.backends.jax.lowerings import JAX, Array
from conformance.backends.subscripts import build_subscript
from conformance.worker.lowering import Context

_INDEX_OUT_OF_RANGE = {
    "by design, JAX takes an index out of range": {"invalid": "index_out_of_range"}
}


def _uses_lax(context: Context) -> bool:
    """Whether to call the primitive; `jax.numpy` converts and normalizes the indices first."""
    return context.get_choice("jax_api") == "lax"


@JAX.add(
    "gather",
    composed="each batch axis adds vmap",
    validates=["index_dtype", "index_out_of_range"],
    unsupported=_INDEX_OUT_OF_RANGE,
)
def gather(context: Context, x: Array, indices: Array, *, axis: int, batch_dims: int) -> Array:
    batch_dims += indices.ndim if batch_dims < 0 else 0
    shape, axis = x.shape[batch_dims:], axis if axis < 0 else axis - batch_dims
    # A slice of one element does not fit in an empty axis, so lax.gather cannot index one.
    if _uses_lax(context) and shape[axis]:
        axis, index_rank = axis % len(shape), indices.ndim - batch_dims
        offset_dims = (*range(axis), *range(axis + index_rank, len(shape) - 1 + index_rank))
        numbers = lax.GatherDimensionNumbers(offset_dims, (axis,), (axis,))
        sizes = (*shape[:axis], 1, *shape[axis + 1 :])
        take = partial(lax.gather, dimension_numbers=numbers, slice_sizes=sizes)
        indices = lax.expand_dims(indices, (indices.ndim,))
    else:
        take = partial(jnp.take, axis=axis)
    for _ in range(batch_dims):
        take = jax.vmap(take)
    return take(x, indices)


def _split_coordinates(indices: Array) -> tuple[Array, ...]:
    return tuple(jnp.moveaxis(indices, -1, 0))


_INDEX_VECTOR_SUPPORT: dict[str, Any] = {
    "validates": ["index_dtype", "index_depth", "index_out_of_range"],
    "unsupported": {
        **_INDEX_OUT_OF_RANGE,
        "a subscript cannot hold empty vectors": {"index_depth": 0},
    },
}


@JAX.add("gather_nd", **_INDEX_VECTOR_SUPPORT)
def gather_nd(context: Context, x: Array, indices: Array) -> Array:
    *batch, depth = indices.shape
    if not (_uses_lax(context) and all(x.shape[:depth])):
        return x[_split_coordinates(indices)]
    axes = tuple(range(depth))
    offset_dims = tuple(range(len(batch), len(batch) + x.ndim - depth))
    numbers = lax.GatherDimensionNumbers(offset_dims, axes, axes)
    return lax.gather(x, indices, numbers, (1,) * depth + x.shape[depth:])


@JAX.add("scatter_nd", **_INDEX_VECTOR_SUPPORT)
def scatter_nd(context: Context, indices: Array, updates: Array, *, shape: list[int]) -> Array:
    zeros = jnp.zeros(shape, updates.dtype)
    # Addition refuses bool, whose sum is its maximum.
    is_bool = updates.dtype == bool
    if not _uses_lax(context):
        targets = zeros.at[_split_coordinates(indices)]
        return targets.max(updates) if is_bool else targets.add(updates)
    axes = tuple(range(indices.shape[-1]))
    numbers = lax.ScatterDimensionNumbers(tuple(range(indices.ndim - 1, updates.ndim)), axes, axes)
    return (lax.scatter_max if is_bool else lax.scatter_add)(zeros, indices, updates, numbers)


@JAX.add(
    "dynamic_update_slice",
    validates=["update_dtype", "update_rank", "update_too_large", "index_dtype", "entry_count"],
)
def dynamic_update_slice(context: Context, x: Array, update: Array, start_indices: Array) -> Array:
    return lax.dynamic_update_slice(x, update, list(start_indices), allow_negative_indices=False)


@JAX.add(
    "strided_slice",
    validates=["two_ellipses", "zero_stride", "too_many_entries", "index_out_of_range"],
    unsupported=_INDEX_OUT_OF_RANGE,
)
def strided_slice(context: Context, x: Array, **attrs: Any) -> Array:
    return x[build_subscript(**attrs)]
