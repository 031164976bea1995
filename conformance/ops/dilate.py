"""Specification of `dilate`: generator, invalid cases and features."""

import math

import numpy as np

from conformance.core.case import DYNAMIC_AXIS_GROWTH, Case
from conformance.core.tensor import Shape
from conformance.generation.extremes import (
    draw_extreme_size,
    draw_int32_outside,
)
from conformance.generation.padding import (
    PADDING_VALUE_INVALIDATORS,
    draw_fast_path_axes,
    draw_padding_inputs,
    draw_padding_size,
    get_max_axis_length,
    inject_wrong_entry_count,
)
from conformance.generation.sampler import Sampler
from conformance.generation.sequences import replace_item
from conformance.ops import register_op
from conformance.ops.features import ZERO_PADDING_VALUE, Feature
from conformance.ops.spec import OpSpec
from reference_ops.dilate import dilate, infer_shape


def generate_case(sampler: Sampler) -> Case:
    inputs = draw_padding_inputs(sampler, growth=3)
    shape = [size or 1 for size in inputs["x"].shape]
    dilations = [1] * len(shape)
    shared = sampler.choose((2, 2, 3, 4)) if sampler.fast_path else 0
    for axis in sampler.shuffle(
        draw_fast_path_axes(sampler, len(shape)) if shared else range(len(shape))
    ):
        maximum = (get_max_axis_length(sampler, shape, axis) - 1) // max(shape[axis] - 1, 1)
        factor = shared or draw_padding_size(sampler, maximum) + 1
        if shape[axis] > 1:
            factor = max(min(factor, maximum), 1)
        elif inputs["x"].size and sampler.draw_chance(24):
            factor = draw_extreme_size(sampler)
        factor = sampler.limit_length(factor, "largest_dilation")
        grown = replace_item(shape, axis, (shape[axis] - 1) * factor + 1)
        if math.prod(grown) <= sampler.budget:
            shape, dilations[axis] = grown, factor
    return sampler.build_case("dilate", inputs, dilations=dilations)


def _inject_factor_below_one(sampler: Sampler, case: Case) -> Case | None:
    dilations = case.attrs["dilations"]
    if not dilations:
        return None
    axis = sampler.draw_int(0, len(dilations) - 1)
    return case.with_attrs(dilations=replace_item(dilations, axis, draw_int32_outside(sampler, 1)))


def _compute_gap_bytes(case: Case, x: np.ndarray, shape: Shape) -> int:
    factors = case.attrs["dilations"]
    growth = DYNAMIC_AXIS_GROWTH if case.get_choice("shapes") == "dynamic" else 0
    sizes = [
        max((size + growth - 1) * factor + 1, 0)
        for size, factor in zip(x.shape, factors, strict=False)
    ]
    gaps = ((factor - 1) * math.prod(sizes[axis + 1 :]) for axis, factor in enumerate(factors))
    return max(gaps, default=0) * x.itemsize


register_op(
    OpSpec(
        name="dilate",
        family="padding",
        reference=dilate,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "entry_count": lambda sampler, case: inject_wrong_entry_count(
                sampler, case, "dilations", 1
            ),
            "factor_below_one": _inject_factor_below_one,
            **PADDING_VALUE_INVALIDATORS,
        },
        features=(
            Feature(
                "largest_dilation",
                int,
                "the largest factor",
                lambda case, x, shape: max(case.attrs["dilations"], default=1),
            ),
            Feature(
                "dilated_axes",
                int,
                "how many factors exceed 1",
                lambda case, x, shape: sum(factor > 1 for factor in case.attrs["dilations"]),
            ),
            Feature(
                "dilates_last_axis",
                bool,
                "the last factor exceeds 1",
                lambda case, x, shape: case.attrs["dilations"][-1:] > [1],
            ),
            Feature(
                "dilates_empty_axis",
                bool,
                "an empty axis has a factor over 1",
                lambda case, x, shape: any(
                    size == 0 and factor > 1
                    for size, factor in zip(x.shape, case.attrs["dilations"], strict=True)
                ),
            ),
            Feature(
                "gap_bytes",
                int,
                "the widest gap between two slices, even of an axis that has only one; with "
                "dynamic shapes, if every axis is at its bound",
                _compute_gap_bytes,
                includes_invalid=True,
            ),
            ZERO_PADDING_VALUE,
        ),
    )
)
