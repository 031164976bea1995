"""Specification of `reverse`: generator, invalid cases and features."""

import numpy as np

from conformance.core.case import Case
from conformance.core.tensor import Shape
from conformance.generation.axes import (
    draw_axis,
    draw_axis_signs,
)
from conformance.generation.sampler import Sampler
from conformance.ops import register_op
from conformance.ops.axis_lists import AXIS_LIST_INVALIDATORS, simplify_axis_list
from conformance.ops.features import INDEX_DTYPE, Feature, make_negative_axis_feature
from conformance.ops.spec import OpSpec
from reference_ops.reverse import infer_shape, reverse


def generate_case(sampler: Sampler) -> Case:
    x = sampler.draw_data(sampler.draw_dtype(), sampler.draw_shape(sampler.draw_rank()))
    count = 0 if sampler.draw_chance(30) else sampler.choose((1, 1, 2, sampler.draw_int(1, 8)))
    count = min(sampler.apply_limit("axis_count", count, minimum=0), x.ndim)
    if count and sampler.fast_path and sampler.draw_stratified("style", (False, True, True)):
        # An image is flipped along its rows, its columns or its channels.
        axes = [draw_axis(sampler, x.ndim)]
        if "SS" in sampler.model_layout[: x.ndim] and sampler.draw_chance(2):
            # The horizontal flip of data augmentation is the most common of these.
            axes = [sampler.model_layout.index("SS") + 1]
    elif sampler.draw_feature("adjacent_axes", (True, False)):
        first = sampler.draw_int(0, x.ndim - count)
        axes = sampler.shuffle(range(first, first + count))
    else:
        axes = sampler.shuffle(range(x.ndim))[:count]
    return sampler.build_case(
        "reverse", {"x": x}, "index_dtype", axes=draw_axis_signs(sampler, axes, x.ndim)
    )


def _has_adjacent_axes(case: Case, x: np.ndarray, shape: Shape) -> bool:
    axes = [axis % x.ndim for axis in case.attrs["axes"]]
    return not axes or max(axes) - min(axes) < len(axes)


register_op(
    OpSpec(
        name="reverse",
        family="layout",
        reference=reverse,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators=AXIS_LIST_INVALIDATORS,
        simplify=simplify_axis_list,
        features=(
            Feature(
                "axis_count",
                int,
                "how many axes are listed",
                lambda case, x, shape: len(case.attrs["axes"]),
            ),
            Feature(
                "adjacent_axes",
                bool,
                "no other axis lies between the listed ones",
                _has_adjacent_axes,
            ),
            Feature(
                "reverses_last_axis",
                bool,
                "the last axis is listed",
                lambda case, x, shape: not {-1, x.ndim - 1}.isdisjoint(case.attrs["axes"]),
            ),
            make_negative_axis_feature("axes"),
            INDEX_DTYPE,
        ),
    )
)
