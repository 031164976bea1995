"""Shapes that broadcast against each other: their sampler, invalid variants and shrinking."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from conformance.core.case import Case
from conformance.generation.arithmetic import inject_axis_size
from conformance.generation.axes import drop_axis
from conformance.generation.sampler import Sampler

_PATTERNS = ("scalar", "channel", "outer") * 2 + ("alternating", "random") * 3


def draw_broadcast_shapes(
    sampler: Sampler, shape: Sequence[int], count: int, budget: int
) -> list[list[int]]:
    """`count` shapes that broadcast to `shape`, whose axes of size 1 may grow within `budget`."""
    shape, rank = list(shape), len(shape)
    if not sampler.draw_feature("broadcasts", (False, True, True, True, True)):
        return [shape] * count
    pattern = sampler.choose(_PATTERNS)
    if rank > 1 and sampler.draw_chance(4):
        # With equal sizes, a kernel can confuse two axes and still pass its shape checks.
        first, second = (0, -1) if sampler.draw_chance(2) else sampler.shuffle(range(rank))[:2]
        shape[first] = shape[second] = math.isqrt(shape[first] * shape[second])
    # `owners` has, per axis, the indices of the shapes that have its full size.
    if pattern == "alternating":
        for axis in sampler.shuffle(range(rank)):
            if shape[axis] == 1 and math.prod(shape) * 2 <= budget:
                shape[axis] = 2
        owners = [{axis % count} for axis in range(rank)]
        if sampler.draw_chance(3):
            owners = [owner | {0} for owner in owners]
    elif pattern == "random":
        subsets = [sampler.draw_int(1, 2**count - 1) for _ in shape]
        owners = [{index for index in range(count) if subset >> index & 1} for subset in subsets]
    else:
        kept_axes = {"channel": (rank - 1,), "outer": range(sampler.draw_int(0, rank))}.get(
            pattern, ()
        )
        # Squeeze-and-excitation blocks scale each channel of each batch entry.
        keeps_batch = pattern == "channel" and sampler.draw_chance(3)
        owners = [
            set(range(count - (axis not in kept_axes and not (keeps_batch and axis == 0))))
            for axis in range(rank)
        ]
    shapes = [
        [size if index in owner else 1 for size, owner in zip(shape, owners, strict=True)]
        for index in range(count)
    ]
    for each in shapes[1:]:
        drop_count = sampler.choose((rank, 0, 1, rank))
        while each[:1] == [1] and len(each) > rank - drop_count:
            del each[0]
    return sampler.shuffle(shapes)


def count_axis_runs(shapes: Sequence[Sequence[int]]) -> int:
    """The number of axes left once neighbours that broadcast alike are merged."""
    rank = max(map(len, shapes))
    columns = zip(*([1] * (rank - len(shape)) + list(shape) for shape in shapes), strict=True)
    patterns = ([size != 1 for size in column] for column in columns)
    return len(list(groupby(filter(any, patterns))))


def inject_axis_mismatch(sampler: Sampler, case: Case, core_rank: int = 0) -> Case | None:
    """Make x and y differ on an axis that is not one of their last `core_rank`."""
    x, y = case.inputs["x"], case.inputs["y"]
    axes = [axis for axis in range(-min(x.ndim, y.ndim), -core_rank) if x.shape[axis] > 1]
    if not axes:
        return None
    axis = sampler.choose(axes)
    # A multiple of the size is what a kernel that repeats a buffer would accept.
    return inject_axis_size(case, "y", axis, sampler.choose((x.shape[axis] + 1, 2 * x.shape[axis])))


def simplify_broadcast(case: Case, core_rank: int = 0) -> Iterator[Case]:
    """Drop or crop an axis of all inputs at once, other than their last `core_rank`."""
    for axis in range(-max(values.ndim for values in case.inputs.values()), -core_rank):
        inputs = {name: values for name, values in case.inputs.items() if values.ndim >= -axis}
        yield case.with_inputs(**{name: drop_axis(values, axis) for name, values in inputs.items()})
        yield from crop_axes(case, dict.fromkeys(inputs, axis))


def crop_axes(case: Case, axes: dict[str, int]) -> Iterator[Case]:
    """Shorten together the axes that must have one size or size 1. `axes` is by input name."""
    size = max(case.inputs[name].shape[axis] for name, axis in axes.items())
    lengths = {1, 2, 3, *(size - (size >> shift) for shift in range(1, size.bit_length()))}
    for length in sorted(length for length in lengths if length < size):
        for start in (0, size - length):
            yield case.with_inputs(
                **{
                    name: case.inputs[name].take(np.arange(start, start + length), axis)
                    for name, axis in axes.items()
                    if case.inputs[name].shape[axis] == size
                }
            )
