"""Specification of `mirror_pad`: generator, invalid cases and features."""

import math

import numpy as np

from conformance.core.case import Case
from conformance.core.tensor import Shape
from conformance.generation.extremes import (
    draw_int32_outside,
)
from conformance.generation.padding import draw_fast_path_axes, get_max_axis_length
from conformance.generation.sampler import Sampler
from conformance.generation.sequences import replace_item
from conformance.ops import register_op
from conformance.ops.features import INDEX_DTYPE, Feature
from conformance.ops.spec import OpSpec
from reference_ops.mirror_pad import infer_shape, mirror_pad

MODES = ("reflect", "symmetric")
_CONVOLUTION_EDGES = ((1, 1), (1, 1), (2, 2), (3, 3), (4, 4), (0, 1), (1, 2), ())


def _get_max_padding(size: int, mode: str) -> int:
    return size - 1 if mode == "reflect" else size


def generate_case(sampler: Sampler) -> Case:
    mode = sampler.draw_feature("mode", MODES)
    shape = sampler.draw_shape(sampler.draw_rank(), may_be_empty=mode == "symmetric")
    x = sampler.draw_data(sampler.draw_dtype(), shape)
    low, high = [0] * x.ndim, [0] * x.ndim
    # XLA's compile time grows steeply with the number of padded axes.
    axes = sampler.shuffle(range(x.ndim))[: sampler.choose((2, 1, 3, 2, 3, 4, 4, x.ndim))]
    # A convolution's padding is the same on all spatial axes.
    shared: tuple[int, ...] = ()
    if sampler.fast_path and x.ndim <= 5:
        axes = list(draw_fast_path_axes(sampler, x.ndim))
        shared = sampler.draw_stratified("style", _CONVOLUTION_EDGES)
    for axis in axes:
        maximum = _get_max_padding(shape[axis], mode)
        if sampler.extent == "large":
            maximum = min(
                maximum, max(get_max_axis_length(sampler, shape, axis) - shape[axis], 0) // 2
            )
        options = (1, 0, 2, maximum, sampler.draw_int(0, maximum))
        edges = [
            min(edge, maximum)
            for edge in shared or (sampler.choose(options), sampler.choose(options))
        ]
        grown = replace_item(shape, axis, shape[axis] + sum(edges))
        if math.prod(n or 1 for n in grown) <= sampler.budget:
            shape, (low[axis], high[axis]) = grown, edges
    return sampler.build_case("mirror_pad", {"x": x}, "index_dtype", low=low, high=high, mode=mode)


def _inject_entry_count(sampler: Sampler, case: Case) -> Case:
    low, high = case.attrs["low"], case.attrs["high"]
    if low and sampler.draw_chance(2):
        return case.with_attrs(low=low[:-1], high=high[:-1])
    return case.with_attrs(low=[*low, 0], high=[*high, 0])


def _inject_invalid_edge(sampler: Sampler, case: Case, *, too_large: bool) -> Case | None:
    if not (shape := case.inputs["x"].shape):
        return None
    axis, side = sampler.draw_int(0, len(shape) - 1), sampler.choose(("low", "high"))
    if too_large:
        edge = draw_int32_outside(
            sampler, -(2**31), _get_max_padding(shape[axis], case.attrs["mode"])
        )
    else:
        edge = draw_int32_outside(sampler, 0)
    return case.with_attrs(**{side: replace_item(case.attrs[side], axis, edge)})


def _get_larger_edges(case: Case) -> list[int]:
    return list(map(max, case.attrs["low"], case.attrs["high"], strict=True))


def _mirrors_whole_axis(case: Case, x: np.ndarray, shape: Shape) -> bool:
    mode = case.attrs["mode"]
    return any(
        0 < edge == _get_max_padding(n, mode)
        for edge, n in zip(_get_larger_edges(case), x.shape, strict=True)
    )


register_op(
    OpSpec(
        name="mirror_pad",
        family="padding",
        reference=mirror_pad,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "mode": lambda sampler, case: case.with_attrs(mode="edge"),
            "entry_count": _inject_entry_count,
            "negative_padding": lambda sampler, case: _inject_invalid_edge(
                sampler, case, too_large=False
            ),
            "padding_too_large": lambda sampler, case: _inject_invalid_edge(
                sampler, case, too_large=True
            ),
        },
        modes={"mode": MODES},
        features=(
            Feature(
                "padded_axes",
                int,
                "how many axes have some padding",
                lambda case, x, shape: sum(map(bool, _get_larger_edges(case))),
            ),
            Feature(
                "pads_last_axis",
                bool,
                "the last axis has some padding",
                lambda case, x, shape: x.shape[-1:] != shape[-1:],
            ),
            Feature(
                "largest_padding",
                int,
                "the largest padding",
                lambda case, x, shape: max(_get_larger_edges(case), default=0),
            ),
            Feature(
                "mirrors_whole_axis",
                bool,
                "a padding is the largest that its axis allows",
                _mirrors_whole_axis,
            ),
            INDEX_DTYPE,
        ),
    )
)
