"""Specification of `gather`: generator, invalid cases and features."""

import math
from collections.abc import Iterator

import numpy as np

from conformance.core.case import Case
from conformance.generation.axes import (
    draw_axis,
    draw_axis_signs,
    draw_invalid_axis,
    drop_axis,
    renumber_axes,
)
from conformance.generation.extremes import (
    draw_int32_outside,
    draw_other_size,
)
from conformance.generation.indices import (
    count_addressable,
    draw_index_dtype,
    draw_index_shape,
    draw_indexed_shape,
    draw_indexing_kernel,
    draw_indices,
    extend_to_index_limit,
    inject_float_indices,
    inject_out_of_range_index,
    shrink_leading_axes,
    simplify_indices,
)
from conformance.generation.sampler import Sampler
from conformance.generation.sequences import replace_item
from conformance.ops import register_op
from conformance.ops.features import (
    ALONG_LAST_AXIS,
    INDEXING_KERNEL,
    INDICES_RANK,
    JAX_API,
    Feature,
    make_index_dtype_feature,
    make_negative_axis_feature,
)
from conformance.ops.spec import OpSpec
from reference_ops.gather import gather, infer_shape, resolve_axes


def generate_case(sampler: Sampler) -> Case:
    x_shape, index_dtype = draw_indexed_shape(sampler), draw_index_dtype(sampler)
    along_longest = sampler.draw_chance(2 if sampler.extent == "large" else 4)
    axis = x_shape.index(max(x_shape)) if along_longest else draw_axis(sampler, len(x_shape))
    x_shape = extend_to_index_limit(sampler, x_shape, axis, index_dtype)
    x = sampler.draw_data(sampler.draw_dtype(), x_shape)
    is_batched = sampler.draw_stratified("style", (False, False, False, True, True))
    batch_dims = sampler.draw_int(min(axis, 1), axis) if is_batched else 0
    batch_dims = min(sampler.apply_limit("batch_dims", batch_dims, minimum=0), axis)
    others = math.prod(n or 1 for n in replace_item(x.shape, axis, 1))
    size = count_addressable(x.shape[axis], index_dtype)
    layout = draw_index_shape(sampler, size, others, ranks=(1, 1, 1, 1, 2, 2, 3, 0))
    if x.shape[axis] == 0:
        layout = [0, *layout[1:]]
    shape = [*x.shape[:batch_dims], *layout]
    indices = draw_indices(sampler, math.prod(shape), size).astype(index_dtype).reshape(shape)
    if len(layout) > 0 and sampler.draw_feature("negative_batch_dims", [False] * 7 + [True]):
        batch_dims = -len(layout)
    [axis] = draw_axis_signs(sampler, [axis], x.ndim)
    case = sampler.build_case(
        "gather", {"x": x, "indices": indices}, "jax_api", axis=axis, batch_dims=batch_dims
    )
    return case if batch_dims else draw_indexing_kernel(sampler, case)


def _resolve_case_axes(case: Case) -> tuple[int, int]:
    """Return the non-negative `axis` and `batch_dims`."""
    return resolve_axes(case.inputs["x"], case.inputs["indices"], **case.attrs)


def _inject_batch_dims_out_of_range(sampler: Sampler, case: Case) -> Case:
    rank = case.inputs["indices"].ndim
    return case.with_attrs(batch_dims=draw_int32_outside(sampler, -rank, rank))


def _inject_axis_in_batch(sampler: Sampler, case: Case) -> Case | None:
    batch_dims = _resolve_case_axes(case)[1]
    if not batch_dims:
        return None
    zeroed = case.with_inputs(indices=np.zeros_like(case.inputs["indices"]))
    return zeroed.with_attrs(axis=sampler.draw_int(0, batch_dims - 1))


def _inject_batch_mismatch(sampler: Sampler, case: Case) -> Case | None:
    indices, batch_dims = case.inputs["indices"], _resolve_case_axes(case)[1]
    if not batch_dims:
        return None
    axis = sampler.draw_int(0, batch_dims - 1)
    size = draw_other_size(sampler, indices.shape[axis])
    return case.with_inputs(
        indices=np.zeros(replace_item(indices.shape, axis, size), indices.dtype)
    )


def _inject_index_out_of_range(sampler: Sampler, case: Case) -> Case | None:
    x = case.inputs["x"]
    # TensorFlow reads no index when the result is empty.
    return (
        inject_out_of_range_index(sampler, case, [x.shape[case.attrs["axis"]]]) if x.size else None
    )


def _simplify_case(case: Case) -> Iterator[Case]:
    x, indices = case.inputs.values()
    batch_dims = case.attrs["batch_dims"]
    batch_axes = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    for dropped in range(x.ndim):
        for axis in renumber_axes([case.attrs["axis"]], dropped, x.ndim):
            smaller = case.with_inputs(x=drop_axis(x, dropped)).with_attrs(axis=axis)
            if dropped < min(batch_axes, indices.ndim):
                smaller = smaller.with_inputs(indices=drop_axis(indices, dropped))
                smaller = smaller.with_attrs(batch_dims=batch_dims - (batch_dims > 0))
            yield smaller
    yield from shrink_leading_axes(case, "indices", axes=indices.ndim)
    if x.size and -x.ndim <= (axis := case.attrs["axis"]) < x.ndim and x.shape[axis] > 1:
        half = (x.shape[axis] + 1) // 2
        folded = np.asarray(indices.astype(np.int64) % half).astype(indices.dtype)
        yield case.with_inputs(x=x.take(np.arange(half), axis), indices=folded)
    yield from simplify_indices(case)


register_op(
    OpSpec(
        name="gather",
        family="indexing",
        reference=gather,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "index_dtype": lambda sampler, case: inject_float_indices(case),
            "batch_dims_out_of_range": _inject_batch_dims_out_of_range,
            "axis_out_of_range": lambda sampler, case: case.with_attrs(
                axis=draw_invalid_axis(sampler, case.inputs["x"].ndim)
            ),
            "axis_in_batch": _inject_axis_in_batch,
            "batch_mismatch": _inject_batch_mismatch,
            "index_out_of_range": _inject_index_out_of_range,
        },
        simplify=_simplify_case,
        features=(
            JAX_API,
            INDEXING_KERNEL,
            Feature(
                "batch_dims",
                int,
                "how many batch axes there are",
                lambda case, x, shape: _resolve_case_axes(case)[1],
            ),
            Feature(
                "negative_batch_dims",
                bool,
                "`batch_dims` is counted from the back",
                lambda case, x, shape: case.attrs["batch_dims"] < 0,
            ),
            Feature(
                "index_count",
                int,
                "how many indices there are",
                lambda case, x, shape: case.inputs["indices"].size,
            ),
            Feature(
                "axis_length",
                int,
                "the length of the indexed axis",
                lambda case, x, shape: x.shape[case.attrs["axis"]],
            ),
            INDICES_RANK,
            make_index_dtype_feature(),
            ALONG_LAST_AXIS,
            make_negative_axis_feature("axis"),
        ),
    )
)
