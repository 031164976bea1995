"""Specification of `reshape`: generator, invalid cases and features."""

import math
from collections.abc import Iterator

import numpy as np

from conformance.core.case import Case
from conformance.generation.sampler import Sampler
from conformance.ops import register_op
from conformance.ops.features import INDEX_DTYPE, Feature
from conformance.ops.spec import OpSpec
from reference_ops.reshape import infer_shape, reshape


def generate_case(sampler: Sampler) -> Case:
    x = sampler.draw_data(sampler.draw_dtype(), sampler.draw_shape(sampler.draw_rank()))
    shape = [1] * sampler.draw_rank(minimum=int(x.size != 1))
    for size in x.shape if shape else ():
        divisor = math.gcd(size, sampler.choose((1, 2, 6, 4, 15, 64))) if size else 1
        for factor in (divisor, size // divisor):
            shape[sampler.draw_int(0, len(shape) - 1)] *= factor
    if len(shape) > 0 and sampler.draw_feature("infers_size", (False, False, True)):
        axis = sampler.draw_int(0, len(shape) - 1) if x.size else shape.index(0)
        if shape.count(0) <= 1:
            shape[axis] = -1
    return sampler.build_case("reshape", {"x": x}, "index_dtype", shape=shape)


def _inject_element_count(sampler: Sampler, case: Case) -> Case:
    size = case.inputs["x"].size
    return case.with_attrs(shape=[-1, size + 1] if size and sampler.draw_chance(2) else [size + 1])


def _inject_ambiguous_size(sampler: Sampler, case: Case) -> Case:
    return case.with_inputs(x=np.zeros((0, 2), case.inputs["x"].dtype)).with_attrs(shape=[0, -1])


def _simplify_case(case: Case) -> Iterator[Case]:
    """A size of -1 lets the generic shrinker crop `x`."""
    shape = case.attrs["shape"]
    yield case.with_attrs(shape=[-1])
    if len(shape) > 1:
        yield case.with_attrs(shape=[*[1] * (len(shape) - 1), -1])
        yield case.with_attrs(shape=[-1, *shape[2:]])


register_op(
    OpSpec(
        name="reshape",
        family="layout",
        reference=reshape,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "negative_size": lambda sampler, case: case.with_attrs(
                shape=[-2, *case.attrs["shape"][1:]]
            ),
            "two_inferred": lambda sampler, case: case.with_attrs(shape=[-1, -1]),
            "ambiguous_size": _inject_ambiguous_size,
            "element_count": _inject_element_count,
        },
        simplify=_simplify_case,
        features=(
            Feature(
                "infers_size",
                bool,
                "`shape` has a size of -1",
                lambda case, x, shape: -1 in case.attrs["shape"],
            ),
            Feature("output_rank", int, "the output's rank", lambda case, x, shape: len(shape)),
            INDEX_DTYPE,
        ),
    )
)
