"""Gather, scatter and slicing ops."""

from collections.abc import Sequence

import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops

from conformance.backends.tensorflow.lowerings import EAGER, XLA, Tensor, make_operand, raw
from conformance.worker.lowering import Context

_INDEX_OUT_OF_RANGE = {"invalid": "index_out_of_range"}
_CLAMPED_INDEX = {"by design, XLA clamps an index out of range": _INDEX_OUT_OF_RANGE}
_INDEX_VECTOR_CONSTRAINTS = [
    "rank",
    "index_dtype",
    "indices_rank",
    "index_depth",
    "index_out_of_range",
]
_GATHER_CONSTRAINTS = [
    *("index_dtype", "batch_dims_out_of_range", "axis_out_of_range", "axis_in_batch"),
    *("batch_mismatch", "index_out_of_range"),
]
_GATHER_INDICES = {
    "GatherV2 and GatherNd take int16, int32 and int64 indices": {
        "index_dtype": {"not": ["int16", "int32", "int64"]}
    }
}
_WIDE_INDICES = {
    "the kernel is registered for int32 and int64 indices": {
        "index_dtype": {"not": ["int32", "int64"]}
    }
}


@XLA.add("gather", validates=_GATHER_CONSTRAINTS, unsupported=_CLAMPED_INDEX | _GATHER_INDICES)
@EAGER.add(
    "gather",
    validates=_GATHER_CONSTRAINTS,
    unsupported={
        **_GATHER_INDICES,
        "GatherV2 requires the axis length to fit in the index dtype": {
            "index_dtype": "int16",
            "axis_length": {"min": 2**15},
        },
    },
)
def gather(context: Context, x: Tensor, indices: Tensor, *, axis: int, batch_dims: int) -> Tensor:
    return raw.GatherV2(params=x, indices=indices, axis=tf.constant(axis), batch_dims=batch_dims)


@XLA.add(
    "gather_nd", validates=_INDEX_VECTOR_CONSTRAINTS, unsupported=_CLAMPED_INDEX | _GATHER_INDICES
)
@EAGER.add(
    "gather_nd",
    validates=_INDEX_VECTOR_CONSTRAINTS,
    unsupported={
        **_GATHER_INDICES,
        "GatherNd requires the element count to fit in the index dtype": {
            "index_dtype": "int16",
            "input_elements": {"min": 2**15},
        },
        "GatherNd takes up to 7 coordinates": {"index_depth": {"min": 8}},
        "GatherNd selects nothing from an empty input": {
            "empty_input": True,
            "index_count": {"min": 1},
        },
    },
)
def gather_nd(context: Context, x: Tensor, indices: Tensor) -> Tensor:
    return raw.GatherNd(params=x, indices=indices)


_SCATTER_CONSTRAINTS = [
    *_INDEX_VECTOR_CONSTRAINTS,
    "negative_size",
    "updates_rank",
    "updates_shape",
    "empty_result",
]


@XLA.add(
    "scatter_nd",
    validates=_SCATTER_CONSTRAINTS,
    unsupported={
        "by design, XLA drops an update out of range": _INDEX_OUT_OF_RANGE,
        **_WIDE_INDICES,
    },
)
@EAGER.add(
    "scatter_nd",
    validates=_SCATTER_CONSTRAINTS,
    unsupported={
        **_WIDE_INDICES,
        "ScatterNd takes up to 7 coordinates": {"index_depth": {"min": 8}},
        "ScatterNd takes at least one coordinate": {"index_depth": 0},
        "ScatterNd reads indices of rank 1 as a list of vectors": {"indices_rank": 1},
    },
)
def scatter_nd(
    context: Context, indices: Tensor, updates: Tensor, *, shape: Sequence[int]
) -> Tensor:
    return raw.ScatterNd(indices=indices, updates=updates, shape=tf.constant(shape, indices.dtype))


@XLA.add(
    "dynamic_update_slice",
    validates=["update_dtype", "update_rank", "update_too_large", "index_dtype", "entry_count"],
    unsupported=_WIDE_INDICES,
)
def dynamic_update_slice(
    context: Context, x: Tensor, update: Tensor, start_indices: Tensor
) -> Tensor:
    return gen_xla_ops.xla_dynamic_update_slice(x, update, start_indices)


_STRIDED_SLICE_CONSTRAINTS = [
    *("entry_count", "two_ellipses", "zero_stride", "shrink_stride", "too_many_entries"),
    "index_out_of_range",
]


@XLA.add("strided_slice", validates=_STRIDED_SLICE_CONSTRAINTS)
@EAGER.add(
    "strided_slice",
    validates=_STRIDED_SLICE_CONSTRAINTS,
    unsupported={"StridedSlice takes up to 8 axes": {"input_rank": {"min": 9}}},
)
def strided_slice(
    context: Context,
    x: Tensor,
    *,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    **masks: int,
) -> Tensor:
    bounds = {"begin": begin, "end": end, "strides": strides}
    return raw.StridedSlice(
        input=x, **{k: make_operand(context, v) for k, v in bounds.items()}, **masks
    )


@EAGER.add(
    "crop_and_resize",
    validates=[
        *("rank", "dtype", "empty_image", "boxes_dtype", "boxes_shape", "boxes_not_finite"),
        *("index_dtype", "box_indices_shape", "index_out_of_range", "size_length"),
        *("size_not_positive", "method"),
    ],
    unsupported={"CropAndResize takes int32 box indices": {"index_dtype": {"not": ["int32"]}}},
)
def crop_and_resize(
    context: Context,
    x: Tensor,
    boxes: Tensor,
    box_indices: Tensor,
    *,
    crop_size: Sequence[int],
    method: str,
    extrapolation_value: float,
) -> Tensor:
    return raw.CropAndResize(
        image=x,
        boxes=boxes,
        box_ind=box_indices,
        crop_size=tf.constant(crop_size, tf.int32),
        method=method,
        extrapolation_value=extrapolation_value,
    )
