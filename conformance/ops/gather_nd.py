"""Specification of `gather_nd`: generator, invalid cases and features."""

from collections.abc import Iterator

import numpy as np

from conformance.core.case import Case
from conformance.generation.axes import drop_axis
from conformance.generation.extremes import (
    draw_excess,
)
from conformance.generation.indices import (
    draw_index_dtype,
    draw_index_vectors,
    draw_indexed_shape,
    draw_indexing_kernel,
    drop_coordinate,
    extend_to_index_limit,
    inject_float_indices,
    inject_out_of_range_index,
    inject_scalar_indices,
    set_index_depth,
    shrink_leading_axes,
    simplify_indices,
    wrap_coordinate,
)
from conformance.generation.sampler import Sampler
from conformance.ops import register_op
from conformance.ops.features import INDEX_VECTOR_FEATURES, Feature
from conformance.ops.spec import OpSpec
from reference_ops.gather_nd import gather_nd, infer_shape


def generate_case(sampler: Sampler) -> Case:
    index_dtype = draw_index_dtype(sampler)
    shape = extend_to_index_limit(sampler, draw_indexed_shape(sampler), 0, index_dtype)
    x = sampler.draw_data(sampler.draw_dtype(), shape)
    indices = draw_index_vectors(sampler, shape, index_dtype)
    case = sampler.build_case("gather_nd", {"x": x, "indices": indices}, "jax_api")
    return draw_indexing_kernel(sampler, case)


def _inject_scalar_data(sampler: Sampler, case: Case) -> Case:
    return set_index_depth(case, 0).with_inputs(x=sampler.draw_scalar(case.inputs["x"].dtype))


def _inject_index_out_of_range(sampler: Sampler, case: Case) -> Case | None:
    x, indices = case.inputs.values()
    return (
        inject_out_of_range_index(sampler, case, x.shape[: indices.shape[-1]]) if x.size else None
    )


def _simplify_case(case: Case) -> Iterator[Case]:
    x, indices = case.inputs.values()
    if not indices.ndim:
        return
    yield from shrink_leading_axes(case, "indices", axes=indices.ndim - 1)
    for axis, size in enumerate(x.shape):
        yield case.with_inputs(x=drop_axis(x, axis), indices=drop_coordinate(indices, axis))
        if size > 1:
            half = (size + 1) // 2
            folded = wrap_coordinate(indices, axis, half)
            yield case.with_inputs(x=x.take(np.arange(half), axis), indices=folded)
    yield from simplify_indices(case)


register_op(
    OpSpec(
        name="gather_nd",
        family="indexing",
        reference=gather_nd,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "rank": _inject_scalar_data,
            "index_dtype": lambda sampler, case: inject_float_indices(case),
            "indices_rank": inject_scalar_indices,
            "index_depth": lambda sampler, case: set_index_depth(
                case, case.inputs["x"].ndim + draw_excess(sampler)
            ),
            "index_out_of_range": _inject_index_out_of_range,
        },
        simplify=_simplify_case,
        features=(
            *INDEX_VECTOR_FEATURES,
            Feature(
                "input_elements", int, "the data's element count", lambda case, x, shape: x.size
            ),
            Feature(
                "slice_rank",
                int,
                "the rank of what one index vector selects",
                lambda case, x, shape: x.ndim - case.inputs["indices"].shape[-1],
            ),
        ),
    )
)
