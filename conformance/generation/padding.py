"""Samplers for the ops that enlarge their input: `pad`, `dilate` and `tile`."""

import math
from collections.abc import Sequence

import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import DTYPES
from conformance.generation.extremes import (
    draw_excess,
)
from conformance.generation.sampler import Sampler


def draw_padding_inputs(sampler: Sampler, *, growth: int = 1) -> dict[str, np.ndarray]:
    x = draw_expandable_data(sampler, growth=growth)
    return {"x": x, "padding_value": sampler.draw_scalar(x.dtype)}


def draw_expandable_data(sampler: Sampler, *, growth: int = 1) -> np.ndarray:
    """Draw the data of an op whose output is at least `growth` times as large."""
    dtype = sampler.draw_dtype()
    rank = sampler.draw_rank()
    # In some cases the op's attributes, not the input, make the output long or large.
    is_long = sampler.extent in ("long", "large")
    if is_long and sampler.draw_stratified("short_input", [False] * 5 + [True]):
        shape = [sampler.draw_int(1, 2) if axis < 2 else 1 for axis in sampler.shuffle(range(rank))]
    else:
        shape = sampler.draw_shape(rank, growth=growth)
    return sampler.draw_data(dtype, shape)


def draw_fast_path_axes(sampler: Sampler, rank: int) -> Sequence[int]:
    """Draw axes that models pad uniformly: the spatial axes, the channels, or all."""
    axes = range(rank)
    spatial = axes[1:-1] or axes[:1]
    options = (
        spatial,
        spatial,
        spatial,
        axes[-1:],
        axes[-1:],
        axes[-2:],
        axes[-2:],
        axes[:1],
        axes,
    )
    return sampler.draw_stratified("axis", options)


def draw_padding_size(sampler: Sampler, maximum: float = math.inf) -> int:
    """Draw a padding or gap size: usually small, sometimes long if within `maximum`."""
    size = _draw_long_size(sampler)
    if size is None or size > maximum:
        size = sampler.choose((0, 1, 2, 1, 3, 0, 4, 5))
    return sampler.apply_limit("largest_padding", size, minimum=0)


def _draw_long_size(sampler: Sampler) -> int | None:
    if sampler.extent == "large" and sampler.draw_chance(2):
        return sampler.draw_huge_length()
    if sampler.extent == "long" and sampler.draw_chance(4):
        return sampler.draw_long_length()
    if sampler.draw_chance(14):
        return sampler.draw_wide_length() if sampler.draw_chance(2) else sampler.draw_long_length()
    return None


def get_max_axis_length(sampler: Sampler, shape: Sequence[int], axis: int) -> int:
    """Return the length to which `axis` of `shape` can grow within the budget."""
    return sampler.budget * (shape[axis] or 1) // math.prod(n or 1 for n in shape)


def inject_wrong_entry_count(sampler: Sampler, case: Case, name: str, filler: int) -> Case:
    entries, excess = case.attrs[name], min(draw_excess(sampler), 9)
    is_shorter = len(entries) > 0 and sampler.draw_chance(2)
    return case.with_attrs(
        **{name: entries[excess:] if is_shorter else [*entries, *[filler] * excess]}
    )


def _inject_padding_rank(sampler: Sampler, case: Case) -> Case:
    return case.with_inputs(
        padding_value=sampler.draw_data(case.inputs["x"].dtype, [sampler.draw_int(1, 2)])
    )


def _inject_padding_dtype(sampler: Sampler, case: Case) -> Case:
    other = "int32" if case.inputs["x"].dtype == np.float32 else "float32"
    return case.with_inputs(padding_value=np.ones((), DTYPES[other]))


PADDING_VALUE_INVALIDATORS = {
    "padding_rank": _inject_padding_rank,
    "padding_dtype": _inject_padding_dtype,
}
