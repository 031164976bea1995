"""Specification of `tile`: generator, invalid cases and features."""

from conformance.core.case import Case
from conformance.generation.axes import draw_axis
from conformance.generation.extremes import draw_int32_outside
from conformance.generation.padding import (
    draw_expandable_data,
    draw_fast_path_axes,
    draw_padding_size,
    get_max_axis_length,
    inject_wrong_entry_count,
)
from conformance.generation.sampler import Sampler
from conformance.generation.sequences import replace_item
from conformance.ops import register_op
from conformance.ops.features import INDEX_DTYPE, Feature
from conformance.ops.spec import OpSpec
from reference_ops.tile import infer_shape, tile


def generate_case(sampler: Sampler) -> Case:
    x = draw_expandable_data(sampler, growth=3)
    multiples = [1] * x.ndim
    shape = [n or 1 for n in x.shape]
    axes = sampler.shuffle(range(x.ndim))
    if sampler.fast_path and x.ndim:
        # Models repeat one axis, often of size 1, or all spatial axes.
        unit_axes = [axis for axis in axes if shape[axis] == 1]
        one_axis = [draw_axis(sampler, x.ndim)]
        options = (
            one_axis,
            one_axis,
            unit_axes[:1] or one_axis,
            [*draw_fast_path_axes(sampler, x.ndim)],
        )
        axes = sampler.draw_stratified("style", options)
    for axis in axes:
        maximum = get_max_axis_length(sampler, shape, axis) // shape[axis]
        multiple = draw_padding_size(sampler, maximum) or 2
        if sampler.fast_path or multiple > maximum:
            multiple = min(multiple if multiple > 1 else sampler.choose((2, 4, 8, 16)), maximum)
        multiples[axis] = max(multiple, 1)
        shape[axis] *= multiples[axis]
    if x.ndim and sampler.draw_feature("empty_output", [False] * 15 + [True]):
        multiples[sampler.draw_int(0, x.ndim - 1)] = 0
    return sampler.build_case("tile", {"x": x}, "index_dtype", multiples=multiples)


def _inject_negative_multiple(sampler: Sampler, case: Case) -> Case | None:
    if not (multiples := case.attrs["multiples"]):
        return None
    axis = sampler.draw_int(0, len(multiples) - 1)
    return case.with_attrs(multiples=replace_item(multiples, axis, draw_int32_outside(sampler, 0)))


register_op(
    OpSpec(
        name="tile",
        family="padding",
        reference=tile,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "entry_count": lambda sampler, case: inject_wrong_entry_count(
                sampler, case, "multiples", 1
            ),
            "negative_multiple": _inject_negative_multiple,
        },
        features=(
            Feature(
                "tiled_axes",
                int,
                "how many multiples are not 1",
                lambda case, x, shape: x.ndim - case.attrs["multiples"].count(1),
            ),
            Feature(
                "tiles_last_axis",
                bool,
                "the last multiple is over 1",
                lambda case, x, shape: x.ndim > 0 and case.attrs["multiples"][-1] > 1,
            ),
            Feature(
                "largest_multiple",
                int,
                "the largest multiple",
                lambda case, x, shape: max(case.attrs["multiples"], default=1),
            ),
            INDEX_DTYPE,
        ),
    )
)
