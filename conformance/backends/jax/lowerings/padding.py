"""`pad` and `dilate`."""

from collections.abc import Sequence

from jax import lax

from conformance.backends.jax.lowerings import JAX, Array
from conformance.worker.lowering import Context


@JAX.add("pad", validates=["negative_interior", "negative_size", "padding_rank", "padding_dtype"])
def pad(
    context: Context,
    x: Array,
    padding_value: Array,
    *,
    low: Sequence[int],
    high: Sequence[int],
    interior: Sequence[int],
) -> Array:
    return lax.pad(x, padding_value, list(zip(low, high, interior, strict=True)))


@JAX.add("dilate", validates=["entry_count", "factor_below_one", "padding_rank", "padding_dtype"])
def dilate(context: Context, x: Array, padding_value: Array, *, dilations: Sequence[int]) -> Array:
    return lax.pad(x, padding_value, [(0, 0, factor - 1) for factor in dilations])
