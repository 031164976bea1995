"""Specifications of `space_to_batch` and `batch_to_space`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from conformance.core.case import OUTPUT, Case
from conformance.core.tensor import Shape
from conformance.generation.axes import drop_axis
from conformance.generation.sampler import Sampler
from conformance.generation.sequences import replace_item
from conformance.ops import register_op
from conformance.ops.features import INDEX_DTYPE, Feature
from conformance.ops.spec import OpSpec
from reference_ops.space_batch import (
    batch_to_space,
    infer_batch_to_space_shape,
    infer_space_to_batch_shape,
    space_to_batch,
)

# Per op, the attribute with one (low, high) pair per spatial axis.
MARGIN_ATTRIBUTES = {"space_to_batch": "paddings", "batch_to_space": "crops"}


def _draw_geometry(sampler: Sampler) -> tuple[list[int], list[int], list[list[int]]]:
    """Draw the shape without margins, the block shape, and margins that make it divisible."""
    is_model_layout = not sampler.draw_chance(3)
    rank = sampler.draw_feature("rank", (4, 4, 4, 3)) if is_model_layout else sampler.draw_rank(2)
    counts = [rank - 2] * 20 * is_model_layout + list(range(1, rank))
    spatial_rank = min(sampler.draw_feature("spatial_rank", counts), rank - 1)
    shape = sampler.draw_shape(rank, growth=3)
    has_margins = sampler.draw_feature("has_margins", (False, True, True))
    block_shape, margins = [1] * spatial_rank, [[0, 0] for _ in range(spatial_rank)]
    element_count = math.prod(size or 1 for size in shape)
    for index in sampler.shuffle(range(spatial_rank)):
        size = shape[index + 1]
        block_size = sampler.choose((2, 2, 3, 1, 4, 2, 3, 6, 12))
        low, high = (sampler.choose((0, 1, 2, block_size, 5)) * has_margins for _ in range(2))
        remainder = -(size + low + high) % block_size
        grown_count = element_count // (size or 1) * max(size + low + high + remainder, 1)
        if grown_count > sampler.budget:
            continue
        if has_margins:
            margins[index] = [low, high + remainder]
        else:
            shape[index + 1] += remainder
        block_shape[index], element_count = block_size, grown_count
    return shape, block_shape, margins


def _generate_space_to_batch_case(sampler: Sampler) -> Case:
    shape, block_shape, paddings = _draw_geometry(sampler)
    inputs = {"x": sampler.draw_data(sampler.draw_dtype(), shape)}
    case = sampler.build_case(
        "space_to_batch", inputs, "index_dtype", block_shape=block_shape, paddings=paddings
    )
    if not case.quantization:
        return case
    return replace(case, quantization=dict.fromkeys(("x", OUTPUT), case.quantization["x"]))


def _generate_batch_to_space_case(sampler: Sampler) -> Case:
    shape, block_shape, crops = _draw_geometry(sampler)
    output = np.broadcast_to(False, shape)
    batched_shape = infer_space_to_batch_shape(output, block_shape=block_shape, paddings=crops)
    inputs = {"x": sampler.draw_data(sampler.draw_dtype(), batched_shape)}
    return sampler.build_case(
        "batch_to_space", inputs, "index_dtype", block_shape=block_shape, crops=crops
    )


def _get_margins(case: Case) -> list[list[int]]:
    return case.attrs[MARGIN_ATTRIBUTES[case.op]]


def _set_margins(case: Case, margins: list[list[int]]) -> Case:
    return case.with_attrs(**{MARGIN_ATTRIBUTES[case.op]: margins})


def _set_first_axis(case: Case, block_size: int, low: int, high: int) -> Case:
    """Replace the block size and the margins of the first spatial axis."""
    case = case.with_attrs(block_shape=replace_item(case.attrs["block_shape"], 0, block_size))
    return _set_margins(case, replace_item(_get_margins(case), 0, [low, high]))


def _inject_negative_margin(sampler: Sampler, case: Case) -> Case:
    return _set_first_axis(case, 1, *sampler.shuffle((-1, 1)))


def _inject_rank(sampler: Sampler, case: Case) -> Case:
    rank = case.inputs["x"].ndim
    return _set_margins(case.with_attrs(block_shape=[1] * rank), [[0, 0]] * rank)


def _inject_indivisible_size(axis: int, sampler: Sampler, case: Case) -> Case | None:
    size = case.inputs["x"].shape[axis]
    return _set_first_axis(case, size + 1, 0, 0) if size else None


def _simplify_case(case: Case) -> Iterator[Case]:
    x, block_shape, margins = case.inputs["x"], case.attrs["block_shape"], _get_margins(case)
    for axis in range(len(block_shape) + 1, x.ndim):
        yield case.with_inputs(x=drop_axis(x, axis))
    for index, (low, high) in enumerate(margins[: min(len(block_shape), x.ndim - 1)]):
        block_size = block_shape[index]
        others = case.with_attrs(block_shape=block_shape[:index] + block_shape[index + 1 :])
        others = _set_margins(others, margins[:index] + margins[index + 1 :])
        yield others.with_inputs(x=drop_axis(x, index + 1))
        for size in dict.fromkeys((1, 2, block_size)):
            for pair in ([0, 0], [0, 1], [1, 0], [0, high], [low, 0], [low, high]):
                simpler = case.with_attrs(block_shape=replace_item(block_shape, index, size))
                simpler = _set_margins(simpler, replace_item(margins, index, pair))
                if size > 0 and case.op == "space_to_batch":
                    # The smallest input that the block size divides after padding.
                    kept = np.arange(-sum(pair) % size or size)[: x.shape[index + 1]]
                    yield simpler.with_inputs(x=x.take(kept, index + 1))
                yield simpler


def _count_blocked_span(case: Case, x: np.ndarray, shape: Shape) -> int:
    axes = enumerate(zip(case.attrs["block_shape"], _get_margins(case), strict=True))
    blocked = [axis for axis, (size, pair) in axes if size > 1 or any(pair)]
    return blocked[-1] - blocked[0] + 1 if blocked else 0


_FEATURES = (
    Feature(
        "blocked_span",
        int,
        "the number of axes from the first to the last with a block size over 1 or a margin",
        _count_blocked_span,
    ),
    Feature(
        "spatial_rank",
        int,
        "the number of entries in `block_shape`",
        lambda case, x, shape: len(case.attrs["block_shape"]),
    ),
    Feature(
        "trailing_axes",
        int,
        "the number of axes after the spatial ones",
        lambda case, x, shape: x.ndim - 1 - len(case.attrs["block_shape"]),
    ),
    Feature(
        "has_margins",
        bool,
        "a padding or a crop is not 0",
        lambda case, x, shape: any(map(any, _get_margins(case))),
    ),
    Feature(
        "largest_block",
        int,
        "the largest block size",
        lambda case, x, shape: max(case.attrs["block_shape"]),
    ),
    INDEX_DTYPE,
)


def _register_spec(
    reference: Callable[..., np.ndarray],
    infer_shape: Callable[..., Shape],
    generate: Callable[[Sampler], Case],
    **invalidators: Callable[[Sampler, Case], Case | None],
) -> None:
    register_op(
        OpSpec(
            name=reference.__name__,
            family="layout",
            reference=reference,
            infer_shape=infer_shape,
            generate=generate,
            invalidators={
                "entry_count": lambda sampler, case: _set_margins(
                    case, [*_get_margins(case), [0, 0]]
                ),
                "rank": _inject_rank,
                "block_not_positive": lambda sampler, case: _set_first_axis(
                    case, sampler.choose((0, -1)), 0, 0
                ),
                **invalidators,
            },
            simplify=_simplify_case,
            features=_FEATURES,
        )
    )


_register_spec(
    space_to_batch,
    infer_space_to_batch_shape,
    _generate_space_to_batch_case,
    negative_padding=_inject_negative_margin,
    size_not_divisible=partial(_inject_indivisible_size, 1),
)
_register_spec(
    batch_to_space,
    infer_batch_to_space_shape,
    _generate_batch_to_space_case,
    negative_crop=_inject_negative_margin,
    batch_not_divisible=partial(_inject_indivisible_size, 0),
    crop_too_large=lambda sampler, case: _set_first_axis(case, 1, case.inputs["x"].shape[1], 1),
)
