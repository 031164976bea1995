"""Specification of `transpose`: generator, invalid cases and features."""

from collections.abc import Iterator

from conformance.core.case import Case
from conformance.generation.axes import (
    draw_axis_alias,
    draw_axis_signs,
    draw_invalid_axis,
    drop_axis,
    renumber_axes,
)
from conformance.generation.sampler import Sampler
from conformance.generation.sequences import replace_item
from conformance.ops import register_op
from conformance.ops.features import INDEX_DTYPE, Feature, make_negative_axis_feature
from conformance.ops.spec import OpSpec
from reference_ops.transpose import infer_shape, transpose

# By rank: between channels-first and channels-last, attention heads, and blocks of pixels.
_COMMON_PERMUTATIONS = {
    2: ((1, 0),),
    3: ((0, 2, 1), (0, 2, 1), (1, 0, 2), (2, 0, 1), (1, 2, 0)),
    4: (*((0, 3, 1, 2), (0, 2, 3, 1), (0, 2, 1, 3)) * 2, (0, 1, 3, 2), (3, 0, 1, 2)),
    5: ((0, 4, 1, 2, 3), (0, 2, 3, 4, 1), (2, 0, 3, 1, 4), (0, 1, 2, 4, 3)),
    6: ((0, 1, 3, 2, 4, 5), (0, 1, 4, 2, 5, 3)),
}
_TILED_ONE_IN = {"small": 12, "wide": 4}


def generate_case(sampler: Sampler) -> Case:
    rank = sampler.draw_rank(minimum=2 if sampler.model_layout else 0)
    dtype, shape = sampler.draw_dtype(), sampler.draw_shape(rank)
    order = _draw_permutation(sampler, len(shape))
    moves_last = order[-1:] != sorted(order)[-1:]
    if (
        moves_last
        and sampler.extent in _TILED_ONE_IN
        and sampler.draw_chance(_TILED_ONE_IN[sampler.extent])
    ):
        # Kernels work in tiles of the two axes that are contiguous before and after.
        shape = [min(n, 2) if axis < 3 else 1 for axis, n in enumerate(shape)]
        shape[-1], shape[order[-1]] = (_draw_tiled_length(sampler) for _ in range(2))
    x, permutation = sampler.draw_data(dtype, shape), draw_axis_signs(sampler, order, len(shape))
    return sampler.build_case("transpose", {"x": x}, "index_dtype", permutation=permutation)


def _draw_tiled_length(sampler: Sampler) -> int:
    return sampler.limit_length(
        sampler.draw_int(8, 20) if sampler.extent == "small" else sampler.draw_int(16, 72)
    )


def _draw_permutation(sampler: Sampler, rank: int) -> list[int]:
    is_common = sampler.is_huge or (sampler.fast_path and not sampler.draw_chance(4))
    if is_common and rank in _COMMON_PERMUTATIONS:
        return list(sampler.draw_stratified("style", _COMMON_PERMUTATIONS[rank]))
    axes = list(range(rank))
    # Kernels have their own loops for kept leading axes, a kept last axis and rotations.
    style = sampler.choose(("any", "any", "any", "any", "inner", "outer", "rotate", "reverse"))
    cut = sampler.draw_int(min(1, rank), max(rank - 1, min(1, rank)))
    return {
        "any": lambda: sampler.shuffle(axes),
        "inner": lambda: axes[: cut - 1] + sampler.shuffle(axes[cut - 1 :]),
        "outer": lambda: sampler.shuffle(axes[:-1]) + axes[-1:],
        "rotate": lambda: axes[cut:] + axes[:cut],
        "reverse": lambda: axes[::-1],
    }[style]()


def _resolve_permutation(case: Case) -> list[int]:
    permutation = case.attrs["permutation"]
    return [axis % len(permutation) for axis in permutation]


def _inject_entry_count(sampler: Sampler, case: Case) -> Case:
    order = _resolve_permutation(case)
    if order and sampler.draw_chance(2):
        return case.with_attrs(permutation=[axis for axis in order if axis != len(order) - 1])
    return case.with_attrs(permutation=[*order, len(order)])


def _inject_axis_out_of_range(sampler: Sampler, case: Case) -> Case | None:
    if not (order := _resolve_permutation(case)):
        return None
    index, axis = sampler.draw_int(0, len(order) - 1), draw_invalid_axis(sampler, len(order))
    return case.with_attrs(permutation=replace_item(order, index, axis))


def _inject_repeated_axis(sampler: Sampler, case: Case) -> Case | None:
    if len(order := _resolve_permutation(case)) < 2:
        return None
    first, second, *_ = sampler.shuffle(range(len(order)))
    duplicate = draw_axis_alias(sampler, order[first], len(order))
    return case.with_attrs(permutation=replace_item(order, second, duplicate))


def _simplify_case(case: Case) -> Iterator[Case]:
    x, permutation = case.inputs["x"], case.attrs["permutation"]
    for axis in range(x.ndim):
        smaller = case.with_inputs(x=drop_axis(x, axis))
        yield smaller.with_attrs(permutation=renumber_axes(permutation, axis, x.ndim))
    yield case.with_attrs(permutation=_resolve_permutation(case))


register_op(
    OpSpec(
        name="transpose",
        family="layout",
        reference=transpose,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "entry_count": _inject_entry_count,
            "axis_out_of_range": _inject_axis_out_of_range,
            "repeated_axis": _inject_repeated_axis,
        },
        simplify=_simplify_case,
        features=(
            Feature(
                "moved_axes",
                int,
                "how many axes change position",
                lambda case, x, shape: sum(
                    i != axis for i, axis in enumerate(_resolve_permutation(case))
                ),
            ),
            Feature(
                "moves_last_axis",
                bool,
                "the last axis changes position",
                lambda case, x, shape: x.ndim > 0 and _resolve_permutation(case)[-1] != x.ndim - 1,
            ),
            make_negative_axis_feature("permutation"),
            INDEX_DTYPE,
        ),
    )
)
