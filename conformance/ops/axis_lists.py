"""Invalid and simpler cases of the ops that take a list `axes` of distinct axes of `x`."""

from collections.abc import Iterator

from conformance.core.case import Case
from conformance.generation.axes import draw_axis_alias, draw_invalid_axis, drop_axis, renumber_axes
from conformance.generation.sampler import Sampler


def _inject_axis_out_of_range(sampler: Sampler, case: Case) -> Case:
    axis = draw_invalid_axis(sampler, case.inputs["x"].ndim)
    return case.with_attrs(axes=[*case.attrs["axes"][1:], axis])


def _inject_repeated_axis(sampler: Sampler, case: Case) -> Case | None:
    if not (axes := case.attrs["axes"]):
        return None
    duplicate = draw_axis_alias(sampler, sampler.choose(axes), case.inputs["x"].ndim)
    return case.with_attrs(axes=[*axes, duplicate])


AXIS_LIST_INVALIDATORS = {
    "axis_out_of_range": _inject_axis_out_of_range,
    "repeated_axis": _inject_repeated_axis,
}


def simplify_axis_list(case: Case) -> Iterator[Case]:
    """Yield `case` without each axis of `x`, then without each entry of `axes`."""
    x, axes = case.inputs["x"], case.attrs["axes"]
    for axis in range(x.ndim):
        smaller = case.with_inputs(x=drop_axis(x, axis))
        yield smaller.with_attrs(axes=renumber_axes(axes, axis, x.ndim))
    for index in range(len(axes)):
        yield case.with_attrs(axes=[*axes[:index], *axes[index + 1 :]])
