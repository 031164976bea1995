"""`reshape`, `dynamic_slice`, and the ops that move spatial blocks to and from the batch."""

from collections.abc import Sequence

import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops

from conformance.backends.arithmetic_limits import NO_QUANTIZED_ARITHMETIC
from conformance.backends.tensorflow.lowerings import EAGER, XLA, Tensor, make_operand, raw
from conformance.core.conditions import Condition
from conformance.worker.lowering import Context

# Reshape also infers a size next to a size of 0, from the product of the other sizes.
_RESHAPE = ["negative_size", "two_inferred", "element_count"]


@XLA.add("reshape", validates=_RESHAPE)
@EAGER.add("reshape", validates=_RESHAPE)
def reshape(context: Context, x: Tensor, *, shape: Sequence[int]) -> Tensor:
    return raw.Reshape(tensor=x, shape=make_operand(context, shape))


# Slice reads a size of -1 as the rest of the axis.
_SLICE = ["index_dtype", "entry_count", "slice_too_large"]


def _make_sizes(slice_sizes: Sequence[int], start_indices: Tensor) -> Tensor:
    return tf.constant(slice_sizes, tf.int64 if start_indices.dtype == tf.int64 else tf.int32)


@EAGER.add(
    "dynamic_slice",
    validates=_SLICE,
    unsupported={
        "by design, Slice does not clamp its start": {"clamps": True},
        "Slice takes up to 8 axes": {"rank": {"min": 9}},
        "Slice takes int32 and int64 starts": {"index_dtype": {"not": ["int32", "int64"]}},
    },
)
def slice_in_range(
    context: Context, x: Tensor, start_indices: Tensor, *, slice_sizes: Sequence[int]
) -> Tensor:
    sizes = _make_sizes(slice_sizes, start_indices)
    return raw.Slice(input=x, begin=start_indices, size=sizes)


@XLA.add(
    "dynamic_slice",
    validates=[*_SLICE, "negative_size"],
    unsupported={
        "XlaDynamicSlice takes int32 and int64 starts": {"index_dtype": {"not": ["int32", "int64"]}}
    },
)
def dynamic_slice(
    context: Context, x: Tensor, start_indices: Tensor, *, slice_sizes: Sequence[int]
) -> Tensor:
    sizes = _make_sizes(slice_sizes, start_indices)
    return gen_xla_ops.xla_dynamic_slice(x, start_indices, sizes)


_BLOCKS = ["entry_count", "rank", "block_not_positive"]
_SPACE_TO_BATCH = [*_BLOCKS, "negative_padding", "size_not_divisible"]
_BATCH_TO_SPACE = [*_BLOCKS, "negative_crop", "batch_not_divisible", "crop_too_large"]
_EAGER_BLOCK_LIMITS: dict[str, Condition] = {
    "the kernel takes real numbers": {"dtype": ["bool", "complex64", "complex128"]},
    "the kernel takes up to 4 blocked axes": {"blocked_span": {"min": 5}},
}


@XLA.add("space_to_batch", validates=_SPACE_TO_BATCH, unsupported=NO_QUANTIZED_ARITHMETIC)
@EAGER.add(
    "space_to_batch",
    validates=_SPACE_TO_BATCH,
    unsupported=NO_QUANTIZED_ARITHMETIC | _EAGER_BLOCK_LIMITS,
)
def space_to_batch(
    context: Context, x: Tensor, *, block_shape: Sequence[int], paddings: Sequence[Sequence[int]]
) -> Tensor:
    blocks = make_operand(context, block_shape)
    return raw.SpaceToBatchND(input=x, block_shape=blocks, paddings=make_operand(context, paddings))


@XLA.add("batch_to_space", validates=_BATCH_TO_SPACE)
@EAGER.add("batch_to_space", validates=_BATCH_TO_SPACE, unsupported=_EAGER_BLOCK_LIMITS)
def batch_to_space(
    context: Context, x: Tensor, *, block_shape: Sequence[int], crops: Sequence[Sequence[int]]
) -> Tensor:
    blocks = make_operand(context, block_shape)
    return raw.BatchToSpaceND(input=x, block_shape=blocks, crops=make_operand(context, crops))
