"""Ops that repeat or rearrange whole axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance.backends.litert.lowerings import LITERT, RARE_DTYPES, XNNPACK, exclude_dtypes
from conformance.backends.litert.model import Model, Tensor, make_options


@LITERT.add(
    "broadcast_to", validates=["shape_not_1d", "negative_size", "rank_too_low", "axis_mismatch"]
)
def broadcast_to(model: Model, x: Tensor, *, shape: Sequence[int]) -> Tensor:
    return model.add_node("BROADCAST_TO", [x, model.add_operand(shape, wide=True)])


@LITERT.add(
    "tile",
    validates=["entry_count", "negative_multiple"],
    unsupported=exclude_dtypes("TILE", "complex128"),
)
def tile(model: Model, x: Tensor, *, multiples: Sequence[int]) -> Tensor:
    return model.add_node("TILE", [x, model.add_operand(multiples, wide=True)])


_TRANSPOSE_SUPPORT: dict[str, Any] = {
    "validates": ["entry_count", "axis_out_of_range", "repeated_axis"],
    "unsupported": {
        **exclude_dtypes("TRANSPOSE", "complex128"),
        "TRANSPOSE takes up to 8 axes": {"rank": {"min": 9}},
    },
}


@XNNPACK.add("transpose", **_TRANSPOSE_SUPPORT)
@LITERT.add("transpose", **_TRANSPOSE_SUPPORT)
def transpose(model: Model, x: Tensor, *, permutation: Sequence[int]) -> Tensor:
    return model.add_node("TRANSPOSE", [x, model.add_operand(permutation)])


@LITERT.add(
    "reverse",
    validates=["axis_out_of_range", "repeated_axis"],
    unsupported={
        **exclude_dtypes("REVERSE_V2", *RARE_DTYPES),
        "REVERSE_V2 takes up to 8 axes": {"rank": {"min": 9}},
        "REVERSE_V2 takes only adjacent axes": {"adjacent_axes": False},
    },
)
def reverse(model: Model, x: Tensor, *, axes: Sequence[int]) -> Tensor:
    return model.add_node("REVERSE_V2", [x, model.add_operand(axes)])


_CONCAT_SUPPORT: dict[str, Any] = {
    "validates": ["dtype_mismatch", "rank_mismatch", "axis_out_of_range", "axis_mismatch"],
    "unsupported": exclude_dtypes(
        "CONCATENATION", "float64", "uint16", "uint64", "complex64", "complex128"
    ),
}


@XNNPACK.add("concat", **_CONCAT_SUPPORT)
@LITERT.add("concat", **_CONCAT_SUPPORT)
def concat(model: Model, *xs: Tensor, axis: int) -> Tensor:
    return model.add_node("CONCATENATION", xs, make_options("ConcatenationOptions", axis=axis))


_DEPTH_TO_SPACE_CONSTRAINTS = ["rank", "block_below_two", "depth_not_divisible"]
_DEPTH_TO_SPACE_MISSING_DTYPES = ("int16", "bfloat16", "bool", *RARE_DTYPES)
_BLOCK_OF_ONE = {
    "by design, DEPTH_TO_SPACE takes a block size of 1": {"invalid": "block_below_two"}
}


@XNNPACK.add(
    "depth_to_space",
    validates=_DEPTH_TO_SPACE_CONSTRAINTS,
    unsupported=exclude_dtypes("DEPTH_TO_SPACE", *_DEPTH_TO_SPACE_MISSING_DTYPES) | _BLOCK_OF_ONE,
)
@LITERT.add(
    "depth_to_space",
    validates=_DEPTH_TO_SPACE_CONSTRAINTS,
    unsupported=exclude_dtypes("DEPTH_TO_SPACE", "float16", *_DEPTH_TO_SPACE_MISSING_DTYPES)
    | _BLOCK_OF_ONE,
)
def depth_to_space(model: Model, x: Tensor, *, block_size: int) -> Tensor:
    return model.add_node(
        "DEPTH_TO_SPACE", [x], make_options("DepthToSpaceOptions", blockSize=block_size)
    )


@LITERT.add(
    "mirror_pad",
    validates=["entry_count", "negative_padding", "padding_too_large"],
    unsupported=exclude_dtypes("MIRROR_PAD", "complex128"),
)
def mirror_pad(
    model: Model, x: Tensor, *, low: Sequence[int], high: Sequence[int], mode: str
) -> Tensor:
    paddings = model.add_operand(np.transpose([low, high]), wide=True)
    table = make_options("MirrorPadOptions", mode=("reflect", "symmetric").index(mode))
    return model.add_node("MIRROR_PAD", [x, paddings], table)
