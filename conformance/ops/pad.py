"""Specification of `pad`: generator, invalid cases and features."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from conformance.core.case import Case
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
from conformance.ops.features import INDEX_DTYPE, ZERO_PADDING_VALUE, Feature, make_lowering_feature
from conformance.ops.spec import OpSpec
from reference_ops.pad import infer_shape, pad


def _get_dilated_size(size: int, interior: int) -> int:
    return size + max(size - 1, 0) * interior


def _draw_axis(
    sampler: Sampler, size: int, max_length: int, crops: bool, dilates: bool
) -> tuple[int, int, int]:
    interior = draw_padding_size(sampler, max_length // max(size - 1, 1)) if dilates else 0
    if sampler.extent != "small" and _get_dilated_size(size, interior) > max_length:
        interior = int(2 * size <= max_length)
    dilated_size = _get_dilated_size(size, interior)
    edges = [draw_padding_size(sampler, max_length - dilated_size) for _ in range(2)]
    if crops:
        for side in sampler.shuffle((0, 1))[: sampler.draw_int(0, 2)]:
            edges[side] = -sampler.draw_int(
                1, sampler.choose((2, max(dilated_size // 2, 1), dilated_size + 3))
            )
    # The opposite edge compensates for a crop longer than the data.
    deficit = (0 if sampler.draw_chance(12) else 1) - (dilated_size + sum(edges))
    if deficit > 0:
        edges[sampler.draw_int(0, 1)] += deficit + sampler.choose((0, 1, 2))
    return edges[0], edges[1], interior


def _draw_extreme_axis(
    sampler: Sampler, size: int, crops: bool, dilates: bool
) -> tuple[int, int, int]:
    """Draw paddings near a narrow integer's limit that cancel, or that have no gap to fill."""
    extreme = draw_extreme_size(sampler)
    if dilates and size == 1 and sampler.draw_chance(2):
        return sampler.draw_int(0, 1), sampler.draw_int(0, 1), extreme
    if not crops:
        return 0, 0, 0
    low, high = sampler.shuffle((extreme, sampler.draw_int(0, 2) - extreme))
    return low, high, 0


def generate_case(sampler: Sampler) -> Case:
    inputs = draw_padding_inputs(sampler)
    # Edge-only kernels are the most used and optimized, so they get dedicated cases.
    edge = (
        sampler.draw_feature("pad_kernel", ["general"] * (1 if sampler.fast_path else 4) + ["edge"])
        == "edge"
    )
    crops = not edge and sampler.draw_feature("crops", (False, True, True, True))
    dilates = not edge and sampler.draw_feature("dilates", (False, True, True))
    shape = list(inputs["x"].shape)
    axes = [(0, 0, 0)] * len(shape)
    skip_one_in = sampler.choose((2, 4, 50))
    styles = (
        ("alike", "alike", "symmetric", "symmetric", "shift", "free")
        if sampler.fast_path
        else ("free",)
    )
    style = sampler.draw_stratified("style", styles)
    chosen = range(len(shape)) if style == "free" else draw_fast_path_axes(sampler, len(shape))
    shortest = min((shape[axis] for axis in chosen), default=1)
    shared = _draw_axis(sampler, shortest, 2 * shortest + 16, crops, dilates)
    if style == "symmetric":
        shared = (max(shared[:2]), max(shared[:2]), shared[2])
    elif style == "shift" and crops:
        # The shape is unchanged, which can trigger an incorrect identity shortcut.
        shared = (shared[0], -shared[0], 0)
    is_extreme = sampler.extent == "small" and sampler.draw_stratified(
        "extreme", [False] * 10 + [True]
    )
    extreme_axis = sampler.draw_int(0, len(shape) - 1) if is_extreme and shape else None
    for axis in sampler.shuffle(chosen):
        max_length = get_max_axis_length(sampler, shape, axis)
        low, high, interior = (
            _draw_axis(sampler, shape[axis], max_length, crops, dilates)
            if style == "free"
            else shared
        )
        if axis == extreme_axis:
            low, high, interior = _draw_extreme_axis(sampler, shape[axis], crops, dilates)
        grown = replace_item(shape, axis, _get_dilated_size(shape[axis], interior) + low + high)
        fits = grown[axis] >= 0 and math.prod(n or 1 for n in grown) <= sampler.budget
        if fits and not (style == "free" and sampler.draw_chance(skip_one_in)):
            shape, axes[axis] = grown, (low, high, interior)
    attrs = {name: [axis[i] for axis in axes] for i, name in enumerate(("low", "high", "interior"))}
    case = sampler.build_case("pad", inputs, "index_dtype", **attrs)
    case = replace(case, lowering=case.lowering | {"pad_kernel": "edge" if edge else "general"})
    if edge and sampler.draw_chance(2):
        # Some edge-only kernels pad only with the zero point.
        zero = case.quantization["x"].zero_point if case.quantization else 0
        case = case.with_inputs(padding_value=np.array(zero, inputs["x"].dtype))
    return case


