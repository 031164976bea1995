"""Minimal edits of a case, for call sequences. The caller validates the edited case."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from conformance.core.case import OUTPUT, Case
from conformance.generation.sampler import MAX_LENGTH
from conformance.generation.sequences import replace_item
from conformance.ops import get_op

# Returns an integer between its two arguments, inclusive.
DrawInt = Callable[[int, int], int]


def _choose_option[T](draw_int: DrawInt, options: Sequence[T]) -> T:
    return options[draw_int(0, len(options) - 1)]


def edit_attribute(case: Case, draw_int: DrawInt) -> Case:
    """Return `case` with one attribute, or one entry of a list attribute, changed."""
    if not case.attrs:
        return case
    name = _choose_option(draw_int, list(case.attrs))
    value = case.attrs[name]
    if not isinstance(value, str):
        return case.with_attrs(**{name: _edit_value(value, draw_int)})
    if OUTPUT in case.quantization:
        # The output's scale is calibrated for the result of this mode.
        return case
    return case.with_attrs(
        **{name: _choose_option(draw_int, get_op(case.op).modes.get(name, [value]))}
    )


def _edit_value(value: Any, draw_int: DrawInt) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, int) and abs(value) < MAX_LENGTH:
        return value + _choose_option(draw_int, (1, -1))
    if isinstance(value, float):
        return value / 2
    if not isinstance(value, list | tuple) or not value:
        return value
    index, other = (draw_int(0, len(value) - 1) for _ in range(2))
    if value[index] != value[other] and draw_int(0, 1):
        return replace_item(replace_item(value, index, value[other]), other, value[index])
    return replace_item(value, index, _edit_value(value[index], draw_int))


def edit_elements(case: Case, draw_int: DrawInt) -> Case:
    """Return `case` with the tail or one element of one input changed.

    New values come from another row of the same column, so indices stay within their range.
    """
    name = _choose_option(draw_int, list(case.inputs))
    original = case.inputs[name]
    row_length = original.shape[-1] if original.ndim > 1 else 1
    if original.size <= row_length:
        return case
    size, values = original.size, original.flatten()
    index = draw_int(0, size - 1)
    start, stop = _choose_option(
        draw_int, ((size - 1, size), (max(index, 1), size), (index, index + 1))
    )
    shift = row_length * draw_int(1, size // row_length - 1)
    values[start:stop] = np.roll(values, shift)[start:stop]
    return case.with_inputs(**{name: values.reshape(original.shape)})


def edit_axis_length(case: Case, draw_int: DrawInt) -> Case:
    """Return `case` with one axis of one input shorter by one element."""
    name = _choose_option(draw_int, list(case.inputs))
    values = case.inputs[name]
    if not (axes := [axis for axis, length in enumerate(values.shape) if length > 1]):
        return case
    return case.with_inputs(**{name: np.delete(values, -1, _choose_option(draw_int, axes))})
