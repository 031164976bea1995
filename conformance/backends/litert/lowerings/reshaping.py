"""`reshape`, `dynamic_slice`, and the ops that move spatial blocks to and from the batch."""

from collections.abc import Sequence
from typing import Any

from conformance.backends.litert.lowerings import LITERT, XNNPACK, exclude_dtypes
from conformance.backends.litert.model import Model, Tensor
from conformance.core.conditions import Condition

_RESHAPE: dict[str, Any] = {
    "validates": ["negative_size", "two_inferred", "element_count"],
}


@XNNPACK.add("reshape", **_RESHAPE)
@LITERT.add("reshape", **_RESHAPE)
def reshape(model: Model, x: Tensor, *, shape: Sequence[int]) -> Tensor:
    return model.add_node("RESHAPE", [x, model.add_operand(shape)])


_SLICE: dict[str, Any] = {
    # A size of -1 means the rest of the axis.
    "validates": ["index_dtype", "entry_count", "slice_too_large"],
    "unsupported": {
        **exclude_dtypes("SLICE", "complex128"),
        "by design, SLICE does not clamp its start": {"clamps": True},
        "SLICE takes int32 and int64 starts": {"index_dtype": {"not": ["int32", "int64"]}},
    },
}


@XNNPACK.add("dynamic_slice", **_SLICE)
@LITERT.add("dynamic_slice", **_SLICE)
def dynamic_slice(
    model: Model, x: Tensor, start_indices: Tensor, *, slice_sizes: Sequence[int]
) -> Tensor:
    sizes = model.add_constant(slice_sizes, "int64" if start_indices.dtype == "int64" else "int32")
    return model.add_node("SLICE", [x, start_indices, sizes])


def make_block_limits(builtin: str) -> dict[str, Condition]:
    """Return the limits of `builtin`, which is SPACE_TO_BATCH_ND or BATCH_TO_SPACE_ND."""
    return {
        **exclude_dtypes(builtin, "complex128"),
        f"{builtin} takes 3 or 4 axes": {"rank": {"not": [3, 4]}},
        f"{builtin} takes one axis after the spatial ones": {"trailing_axes": {"not": [1]}},
    }


_BLOCK_CONSTRAINTS = ["entry_count", "rank", "block_not_positive"]


@LITERT.add(
    "space_to_batch",
    validates=[*_BLOCK_CONSTRAINTS, "negative_padding", "size_not_divisible"],
    unsupported=make_block_limits("SPACE_TO_BATCH_ND"),
)
def space_to_batch(
    model: Model, x: Tensor, *, block_shape: Sequence[int], paddings: Sequence[Sequence[int]]
) -> Tensor:
    return model.add_node(
        "SPACE_TO_BATCH_ND", [x, model.add_operand(block_shape), model.add_operand(paddings)]
    )


@LITERT.add(
    "batch_to_space",
    validates=[*_BLOCK_CONSTRAINTS, "negative_crop", "batch_not_divisible", "crop_too_large"],
    unsupported=make_block_limits("BATCH_TO_SPACE_ND"),
)
def batch_to_space(
    model: Model, x: Tensor, *, block_shape: Sequence[int], crops: Sequence[Sequence[int]]
) -> Tensor:
    return model.add_node(
        "BATCH_TO_SPACE_ND", [x, model.add_operand(block_shape), model.add_operand(crops)]
    )
