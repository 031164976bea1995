"""Specification of `scatter_nd`: generator, invalid cases and features."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import is_inexact
from conformance.core.tensor import Shape
from conformance.generation.axes import drop_axis
from conformance.generation.extremes import (
    draw_excess,
    draw_int32_outside,
    draw_other_size,
)
from conformance.generation.indices import (
    draw_index_dtype,
    draw_index_vectors,
    draw_indexed_shape,
    draw_indexing_kernel,
    draw_random_integers,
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
from conformance.generation.sequences import replace_item
from conformance.ops import register_op
from conformance.ops.features import INDEX_VECTOR_FEATURES, Feature
from conformance.ops.spec import OpSpec
from conformance.oracle.scatter import compute_accepted_sums, compute_target_rows
from reference_ops.scatter_nd import infer_shape, scatter_nd


def generate_case(sampler: Sampler) -> Case:
    dtype, index_dtype = sampler.draw_dtype(), draw_index_dtype(sampler)
    # Compilers rewrite a single update as a slice update, with bounds checks in the index dtype.
    is_single_update = not sampler.is_huge and sampler.draw_chance(6)
    if is_single_update:
        index_dtype = np.dtype(sampler.draw_feature("index_dtype", ("int8", index_dtype.name)))
    shape = extend_to_index_limit(sampler, draw_indexed_shape(sampler), 0, index_dtype)
    distinct = not sampler.draw_feature("duplicates", (False, True))
    indices = draw_index_vectors(sampler, shape, index_dtype, distinct=distinct)
    if is_single_update:
        indices = indices[(slice(1),) * (indices.ndim - 1)]
    layout, slice_shape = list(indices.shape[:-1]), shape[indices.shape[-1] :]
    if 0 in shape or not (layout or slice_shape):
        layout = [int(0 not in shape)]
        indices = np.resize(indices, (*layout, indices.shape[-1]))
    updates_shape = [*layout, *slice_shape]
    if not is_inexact(dtype) or not _has_duplicates(indices, shape):
        updates = sampler.draw_data(dtype, updates_shape)
    elif dtype.kind != "c" and sampler.draw_chance(3):
        updates = sampler.draw_pixels(dtype, updates_shape)
    else:
        # Sums of small integers are exact in any order.
        whole = (draw_random_integers(sampler, math.prod(updates_shape)) % 15 - 7).astype(dtype)
        updates = (whole + 1j * whole[::-1] if dtype.kind == "c" else whole).reshape(updates_shape)
    case = sampler.build_case("scatter_nd", {"indices": indices, "updates": updates}, shape=shape)
    # Only the primitive passes narrow indices on unconverted, so it gets most of those.
    jax_api = "numpy" if sampler.draw_chance(6 if indices.itemsize < 4 else 2) else "lax"
    case = replace(case, lowering=case.lowering | {"jax_api": jax_api})
    case = draw_indexing_kernel(sampler, case)
    # A quantized kernel initializes to the zero point, which this op does not model.
    symmetric = {name: q._replace(zero_point=0) for name, q in case.quantization.items()}
    return replace(case, quantization=symmetric)


def _has_duplicates(indices: np.ndarray, shape: list[int] | Shape) -> bool:
    rows = np.sort(compute_target_rows(indices, shape))
    return bool((rows[1:] == rows[:-1]).any())


def _inject_negative_size(sampler: Sampler, case: Case) -> Case:
    shape = case.attrs["shape"]
    axis = sampler.draw_int(0, len(shape) - 1)
    return case.with_attrs(shape=replace_item(shape, axis, draw_int32_outside(sampler, 0)))


def _inject_scalar_result(sampler: Sampler, case: Case) -> Case:
    indices, updates = case.inputs.values()
    single = {"indices": np.zeros((1, 0), indices.dtype), "updates": np.ones(1, updates.dtype)}
    return case.with_inputs(**single).with_attrs(shape=[])


def _inject_index_depth(sampler: Sampler, case: Case) -> Case | None:
    # TensorFlow would read a single vector as a list of depth-1 vectors, which may be valid.
    if case.inputs["indices"].ndim == 1:
        return None
    return set_index_depth(case, len(case.attrs["shape"]) + draw_excess(sampler))


def _inject_scalar_updates(sampler: Sampler, case: Case) -> Case | None:
    (indices, updates), shape = case.inputs.values(), case.attrs["shape"]
    if 0 in shape:
        return None
    vector = np.zeros(len(shape), indices.dtype)
    return case.with_inputs(indices=vector, updates=np.ones((), updates.dtype))


def _inject_updates_shape(sampler: Sampler, case: Case) -> Case:
    indices, updates = case.inputs.values()
    style = sampler.draw_stratified("updates_shape", ("size", "batch rank", "rank", "batch rank"))
    if style == "batch rank":
        # The updates agree with the first batch axes of the indices, and lack the last one.
        batch_shape = indices.shape[:-1] or (1,)
        indices = indices.astype(np.int32).reshape(*batch_shape, 1, indices.shape[-1])
        return case.with_inputs(indices=indices, updates=np.ones(batch_shape, updates.dtype))
    axis = sampler.draw_int(0, updates.ndim - 1)
    shapes = [replace_item(updates.shape, axis, draw_other_size(sampler, updates.shape[axis]))]
    if style == "rank":
        shapes = [[*updates.shape, 1], [1, 1, *updates.shape]]
        shapes += [[updates.size], [len(updates)]] if updates.ndim > 1 else []
    return case.with_inputs(updates=np.ones(sampler.choose(shapes), updates.dtype))


def _inject_empty_result(sampler: Sampler, case: Case) -> Case | None:
    indices, updates = case.inputs.values()
    if not indices.size:
        return None
    emptied = case.with_inputs(updates=np.zeros((*updates.shape, 0), updates.dtype))
    return emptied.with_attrs(shape=[*case.attrs["shape"], 0])


def _simplify_case(case: Case) -> Iterator[Case]:
    (indices, updates), shape = case.inputs.values(), case.attrs["shape"]
    if not indices.ndim:
        return
    yield from shrink_leading_axes(case, "indices", "updates", axes=indices.ndim - 1)
    for axis, size in enumerate(shape):
        half = (size + 1) // 2
        dropped = case.with_attrs(shape=shape[:axis] + shape[axis + 1 :])
        halved = case.with_attrs(shape=replace_item(shape, axis, half))
        if axis < indices.shape[-1]:
            yield dropped.with_inputs(indices=drop_coordinate(indices, axis))
            if size > 1:
                folded = wrap_coordinate(indices, axis, half)
                yield halved.with_inputs(indices=folded)
        elif len(shape) - axis <= updates.ndim:
            along = axis - len(shape)
            yield dropped.with_inputs(updates=drop_axis(updates, along))
            if 1 < size == updates.shape[along]:
                yield halved.with_inputs(updates=updates.take(np.arange(half), along))
    yield from simplify_indices(case)


register_op(
    OpSpec(
        name="scatter_nd",
        family="indexing",
        reference=scatter_nd,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "negative_size": _inject_negative_size,
            "rank": _inject_scalar_result,
            "index_dtype": lambda sampler, case: inject_float_indices(case),
            "indices_rank": inject_scalar_indices,
            "index_depth": _inject_index_depth,
            "index_out_of_range": lambda sampler, case: inject_out_of_range_index(
                sampler, case, case.attrs["shape"][: case.inputs["indices"].shape[-1]]
            ),
            "updates_rank": _inject_scalar_updates,
            "updates_shape": _inject_updates_shape,
            "empty_result": _inject_empty_result,
        },
        oracle=compute_accepted_sums,
        simplify=_simplify_case,
        data_index=1,
        features=(
            *INDEX_VECTOR_FEATURES,
            Feature(
                "slice_rank",
                int,
                "the rank of what one index vector updates",
                lambda case, x, shape: len(shape) - case.inputs["indices"].shape[-1],
            ),
            Feature(
                "duplicates",
                bool,
                "two index vectors are equal",
                lambda case, x, shape: _has_duplicates(case.inputs["indices"], shape),
            ),
            Feature(
                "nonzero_zero_point",
                bool,
                "the updates are quantized with a zero point other than 0",
                lambda case, x, shape: any(q.zero_point for q in case.quantization.values()),
                includes_invalid=True,
            ),
        ),
    )
)
