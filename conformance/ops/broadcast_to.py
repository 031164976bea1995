"""Specification of `broadcast_to`: generator, invalid cases and features."""

from itertools import groupby

import numpy as np

from conformance.core.case import Case
from conformance.core.tensor import Shape
from conformance.generation.extremes import (
    draw_int32_outside,
    draw_other_size,
)
from conformance.generation.sampler import Sampler
from conformance.generation.sequences import replace_item
from conformance.ops import register_op
from conformance.ops.features import INDEX_DTYPE, Feature
from conformance.ops.spec import OpSpec
from reference_ops.broadcast_to import broadcast_to, infer_shape

_PATTERNS = (
    "none",
    "one",
    "one",
    "any",
    "any",
    "any",
    "alternate",
    "all",
    "leading",
    "trailing",
    "inner",
)


def generate_case(sampler: Sampler) -> Case:
    dtype = sampler.draw_dtype()
    shape = sampler.draw_shape(sampler.draw_rank())
    pattern = sampler.draw_stratified("style", _PATTERNS)
    phase = sampler.draw_int(0, max(len(shape) - 1, 1))
    if sampler.extent == "large" and shape and sampler.draw_chance(3):
        # Otherwise the input would rarely be large.
        pattern, phase = "one", shape.index(min(shape))
    repeated = {
        "none": lambda axis: False,
        "one": lambda axis: axis == phase,
        "any": lambda axis: sampler.draw_chance(2),
        "alternate": lambda axis: (axis + phase) % 2,
        "all": lambda axis: True,
        "leading": lambda axis: axis < max(phase, 1),
        "trailing": lambda axis: axis >= min(phase + 1, len(shape) - 1),
        "inner": lambda axis: 0 < axis < len(shape) - 1,
    }[pattern]
    source = [1 if repeated(axis) else size for axis, size in enumerate(shape)]
    new_axes = sampler.draw_int(0, len(shape)) if sampler.draw_chance(3) else 0
    x = sampler.draw_data(dtype, source[new_axes:])
    return sampler.build_case("broadcast_to", {"x": x}, "index_dtype", shape=shape)


def _inject_negative_size(sampler: Sampler, case: Case) -> Case:
    shape = case.attrs["shape"] or [1]
    # Two negative sizes have a positive product.
    for axis in sampler.shuffle(range(len(shape)))[: sampler.choose((1, 1, 2))]:
        shape = replace_item(shape, axis, draw_int32_outside(sampler, 0))
    return case.with_attrs(shape=shape)


def _inject_rank_too_low(sampler: Sampler, case: Case) -> Case | None:
    rank = case.inputs["x"].ndim
    shape = case.attrs["shape"]
    if rank and sampler.draw_chance(3):
        # Only an axis of size 1 is lost, so the data would still fit.
        return case.with_inputs(x=case.inputs["x"][(None,) * (len(shape) - rank + 1)])
    return case.with_attrs(shape=shape[len(shape) - rank + 1 :]) if rank else None


def _inject_axis_mismatch(sampler: Sampler, case: Case) -> Case | None:
    x, shape = case.inputs["x"], case.attrs["shape"]
    fixed = [axis for axis in range(-x.ndim, 0) if x.shape[axis] != 1]
    if not fixed:
        return None
    axis = sampler.choose(fixed)
    size = x.shape[axis]
    others = [other for other in range(-x.ndim, 0) if x.shape[other] != size]
    if others and sampler.draw_chance(2):
        # A reshape, which passes any check that only counts elements.
        other = sampler.choose(others)
        swapped = replace_item(x.shape, x.ndim + axis, x.shape[other])
        return case.with_attrs(shape=replace_item(swapped, x.ndim + other, size))
    other = sampler.choose(
        [n for n in (draw_other_size(sampler, size), 1, 2 * size, 0) if n != size]
    )
    return case.with_attrs(shape=replace_item(shape, len(shape) + axis, other))


def _get_repeat_flags(x: np.ndarray, shape: Shape) -> list[bool]:
    """Return whether `x` is repeated along each output axis whose size is not 1."""
    aligned = (1,) * (len(shape) - x.ndim) + x.shape
    return [size != target for size, target in zip(aligned, shape, strict=True) if target != 1]


register_op(
    OpSpec(
        name="broadcast_to",
        family="padding",
        reference=broadcast_to,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "shape_not_1d": lambda sampler, case: case.with_attrs(
                shape=[case.attrs["shape"] or [1]]
            ),
            "negative_size": _inject_negative_size,
            "rank_too_low": _inject_rank_too_low,
            "axis_mismatch": _inject_axis_mismatch,
        },
        attribute_types={"shape": list[int | list[int]]},
        features=(
            Feature(
                "new_axes",
                int,
                "how many leading axes are added",
                lambda case, x, shape: len(shape) - x.ndim,
            ),
            Feature(
                "repeated_axes",
                int,
                "how many axes change size",
                lambda case, x, shape: sum(_get_repeat_flags(x, shape)),
            ),
            Feature(
                "axis_runs",
                int,
                "how many runs of repeated and kept axes alternate, without axes of size 1",
                lambda case, x, shape: len(list(groupby(_get_repeat_flags(x, shape)))),
            ),
            Feature(
                "repeats_last_axis",
                bool,
                "the last axis of a size other than 1 is repeated",
                lambda case, x, shape: _get_repeat_flags(x, shape)[-1:] == [True],
            ),
            INDEX_DTYPE,
        ),
    )
)
