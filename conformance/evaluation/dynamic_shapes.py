"""Selects the dynamic axes of a case with `shapes: dynamic`, for every op and for graphs.

An axis of a fed data input is dynamic if the case stays valid when that axis grows, alone or
with the other axes of its size. The grown shapes are XLA's bounds and LiteRT's other size.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from conformance.core.case import DYNAMIC_AXIS_GROWTH, MAX_ELEMENTS, Case
from conformance.core.tensor import Shape, extend_array
from conformance.graphs.analysis import make_call
from conformance.graphs.bounds import TensorBounds
from conformance.ops import get_op

# An axis must be valid at each increment, which excludes coincidences such as a broadcast axis
# that reaches the other operand's size. The last increment gives the bound.
_INCREMENTS = range(1, DYNAMIC_AXIS_GROWTH + 1)
# A tensor may grow by this factor, and in any case to this many elements.
_MAX_GROWTH_FACTOR = 4
_MIN_ELEMENT_BUDGET = 4096

_Axes = set[tuple[str, int]]


class _Summary(NamedTuple):
    shapes: dict[str, Shape]
    # The true boolean features of each node, as (output name, feature). They mark special cases,
    # which a runtime may not support, so growth must not add any.
    flags: set[tuple[str, str]]


def compute_bounds(case: Case) -> dict[str, Shape]:
    """Return the upper bound on the shape of each fed input of `case` that has a dynamic axis.

    Args:
        case: A valid case. Without `shapes: dynamic`, the result is empty.
    """
    if case.get_choice("shapes") != "dynamic":
        return {}
    sizes = {(name, i): n for name, x in case.fed_inputs.items() for i, n in enumerate(x.shape)}
    original = _summarize_case(case, {})
    dynamic_axes: _Axes = set()
    for axis, size in sizes.items():
        if axis in dynamic_axes or not _is_data_dependent(case, axis[0]):
            continue
        same_size = {other for other in sizes if sizes[other] == size}
        same_index = {other for other in same_size if other[1] == axis[1]}
        for group in dict.fromkeys(map(frozenset, ({axis}, same_index, same_size))):
            grown = (_grow_shapes(case, dynamic_axes | group, n) for n in _INCREMENTS)
            if all(_is_valid_at(case, bounds, original) for bounds in grown):
                dynamic_axes |= group
                break
    bounds = _grow_shapes(case, dynamic_axes, _INCREMENTS[-1])
    # A tensor that is empty even at its bound has no buffer in which XLA could store its sizes.
    is_empty = any(0 in shape for shape in _summarize_case(case, bounds).shapes.values())
    return {} if is_empty else bounds


def _is_data_dependent(case: Case, name: str) -> bool:
    """Whether the input `name` is data or indices. Weights grow only to match one of those."""
    return case.is_graph or name == get_op(case.op).get_data_name(case) or "indices" in name


def _grow_shapes(case: Case, axes: _Axes, increment: int) -> dict[str, Shape]:
    names = {name for name, _ in axes}
    return {
        name: tuple(size + increment * ((name, i) in axes) for i, size in enumerate(x.shape))
        for name, x in case.inputs.items()
        if name in names
    }


def _is_valid_at(case: Case, bounds: Mapping[str, Shape], original: _Summary) -> bool:
    """Whether `case` is valid at `bounds`, with the ranks and about the sizes of `original`."""

    def fit_budget(shapes: Mapping[str, Shape]) -> bool:
        return all(
            math.prod(shape) <= _get_budget(original.shapes[name]) for name, shape in shapes.items()
        )

    if not fit_budget(bounds):
        return False
    try:
        grown = _summarize_case(case, bounds)
    except ValueError:
        return False
    same_ranks = all(len(shape) == len(original.shapes[k]) for k, shape in grown.shapes.items())
    return same_ranks and grown.flags <= original.flags and fit_budget(grown.shapes)


def _get_budget(shape: Shape) -> int:
    return min(max(_MAX_GROWTH_FACTOR * math.prod(shape), _MIN_ELEMENT_BUDGET), MAX_ELEMENTS)


def _summarize_case(case: Case, bounds: Mapping[str, Shape]) -> _Summary:
    """Infer every node of `case`, with its inputs extended to `bounds`."""
    arrays = case.inputs | {name: extend_array(case.inputs[name], n) for name, n in bounds.items()}
    tensors = {name: TensorBounds(x, case.quantization.get(name)) for name, x in arrays.items()}
    flags = set()
    for node in case.nodes:
        op = get_op(node.op)
        call = (
            make_call(node, tensors, (), {}, case.quantization.get(node.output))
            if case.is_graph
            else replace(case, inputs=arrays)
        )
        dtype, shape, quantization = op.infer_type(call)
        if bounds and math.prod(shape) > MAX_ELEMENTS:
            raise ValueError(f"the output of {node.op} would have the shape {list(shape)}")
        tensors[node.output] = TensorBounds(
            np.broadcast_to(np.zeros((), dtype), shape), quantization
        )
        data = call.inputs[op.get_data_name(call)]
        flags |= {
            (node.output, feature.name)
            for feature in op.features
            if feature.value_type is bool and feature.compute(call, data, shape)
        }
    return _Summary({name: tensor.shape for name, tensor in tensors.items()}, flags)