def _zip_axes(case: Case) -> Iterator[tuple[int, int, int, int]]:
    attrs = case.attrs
    return zip(case.inputs["x"].shape, attrs["low"], attrs["high"], attrs["interior"], strict=True)


def _inject_negative_interior(sampler: Sampler, case: Case) -> Case | None:
    rank = case.inputs["x"].ndim
    if not rank:
        return None
    interior = replace_item(
        case.attrs["interior"], sampler.draw_int(0, rank - 1), draw_int32_outside(sampler, 0)
    )
    return case.with_attrs(interior=interior)


def _inject_negative_size(sampler: Sampler, case: Case) -> Case | None:
    axes = list(_zip_axes(case))
    if not axes:
        return None
    # Two negative sizes have a positive product.
    for axis in sampler.shuffle(range(len(axes)))[: sampler.choose((1, 1, 2))]:
        size, low, high, interior = axes[axis]
        side = sampler.choose(("low", "high"))
        edges = case.attrs[side]
        lowest = edges[axis] - (_get_dilated_size(size, interior) + low + high)
        if lowest <= -(2**31):
            return None
        edge = draw_int32_outside(sampler, lowest)
        case = case.with_attrs(**{side: replace_item(edges, axis, edge)})
    return case


def _crops_interior(case: Case, x: np.ndarray, shape: Shape) -> bool:
    return any(
        -_get_dilated_size(size, interior) < edge < 0 and edge % (interior + 1) != 0
        for size, low, high, interior in _zip_axes(case)
        for edge in (low, high)
    )


def _crops_past_data(case: Case, x: np.ndarray, shape: Shape) -> bool:
    return any(min(low, high) < -_get_dilated_size(n, gap) for n, low, high, gap in _zip_axes(case))


def _pads_with_real_zero(case: Case, x: np.ndarray, shape: Shape) -> bool:
    quantization = case.quantization.get("x")
    zero = np.array(quantization.zero_point if quantization else 0, x.dtype)
    return case.inputs["padding_value"].tobytes() == zero.tobytes()


register_op(
    OpSpec(
        name="pad",
        family="padding",
        reference=pad,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "entry_count": lambda sampler, case: inject_wrong_entry_count(
                sampler, case, sampler.choose(("low", "high", "interior")), 0
            ),
            "negative_interior": _inject_negative_interior,
            "negative_size": _inject_negative_size,
            **PADDING_VALUE_INVALIDATORS,
        },
        features=(
            Feature(
                "crops",
                bool,
                "an edge padding is negative",
                lambda case, x, shape: min((0, *case.attrs["low"], *case.attrs["high"])) < 0,
            ),
            Feature(
                "crops_low",
                bool,
                "a low padding is negative",
                lambda case, x, shape: min((0, *case.attrs["low"])) < 0,
            ),
            Feature(
                "dilates",
                bool,
                "an interior padding is positive",
                lambda case, x, shape: any(case.attrs["interior"]),
            ),
            Feature("crops_interior", bool, "a crop ends inside interior padding", _crops_interior),
            Feature("crops_past_data", bool, "a crop is longer than its axis", _crops_past_data),
            Feature(
                "pads_last_axis",
                bool,
                "the last axis has some padding",
                lambda case, x, shape: any(any(entries[-1:]) for entries in case.attrs.values()),
            ),
            Feature(
                "largest_padding",
                int,
                "the largest padding, without its sign",
                lambda case, x, shape: max(
                    (abs(entry) for entries in case.attrs.values() for entry in entries), default=0
                ),
            ),
            ZERO_PADDING_VALUE,
            INDEX_DTYPE,
            make_lowering_feature(
                "pad_kernel", "`edge` asks for an edge-only kernel where one applies"
            ),
            Feature(
                "pads_with_real_zero",
                bool,
                "the padding value is +0, or the zero point of quantized data",
                _pads_with_real_zero,
            ),
        ),
    )
)
