"""`pad` and `dilate`."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from tensorflow.compiler.tf2xla.ops import gen_xla_ops

from conformance.backends.tensorflow.lowerings import EAGER, XLA, Tensor, make_operand, raw
from conformance.worker.lowering import Context

_MAX_PAD_RANK = 6


@XLA.add(
    "pad",
    validates=[
        "entry_count",
        "negative_interior",
        "negative_size",
        "padding_rank",
        "padding_dtype",
    ],
)
def xla_pad(
    context: Context,
    x: Tensor,
    padding_value: Tensor,
    *,
    low: Sequence[int],
    high: Sequence[int],
    interior: Sequence[int],
) -> Tensor:
    amounts = (make_operand(context, values) for values in (low, high, interior))
    return gen_xla_ops.xla_pad(x, padding_value, *amounts)


@XLA.add("dilate", validates=["entry_count", "factor_below_one", "padding_rank", "padding_dtype"])
def xla_dilate(
    context: Context, x: Tensor, padding_value: Tensor, *, dilations: Sequence[int]
) -> Tensor:
    edges = [0] * len(dilations)
    # The gap of the lowest int32 factor would not fit in the int32 operand.
    gaps = [max(factor - 1, -(2**31)) for factor in dilations]
    return xla_pad(context, x, padding_value, low=edges, high=edges, interior=gaps)


_SLICE_RANK_LIMIT = {"TensorFlow slices up to 8 axes": {"rank": {"min": 9}}}


@EAGER.add(
    "pad",
    composed="interior padding and ranks over 6 take Fill and a strided update; crops add Slice",
    validates=["padding_rank", "padding_dtype"],
    unsupported=_SLICE_RANK_LIMIT,
)
def pad(
    context: Context,
    x: Tensor,
    padding_value: Tensor,
    *,
    low: Sequence[int],
    high: Sequence[int],
    interior: Sequence[int],
) -> Tensor:
    shape = context.input_types[0].shape
    if min((0, *low, *high)) < 0:
        # Cropping last could take a tensor many times larger than the input or the result.
        begin, shape, low, high = zip(*map(_resolve_crop, shape, low, high, interior), strict=True)
        x = raw.Slice(
            input=x, begin=make_operand(context, begin), size=make_operand(context, shape)
        )
    # Only PadV2 is asked to refuse a padding value that is no scalar; Fill would take one.
    if (any(interior) or len(low) > _MAX_PAD_RANK) and not padding_value.shape.rank:
        return _pad_interior(context, x, shape, padding_value, low, high, interior)
    paddings = make_operand(context, np.array([low, high]).T)
    return raw.PadV2(input=x, paddings=paddings, constant_values=padding_value)


def _resolve_crop(n: int, low: int, high: int, gap: int) -> tuple[int, int, int, int]:
    """Return (begin, size, low, high): a slice of an axis of length `n`, and its edge padding."""
    size = low + n + max(n - 1, 0) * gap + high
    positions = range(low, low + n * (gap + 1), gap + 1)
    first = bisect_left(positions, 0)
    kept = positions[first : bisect_left(positions, size)]
    return (first, len(kept), kept[0], size - 1 - kept[-1]) if kept else (0, 0, size, 0)


@EAGER.add(
    "dilate", native=False, composed="Fill and a strided update", unsupported=_SLICE_RANK_LIMIT
)
def dilate(
    context: Context, x: Tensor, padding_value: Tensor, *, dilations: Sequence[int]
) -> Tensor:
    edges = [0] * len(dilations)
    shape, interior = context.input_types[0].shape, [factor - 1 for factor in dilations]
    return _pad_interior(context, x, shape, padding_value, edges, edges, interior)


def _pad_interior(
    context: Context,
    x: Tensor,
    shape: Sequence[int],
    padding_value: Tensor,
    before: Sequence[int],
    after: Sequence[int],
    interior: Sequence[int],
) -> Tensor:
    ends = [
        start + n + max(n - 1, 0) * gap
        for start, n, gap in zip(before, shape, interior, strict=True)
    ]
    return raw.TensorStridedSliceUpdate(
        input=raw.Fill(dims=make_operand(context, np.add(ends, after)), value=padding_value),
        begin=make_operand(context, before),
        end=make_operand(context, ends),
        strides=make_operand(context, [gap + 1 for gap in interior]),
        value=x,
    )
