"""Ops that repeat or rearrange whole axes."""

from collections.abc import Sequence

from jaxlib.mlir.dialects import stablehlo

from conformance.backends.stablehlo.lowerings import (
    STABLEHLO,
    Value,
    emit_reshape,
    emit_slice,
    get_shape,
    make_int_array,
    make_type_like,
    normalize_axis,
)
from conformance.worker.lowering import Context


@STABLEHLO.add("broadcast_to", validates=["negative_size", "rank_too_low", "axis_mismatch"])
def broadcast_to(context: Context, x: Value, *, shape: Sequence[int]) -> Value:
    axes = range(len(shape) - len(get_shape(x)), len(shape))
    return stablehlo.broadcast_in_dim(make_type_like(x, shape), x, make_int_array(axes))


@STABLEHLO.add("tile", native=False, composed="broadcast_in_dim and reshape")
def tile(context: Context, x: Value, *, multiples: Sequence[int]) -> Value:
    pairs = list(zip(multiples, get_shape(x), strict=True))
    split = [size for pair in pairs for size in pair]
    copies = stablehlo.broadcast_in_dim(
        make_type_like(x, split), x, make_int_array(range(1, len(split), 2))
    )
    return emit_reshape(copies, [multiple * size for multiple, size in pairs])


@STABLEHLO.add("transpose", validates=["entry_count", "axis_out_of_range", "repeated_axis"])
def transpose(context: Context, x: Value, *, permutation: Sequence[int]) -> Value:
    return stablehlo.transpose(x, make_int_array([normalize_axis(x, axis) for axis in permutation]))


@STABLEHLO.add("reverse", validates=["axis_out_of_range", "repeated_axis"])
def reverse(context: Context, x: Value, *, axes: Sequence[int]) -> Value:
    return stablehlo.reverse(x, make_int_array([normalize_axis(x, axis) for axis in axes]))


@STABLEHLO.add(
    "concat", validates=["dtype_mismatch", "rank_mismatch", "axis_out_of_range", "axis_mismatch"]
)
def concat(context: Context, *xs: Value, axis: int) -> Value:
    return stablehlo.concatenate(xs, normalize_axis(xs[0], axis))


@STABLEHLO.add("depth_to_space", native=False, composed="reshape, transpose and reshape")
def depth_to_space(context: Context, x: Value, *, block_size: int) -> Value:
    batch, height, width, depth = get_shape(x)
    channels = depth // block_size**2
    blocks = emit_reshape(x, [batch * height, width, block_size, block_size * channels])
    rows = transpose(context, blocks, permutation=[0, 2, 1, 3])
    return emit_reshape(rows, [batch, height * block_size, width * block_size, channels])


@STABLEHLO.add("mirror_pad", native=False, composed="slice, reverse and concatenate for each axis")
def mirror_pad(
    context: Context, x: Value, *, low: Sequence[int], high: Sequence[int], mode: str
) -> Value:
    skipped = int(mode == "reflect")
    for axis, n in enumerate(get_shape(x)):
        if low[axis] or high[axis]:
            front = emit_slice(x, {axis: range(skipped, skipped + low[axis])})
            back = emit_slice(x, {axis: range(n - skipped - high[axis], n - skipped)})
            x = concat(
                context,
                reverse(context, front, axes=[axis]),
                x,
                reverse(context, back, axes=[axis]),
                axis=axis,
            )
    return x
