"""Specification of `dynamic_slice`: generator, invalid cases and features."""

from collections.abc import Iterator

import numpy as np

from conformance.core.case import Case
from conformance.generation.axes import drop_axis
from conformance.generation.indices import simplify_indices
from conformance.generation.sampler import Sampler
from conformance.generation.sequences import replace_item
from conformance.ops import dynamic_update_slice, register_op
from conformance.ops.features import Feature, make_index_dtype_feature
from conformance.ops.spec import OpSpec
from reference_ops.dynamic_slice import dynamic_slice, infer_shape


def generate_case(sampler: Sampler) -> Case:
    """Draw a case that reads the block which a case of `dynamic_update_slice` writes."""
    x, update, start_indices = dynamic_update_slice.generate_case(sampler).inputs.values()
    inputs = {"x": x, "start_indices": start_indices}
    return sampler.build_case("dynamic_slice", inputs, slice_sizes=list(update.shape))


def _inject_size(sampler: Sampler, case: Case, *, is_negative: bool) -> Case | None:
    shape = case.inputs["x"].shape
    if not shape:
        return None
    axis = sampler.draw_int(0, len(shape) - 1)
    size = -sampler.draw_int(1, 2) if is_negative else shape[axis] + 1
    return case.with_attrs(slice_sizes=replace_item(case.attrs["slice_sizes"], axis, size))


def _inject_entry_count(sampler: Sampler, case: Case) -> Case:
    starts = case.inputs["start_indices"]
    count = len(starts) + (-1 if len(starts) and sampler.draw_chance(2) else 1)
    if sampler.draw_chance(2):
        return case.with_attrs(slice_sizes=[*case.attrs["slice_sizes"], 1][:count])
    return case.with_inputs(start_indices=np.zeros(count, starts.dtype))


def _simplify_case(case: Case) -> Iterator[Case]:
    (x, starts), sizes = case.inputs.values(), case.attrs["slice_sizes"]
    for axis in range(min(x.ndim, len(sizes), starts.size)):
        smaller = case.with_inputs(x=drop_axis(x, axis), start_indices=np.delete(starts, axis))
        yield smaller.with_attrs(slice_sizes=sizes[:axis] + sizes[axis + 1 :])
    yield from simplify_indices(case, "start_indices")


register_op(
    OpSpec(
        name="dynamic_slice",
        family="indexing",
        reference=dynamic_slice,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "index_dtype": dynamic_update_slice.inject_float_starts,
            "entry_count": _inject_entry_count,
            "negative_size": lambda sampler, case: _inject_size(sampler, case, is_negative=True),
            "slice_too_large": lambda sampler, case: _inject_size(sampler, case, is_negative=False),
        },
        simplify=_simplify_case,
        features=(
            Feature(
                "clamps",
                bool,
                "a start has to move for the slice to fit",
                lambda case, x, shape: dynamic_update_slice.is_start_clamped(case, shape),
            ),
            make_index_dtype_feature("start_indices"),
        ),
    )
)
