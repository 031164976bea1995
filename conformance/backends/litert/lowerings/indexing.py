"""Gather, scatter and slicing ops."""

from collections.abc import Sequence

from conformance.backends.litert.lowerings import LITERT, RARE_DTYPES, XNNPACK, exclude_dtypes
from conformance.backends.litert.lowerings.stablehlo_indexing import (
    add_gather,
    add_scatter,
    make_stablehlo_limits,
    restrict_limits,
    uses_stablehlo_kernel,
)
from conformance.backends.litert.model import Model, Tensor, make_options
from conformance.core.conditions import Condition

_INDEX_VECTOR_CONSTRAINTS = [
    "rank",
    "index_dtype",
    "indices_rank",
    "index_depth",
    "index_out_of_range",
]
GATHER_INDICES: dict[str, Condition] = {
    "GATHER and GATHER_ND take int16, int32 and int64 indices": {
        "index_dtype": {"not": ["int16", "int32", "int64"]}
    }
}
UPDATE_STARTS = {
    "DYNAMIC_UPDATE_SLICE takes int32 and int64 starts": {
        "index_dtype": {"not": ["int32", "int64"]}
    }
}
_STABLEHLO_GATHER = make_stablehlo_limits("STABLEHLO_GATHER", "complex128")
_GATHER_ND: dict[str, Condition] = {
    **exclude_dtypes("GATHER_ND", *RARE_DTYPES),
    **GATHER_INDICES,
    "GATHER_ND selects nothing from an empty input": {
        "empty_input": True,
        "index_count": {"min": 1},
    },
}
_SCATTER_ND: dict[str, Condition] = {
    **exclude_dtypes("SCATTER_ND", "int16", "float16", "bfloat16", *RARE_DTYPES),
    "SCATTER_ND takes int32 indices": {"index_dtype": {"not": ["int32"]}},
}


@LITERT.add(
    "gather",
    validates=[
        *("index_dtype", "batch_dims_out_of_range", "axis_out_of_range", "axis_in_batch"),
        *("batch_mismatch", "index_out_of_range"),
    ],
    unsupported={
        **restrict_limits("builtin", exclude_dtypes("GATHER", *RARE_DTYPES) | GATHER_INDICES),
        **_STABLEHLO_GATHER,
        "STABLEHLO_GATHER has no batching axes": {
            "indexing_kernel": "stablehlo",
            "batch_dims": {"not": [0]},
        },
    },
)
def gather(model: Model, x: Tensor, indices: Tensor, *, axis: int, batch_dims: int) -> Tensor:
    if uses_stablehlo_kernel(model):
        axis, index_rank = axis % len(x.shape), len(indices.shape)
        if index_rank:
            # JAX gives the coordinates an axis of their own. A scalar tests the implicit form.
            shape = [*indices.shape, 1]
            inputs = [indices, model.add_constant(shape)]
            indices = model.add_node("RESHAPE", inputs, shape=shape, main=False)
        return add_gather(model, x, indices, range(axis, axis + 1), index_rank)
    table = make_options("GatherOptions", axis=axis, batchDims=batch_dims)
    return model.add_node("GATHER", [x, indices], table)


@LITERT.add(
    "gather_nd",
    validates=_INDEX_VECTOR_CONSTRAINTS,
    unsupported=restrict_limits("builtin", _GATHER_ND) | _STABLEHLO_GATHER,
)
def gather_nd(model: Model, x: Tensor, indices: Tensor) -> Tensor:
    if uses_stablehlo_kernel(model):
        return add_gather(model, x, indices, range(indices.shape[-1]), len(indices.shape) - 1)
    return model.add_node("GATHER_ND", [x, indices])


@LITERT.add(
    "scatter_nd",
    validates=[
        *_INDEX_VECTOR_CONSTRAINTS,
        "negative_size",
        "updates_rank",
        "updates_shape",
        "empty_result",
    ],
    unsupported={
        **restrict_limits("builtin", _SCATTER_ND),
        **make_stablehlo_limits("STABLEHLO_SCATTER", "bfloat16", "complex64", "complex128"),
        "by design, a quantized SCATTER_ND starts from the zero point": {
            "nonzero_zero_point": True
        },
        "by design, SCATTER_ND also fills a scalar or an empty result": {
            "invalid": ["rank", "empty_result"]
        },
    },
)
def scatter_nd(model: Model, indices: Tensor, updates: Tensor, *, shape: Sequence[int]) -> Tensor:
    if uses_stablehlo_kernel(model):
        return add_scatter(model, indices, updates, shape)
    return model.add_node("SCATTER_ND", [indices, updates, model.add_operand(shape)], like=updates)


@LITERT.add(
    "dynamic_update_slice",
    validates=["update_dtype", "update_rank", "update_too_large", "index_dtype", "entry_count"],
    unsupported={"DYNAMIC_UPDATE_SLICE takes up to 8 axes": {"rank": {"min": 9}}, **UPDATE_STARTS},
)
def dynamic_update_slice(model: Model, x: Tensor, update: Tensor, start_indices: Tensor) -> Tensor:
    return model.add_node("DYNAMIC_UPDATE_SLICE", [x, update, start_indices])


_STRIDED_SLICE_CONSTRAINTS = [
    *("entry_count", "two_ellipses", "zero_stride", "shrink_stride", "too_many_entries"),
    "index_out_of_range",
]


@XNNPACK.add(
    "strided_slice",
    validates=_STRIDED_SLICE_CONSTRAINTS,
    unsupported={
        **exclude_dtypes("STRIDED_SLICE", "complex128"),
        # The built-in kernel can crash on these before the delegate has declined them.
        "XNNPACK takes no ellipsis": {"empty_ellipsis": True},
        "XNNPACK takes no ellipses": {"invalid": "two_ellipses"},
    },
)
@LITERT.add(
    "strided_slice",
    validates=_STRIDED_SLICE_CONSTRAINTS,
    unsupported=exclude_dtypes("STRIDED_SLICE", "complex128"),
)
def strided_slice(
    model: Model,
    x: Tensor,
    *,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    **masks: int,
) -> Tensor:
    table = make_options(
        "StridedSliceOptions",
        beginMask=masks["begin_mask"],
        endMask=masks["end_mask"],
        ellipsisMask=masks["ellipsis_mask"],
        newAxisMask=masks["new_axis_mask"],
        shrinkAxisMask=masks["shrink_axis_mask"],
    )
    return model.add_node(
        "STRIDED_SLICE", [x, *map(model.add_operand, (begin, end, strides))], table
    )
