"""`reshape`, `dynamic_slice`, and the ops that move spatial blocks to and from the batch."""

import math
from collections.abc import Sequence

from jaxlib.mlir.dialects import stablehlo

from conformance.backends.arithmetic_limits import NO_QUANTIZED_ARITHMETIC
from conformance.backends.stablehlo.lowerings import (
    STABLEHLO,
    Value,
    emit_reshape,
    emit_scalars,
    emit_slice,
    emit_zero,
    get_shape,
    make_int_array,
)
from conformance.worker.lowering import Context


def _get_output_shape(context: Context) -> Sequence[int]:
    assert context.output_type
    return context.output_type.shape


@STABLEHLO.add("reshape")
def reshape(context: Context, x: Value, *, shape: Sequence[int]) -> Value:
    # The result type has no inferred size.
    return emit_reshape(x, _get_output_shape(context))


@STABLEHLO.add(
    "dynamic_slice", validates=["index_dtype", "entry_count", "negative_size", "slice_too_large"]
)
def dynamic_slice(
    context: Context, x: Value, start_indices: Value, *, slice_sizes: Sequence[int]
) -> Value:
    return stablehlo.dynamic_slice(x, emit_scalars(start_indices), make_int_array(slice_sizes))


@STABLEHLO.add(
    "space_to_batch",
    native=False,
    composed="pad, reshape and transpose",
    unsupported=NO_QUANTIZED_ARITHMETIC,
)
def space_to_batch(
    context: Context, x: Value, *, block_shape: Sequence[int], paddings: Sequence[Sequence[int]]
) -> Value:
    count, shape = len(block_shape), _get_output_shape(context)
    trailing = shape[count + 1 :]
    low, high = zip((0, 0), *paddings, *[(0, 0)] * len(trailing), strict=True)
    x = stablehlo.pad(x, emit_zero(x), *map(make_int_array, (low, high, [0] * len(shape))))
    split = [size for pair in zip(shape[1:], block_shape, strict=False) for size in pair]
    x = emit_reshape(x, [get_shape(x)[0], *split, *trailing])
    end = 2 * count + 1
    order = [*range(2, end, 2), 0, *range(1, end, 2), *range(end, end + len(trailing))]
    return emit_reshape(stablehlo.transpose(x, make_int_array(order)), shape)


@STABLEHLO.add("batch_to_space", native=False, composed="reshape, transpose and slice")
def batch_to_space(
    context: Context, x: Value, *, block_shape: Sequence[int], crops: Sequence[Sequence[int]]
) -> Value:
    count, (batch, *sizes) = len(block_shape), get_shape(x)
    batch //= math.prod(block_shape)
    x = emit_reshape(x, [*block_shape, batch, *sizes])
    interleaved = [axis for index in range(count) for axis in (count + 1 + index, index)]
    order = [count, *interleaved, *range(2 * count + 1, count + 1 + len(sizes))]
    sizes[:count] = [size * block for size, block in zip(sizes, block_shape, strict=False)]
    x = emit_reshape(stablehlo.transpose(x, make_int_array(order)), [batch, *sizes])
    kept = (range(low, size - high) for (low, high), size in zip(crops, sizes, strict=False))
    return emit_slice(x, dict(enumerate(kept, 1)))
