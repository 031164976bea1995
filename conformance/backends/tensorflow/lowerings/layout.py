"""Ops that repeat or rearrange whole axes."""

from collections.abc import Sequence

import numpy as np

from conformance.backends.tensorflow.lowerings import EAGER, XLA, Tensor, make_operand, raw
from conformance.worker.lowering import Context

_BROADCAST_CONSTRAINTS = ["shape_not_1d", "negative_size", "rank_too_low", "axis_mismatch"]


@XLA.add("broadcast_to", validates=_BROADCAST_CONSTRAINTS)
@EAGER.add(
    "broadcast_to",
    validates=_BROADCAST_CONSTRAINTS,
    unsupported={
        "the kernel takes up to five alternating runs of axes": {
            "axis_runs": {"min": 6},
            "empty_output": False,
        }
    },
)
def broadcast_to(context: Context, x: Tensor, *, shape: Sequence[int]) -> Tensor:
    return raw.BroadcastTo(input=x, shape=make_operand(context, shape))


_TILE_CONSTRAINTS = ["entry_count", "negative_multiple"]


@XLA.add("tile", validates=_TILE_CONSTRAINTS)
@EAGER.add(
    "tile", validates=_TILE_CONSTRAINTS, unsupported={"Tile takes no uint16": {"dtype": "uint16"}}
)
def tile(context: Context, x: Tensor, *, multiples: Sequence[int]) -> Tensor:
    return raw.Tile(input=x, multiples=make_operand(context, multiples))


_TRANSPOSE_CONSTRAINTS = ["entry_count", "axis_out_of_range", "repeated_axis"]


@XLA.add("transpose", validates=_TRANSPOSE_CONSTRAINTS)
@EAGER.add("transpose", validates=_TRANSPOSE_CONSTRAINTS)
def transpose(context: Context, x: Tensor, *, permutation: Sequence[int]) -> Tensor:
    return raw.Transpose(x=x, perm=make_operand(context, permutation))


_REVERSE_CONSTRAINTS = ["axis_out_of_range", "repeated_axis"]
_REVERSE_RANK_LIMIT = {"ReverseV2 takes up to 8 axes": {"rank": {"min": 9}}}


@XLA.add("reverse", validates=_REVERSE_CONSTRAINTS, unsupported=_REVERSE_RANK_LIMIT)
@EAGER.add("reverse", validates=_REVERSE_CONSTRAINTS, unsupported=_REVERSE_RANK_LIMIT)
def reverse(context: Context, x: Tensor, *, axes: Sequence[int]) -> Tensor:
    return raw.ReverseV2(tensor=x, axis=make_operand(context, axes))


_CONCAT_CONSTRAINTS = ["dtype_mismatch", "rank_mismatch", "axis_out_of_range", "axis_mismatch"]
_SINGLE_INPUT = {"ConcatV2 takes two inputs or more": {"input_count": 1}}


@XLA.add("concat", validates=_CONCAT_CONSTRAINTS, unsupported=_SINGLE_INPUT)
@EAGER.add("concat", validates=_CONCAT_CONSTRAINTS, unsupported=_SINGLE_INPUT)
def concat(context: Context, *xs: Tensor, axis: int) -> Tensor:
    return raw.ConcatV2(values=xs, axis=make_operand(context, axis))


_DEPTH_TO_SPACE_CONSTRAINTS = ["rank", "block_below_two", "depth_not_divisible"]


@XLA.add("depth_to_space", validates=_DEPTH_TO_SPACE_CONSTRAINTS)
@EAGER.add("depth_to_space", validates=_DEPTH_TO_SPACE_CONSTRAINTS)
def depth_to_space(context: Context, x: Tensor, *, block_size: int) -> Tensor:
    return raw.DepthToSpace(input=x, block_size=block_size)


_MIRROR_PAD_CONSTRAINTS = ["mode", "entry_count", "negative_padding", "padding_too_large"]


@XLA.add("mirror_pad", validates=_MIRROR_PAD_CONSTRAINTS)
@EAGER.add(
    "mirror_pad",
    validates=_MIRROR_PAD_CONSTRAINTS,
    unsupported={"MirrorPad takes up to 5 axes": {"rank": {"min": 6}}},
)
def mirror_pad(
    context: Context, x: Tensor, *, low: Sequence[int], high: Sequence[int], mode: str
) -> Tensor:
    paddings = make_operand(context, np.transpose([low, high]))
    return raw.MirrorPad(input=x, paddings=paddings, mode=mode.upper())
