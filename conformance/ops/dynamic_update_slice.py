"""Specification of `dynamic_update_slice`: generator, invalid cases and features."""

from collections.abc import Iterator

import numpy as np

from conformance.core.case import Case
from conformance.core.tensor import Shape
from conformance.generation.axes import draw_axis, drop_axis
from conformance.generation.extremes import (
    draw_excess,
    draw_out_of_range,
)
from conformance.generation.indices import (
    count_addressable,
    draw_index_dtype,
    extend_to_index_limit,
    inject_float_indices,
    simplify_indices,
)
from conformance.generation.sampler import Sampler
from conformance.generation.sequences import replace_item
from conformance.ops import register_op
from conformance.ops.features import Feature, make_index_dtype_feature
from conformance.ops.spec import OpSpec
from reference_ops.dynamic_update_slice import dynamic_update_slice, infer_shape


def _draw_start(sampler: Sampler, last: int, dtype: np.dtype, clamps: bool) -> int:
    if clamps and sampler.draw_chance(2):
        start = draw_out_of_range(sampler, 0, last, dtype)
        if start is not None:
            return start
    last = count_addressable(last + 1, dtype) - 1
    return sampler.choose((0, last, sampler.draw_int(0, last), sampler.draw_int(0, last)))


def _draw_block(sampler: Sampler, shape: list[int], axis: int) -> list[int]:
    styles: tuple[str, ...] = ("any", "any", "any", "any", "any", "slab")
    if sampler.fast_path or sampler.extent == "large":
        styles = ("any", "step", "slab", "slab", "slab", "most", "most")
    style = sampler.draw_stratified("style", styles)
    if style == "most":
        return [n - sampler.draw_int(0, n // 64 + (n > 7)) for n in shape]
    if style == "any":
        return [
            sampler.choose((n, min(n, 1), *[sampler.draw_int(min(n, 1), n)] * 2)) for n in shape
        ]
    # A key-value cache is updated along one axis, by one step or by a prefix's length.
    length = (
        1 if style == "step" or sampler.draw_chance(4) else sampler.draw_int(1, shape[axis] or 1)
    )
    return replace_item(shape, axis, min(length, shape[axis]))


def generate_case(sampler: Sampler) -> Case:
    dtype, shape = sampler.draw_dtype(), sampler.draw_shape(sampler.draw_rank())
    index_dtype, block = draw_index_dtype(sampler), []
    if shape:
        axis = draw_axis(sampler, len(shape))
        shape = extend_to_index_limit(sampler, shape, axis, index_dtype)
        block = _draw_block(sampler, shape, axis)
        if sampler.draw_feature("empty_update", [False] * 19 + [True]):
            block[sampler.draw_int(0, len(block) - 1)] = 0
    clamps = sampler.draw_feature("clamps", (False, True))
    starts = [
        _draw_start(sampler, n - size, index_dtype, clamps)
        for n, size in zip(shape, block, strict=True)
    ]
    # Reversed, so that a ramp differs from the ramp that it overwrites.
    x, update = np.flip(sampler.draw_data(dtype, shape)).copy(), sampler.draw_data(dtype, block)
    inputs = {"x": np.asarray(x), "update": update, "start_indices": np.array(starts, index_dtype)}
    return sampler.build_case("dynamic_update_slice", inputs)


def inject_float_starts(sampler: Sampler, case: Case) -> Case | None:
    # At rank 0 there is no index whose dtype a runtime could see.
    return inject_float_indices(case, "start_indices") if case.inputs["x"].ndim else None


def _inject_update_dtype(sampler: Sampler, case: Case) -> Case:
    update = case.inputs["update"]
    other = np.int32 if update.dtype == np.float32 else np.float32
    return case.with_inputs(update=np.ones(update.shape, other))


def _inject_update_rank(sampler: Sampler, case: Case) -> Case:
    update = case.inputs["update"]
    lower = update.ndim and sampler.draw_chance(2)
    return case.with_inputs(update=drop_axis(update, -1) if lower else update[..., None])


def _inject_update_too_large(sampler: Sampler, case: Case) -> Case | None:
    x, update, _ = case.inputs.values()
    if not x.ndim:
        return None
    axis = sampler.draw_int(0, x.ndim - 1)
    shape = replace_item(update.shape, axis, x.shape[axis] + draw_excess(sampler))
    return case.with_inputs(update=sampler.draw_data(x.dtype, shape))


def _inject_entry_count(sampler: Sampler, case: Case) -> Case:
    starts = case.inputs["start_indices"]
    excess = draw_excess(sampler)
    is_shorter = len(starts) > 0 and sampler.draw_chance(2)
    count = max(len(starts) - excess, 0) if is_shorter else len(starts) + excess
    return case.with_inputs(start_indices=np.zeros(count, starts.dtype))


def _simplify_case(case: Case) -> Iterator[Case]:
    x, update, starts = case.inputs.values()
    for axis in range(min(x.ndim, update.ndim, starts.size)):
        yield case.with_inputs(
            x=drop_axis(x, axis),
            update=drop_axis(update, axis),
            start_indices=np.delete(starts, axis),
        )
    yield from simplify_indices(case, "start_indices")


def is_start_clamped(case: Case, block_shape: Shape) -> bool:
    """Whether a block of `block_shape` at `start_indices` reaches outside `x`."""
    starts = case.inputs["start_indices"].tolist()
    axes = zip(starts, block_shape, case.inputs["x"].shape, strict=True)
    return any(not 0 <= start <= length - size for start, size, length in axes)


register_op(
    OpSpec(
        name="dynamic_update_slice",
        family="indexing",
        reference=dynamic_update_slice,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "update_dtype": _inject_update_dtype,
            "update_rank": _inject_update_rank,
            "update_too_large": _inject_update_too_large,
            "index_dtype": inject_float_starts,
            "entry_count": _inject_entry_count,
        },
        simplify=_simplify_case,
        features=(
            Feature(
                "clamps",
                bool,
                "a start has to move for the update to fit",
                lambda case, x, shape: is_start_clamped(case, case.inputs["update"].shape),
            ),
            Feature(
                "negative_start",
                bool,
                "a start is negative",
                lambda case, x, shape: min(case.inputs["start_indices"].tolist(), default=0) < 0,
            ),
            Feature(
                "start_past_int32",
                bool,
                "a start does not fit in 32 bits",
                lambda case, x, shape: any(
                    not -(2**31) <= start < 2**31 for start in case.inputs["start_indices"].tolist()
                ),
            ),
            Feature(
                "empty_update",
                bool,
                "the update has no elements",
                lambda case, x, shape: case.inputs["update"].size == 0,
            ),
            Feature(
                "replaces_all",
                bool,
                "the update has the data's shape",
                lambda case, x, shape: case.inputs["update"].shape == shape,
            ),
            make_index_dtype_feature("start_indices"),
        ),
    )
)
