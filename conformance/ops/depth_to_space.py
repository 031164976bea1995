"""Specification of `depth_to_space`: generator, invalid cases and features."""

import math
from collections.abc import Iterator

from conformance.core.case import Case
from conformance.generation.extremes import (
    draw_extreme_size,
    draw_int32_outside,
)
from conformance.generation.images import inject_wrong_rank
from conformance.generation.sampler import Sampler
from conformance.ops import register_op
from conformance.ops.features import Feature
from conformance.ops.spec import OpSpec
from reference_ops.depth_to_space import depth_to_space, infer_shape


def generate_case(sampler: Sampler) -> Case:
    blocks = (2, 2, 2, 2, 3, 3, 4, 4, 5, 8, sampler.draw_int(6, 17))
    block = sampler.draw_stratified("style", blocks)
    block = sampler.apply_limit("block_size", block, minimum=2)
    shape = sampler.draw_shape(4)
    if sampler.model_layout:
        # The drawn shape is about that of the output.
        shape[1:3] = (-(-n // block) for n in shape[1:3])
    if sampler.extent == "large" and 0 not in shape:
        longest = shape.index(max(shape))
        slice_size = math.prod(shape) // shape[longest] * block**2
        shape[longest] = min(shape[longest], -(-sampler.element_count // slice_size) | 1)
    # Reduce the shorter axes first, so that a long axis stays long.
    for axis in sorted(range(4), key=shape.__getitem__):
        excess = -(-math.prod(n or 1 for n in shape) * block**2 // sampler.budget)
        shape[axis] = -(-shape[axis] // excess)
    shape[3] = sampler.apply_limit("output_channels", shape[3]) * block**2
    return sampler.build_case(
        "depth_to_space", {"x": sampler.draw_data(sampler.draw_dtype(), shape)}, block_size=block
    )


def _inject_depth_not_divisible(sampler: Sampler, case: Case) -> Case:
    x = case.inputs["x"]
    if x.size and sampler.draw_chance(3):
        # The square of such a block size overflows an int32, to zero or to a divisor of the depth.
        return case.with_attrs(block_size=draw_extreme_size(sampler))
    depth = x.shape[3] + sampler.choose((1, case.attrs["block_size"]))
    return case.with_inputs(x=sampler.draw_data(x.dtype, (*x.shape[:3], depth)))


def _simplify_case(case: Case) -> Iterator[Case]:
    x, block = case.inputs["x"], case.attrs["block_size"]
    if x.ndim == 4 and block > 1:
        channels = x.shape[3] // block**2
        for smaller, kept in ((2, 1), (2, channels), (block, channels // 2), (block, channels - 1)):
            cropped = case.with_inputs(x=x[..., : kept * smaller**2].copy())
            yield cropped.with_attrs(block_size=smaller)


register_op(
    OpSpec(
        name="depth_to_space",
        family="layout",
        reference=depth_to_space,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "rank": inject_wrong_rank,
            "block_below_two": lambda sampler, case: case.with_attrs(
                block_size=sampler.choose((1, 0, draw_int32_outside(sampler, 2)))
            ),
            "depth_not_divisible": _inject_depth_not_divisible,
        },
        simplify=_simplify_case,
        features=(
            Feature(
                "block_size", int, "the attribute", lambda case, x, shape: case.attrs["block_size"]
            ),
            Feature(
                "block_overflows",
                bool,
                "the square of `block_size` overflows an int32",
                lambda case, x, shape: case.attrs["block_size"] ** 2 >= 2**31,
                includes_invalid=True,
            ),
            Feature("batch", int, "of the input", lambda case, x, shape: len(x)),
            Feature("output_channels", int, "of the output", lambda case, x, shape: shape[3]),
        ),
    )
)
