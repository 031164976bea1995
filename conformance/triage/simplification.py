"""The shrinker's passes. Each yields simpler variants of any op's case, simplest first."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Any

import numpy as np

from conformance.core.case import LOWERING_CHOICES, Case
from conformance.core.dtypes import DTYPES, is_inexact
from conformance.core.json_values import MAX_LISTED_ELEMENTS, REPEAT_PERIOD
from conformance.core.tensor import Quantization, Shape
from conformance.generation.axes import drop_axis
from conformance.generation.sequences import replace_item
from conformance.generation.values import make_ramp
from conformance.ops import get_op
from conformance.ops.spec import REQUIRED

# An axis of an input: (input name, axis).
_InputAxis = tuple[str, int]
# Above this element count each run is slow, so an axis is reduced by at least 1/16 at a time.
_COARSE_ELEMENTS, _COARSE_HALVINGS = 100_000, 4
_MAX_COUPLED_AXES = 6


def _list_smaller_integers(value: int, *, is_coarse: bool = False) -> list[int]:
    """Return integers between 0 and `value`, as a binary search from 0 would try them."""
    size = abs(value)
    shifts = range(1, size.bit_length())[: _COARSE_HALVINGS if is_coarse else None]
    candidates = [0, 1, 2, 3, *(size - (size >> shift) for shift in shifts)]
    candidates += [] if is_coarse else [size - 2]
    return [n if value > 0 else -n for n in dict.fromkeys(candidates) if 0 <= n < size]


def _get_integer_lists(case: Case) -> dict[str, list[int]]:
    return {
        name: value
        for name, value in case.attrs.items()
        if isinstance(value, list) and all(type(entry) is int for entry in value)
    }


def _reset_to_defaults(case: Case) -> Iterator[Case]:
    for name, value in case.lowering.items():
        if value != LOWERING_CHOICES[name][0]:
            yield replace(case, lowering={k: v for k, v in case.lowering.items() if k != name})
    if case.quantization:
        yield replace(case, quantization={})
    op = get_op(case.op)
    for name in op.get_explicit_attrs(case):
        if op.defaults[name] is not REQUIRED:
            yield case.with_attrs(**{name: op.defaults[name]})


def _index_quantization(per_axis: Quantization, index: int | slice) -> Quantization:
    fields: tuple[Any, Any] = per_axis
    return Quantization(*(field[index] for field in fields))


def _simplify_quantization(case: Case) -> Iterator[Case]:
    """All tensors change together, because their scales and zero points constrain each other."""
    per_tensor = {
        name: _index_quantization(each, 0)
        for name, each in case.quantization.items()
        if each.is_per_axis and each.scale
    }
    if per_tensor:
        yield replace(case, quantization=case.quantization | per_tensor)
    for field, plain in (("scale", 1.0), ("zero_point", 0)):
        changed = {
            name: each._replace(
                **{field: (plain,) * np.size(each.scale) if each.is_per_axis else plain}
            )
            for name, each in case.quantization.items()
        }
        yield replace(case, quantization=changed)
        if field == "zero_point" and get_op(case.op).takes_quantization:
            for name, each in changed.items():
                yield replace(case, quantization=case.quantization | {name: each})


def _remove_axis(case: Case) -> Iterator[Case]:
    """Axes are counted from the right, as broadcasting aligns them."""
    lists = _get_integer_lists(case)
    data = case.inputs[get_op(case.op).get_data_name(case)]
    for axis in range(-max((data.ndim, *map(len, lists.values()))), 0):
        sliced = {
            name: drop_axis(array, axis)
            for name, array in case.inputs.items()
            if array.ndim == data.ndim >= -axis
        }
        shorter = {k: np.delete(v, axis).tolist() for k, v in lists.items() if len(v) >= -axis}
        yield case.with_inputs(**sliced).with_attrs(**shorter)


def _slice_inputs(case: Case, slices: Mapping[_InputAxis, slice]) -> Case:
    """Return `case` with views of its inputs, and per-axis quantization sliced to match."""
    inputs, quantization = dict(case.inputs), dict(case.quantization)
    for (name, axis), kept in slices.items():
        inputs[name] = inputs[name][(*[slice(None)] * axis, kept)]
        if axis == 0 and name in quantization and quantization[name].is_per_axis:
            quantization[name] = _index_quantization(quantization[name], kept)
    return replace(case, inputs=inputs, quantization=quantization)


def _crop_axis(case: Case) -> Iterator[Case]:
    for name, array in case.inputs.items():
        for axis, size in enumerate(array.shape):
            if size == 0:
                grown = make_plain_data(array.dtype, tuple(replace_item(array.shape, axis, 1)))
                yield case.with_inputs(**{name: grown})
                ones = {k: [n or 1 for n in v] for k, v in _get_integer_lists(case).items()}
                yield case.with_inputs(**{name: grown}).with_attrs(**ones)
            is_coarse = array.size > _COARSE_ELEMENTS
            for length in filter(None, _list_smaller_integers(size, is_coarse=is_coarse)):
                for axes in _list_coupled_axes(case, (name, axis)):
                    yield _slice_inputs(case, dict.fromkeys(axes, slice(length)))
                cropped = _slice_inputs(case, {(name, axis): slice(length)})
                yield from _rescale_attribute_entry(cropped, size, length)
                if not is_coarse:
                    yield _slice_inputs(case, {(name, axis): slice(size - length, size)})


def _list_coupled_axes(case: Case, first: _InputAxis) -> list[tuple[_InputAxis, ...]]:
    """Return the sets of equally long axes that may have to be cropped together with `first`."""
    size = case.inputs[first[0]].shape[first[1]]
    others = [
        (name, axis)
        for name, array in case.inputs.items()
        for axis, length in enumerate(array.shape)
        if length == size and (name, axis) != first
    ]
    subsets = [(), tuple(other for other in others if other[1] == first[1]), tuple(others)]
    if len(others) <= _MAX_COUPLED_AXES and len(case.inputs) > 1:
        subsets += [*combinations(others, 1), *combinations(others, 2)]
    return [(first, *subset) for subset in dict.fromkeys(subsets)]


def _rescale_attribute_entry(case: Case, size: int, length: int) -> Iterator[Case]:
    """Adapt one attribute entry to an axis that was cropped from `size` to `length`."""
    for name, entries in _get_integer_lists(case).items():
        for index, entry in enumerate(entries):
            scaled = int(entry * length / size)
            if entry >= size or entry < 0 or len(entries) <= 2:
                for value in {scaled, entry + size - length if entry < 0 else scaled}:
                    yield case.with_attrs(**{name: replace_item(entries, index, value)})


def _iter_smaller_values(value: Any, *, is_entry: bool = False) -> Iterator[Any]:
    """Yield copies of an attribute value, of any nesting depth, with one number simplified."""
    if isinstance(value, list | tuple):
        for index, entry in enumerate(value):
            for smaller in _iter_smaller_values(entry, is_entry=True):
                yield replace_item(value, index, smaller)
    elif type(value) is int:
        # An entry may be a size, and a size of 1 is simpler than an empty axis.
        yield from _list_smaller_integers(value) or [1] * is_entry
    elif type(value) is float:
        yield 1.0


def _reduce_attribute(case: Case) -> Iterator[Case]:
    for name, value in case.attrs.items():
        yield from (case.with_attrs(**{name: each}) for each in _iter_smaller_values(value))
    # Entries of opposite sign, such as a crop and the padding that cancels it, change together.
    lists = _get_integer_lists(case).items()
    for (first, negatives), (second, positives) in product(lists, repeat=2):
        for index, (negative, positive) in enumerate(zip(negatives, positives, strict=False)):
            for value in _list_smaller_integers(negative) if negative < 0 < positive else ():
                reduced: dict[str, Any] = {
                    first: replace_item(negatives, index, value),
                    second: replace_item(positives, index, max(positive + negative - value, 0)),
                }
                yield case.with_attrs(**reduced)


def make_plain_data(dtype: np.dtype, shape: Shape) -> np.ndarray:
    """Return a ramp. A large one repeats, so that a case file stores only one period."""
    count = math.prod(shape)
    period = REPEAT_PERIOD if count > MAX_LISTED_ELEMENTS else count
    return repeat_values(make_ramp(dtype, period), shape)


def repeat_values(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return an array of `shape` that repeats `values` in row-major order."""
    count = math.prod(shape)
    return np.tile(values.ravel(), -(-count // max(values.size, 1)))[:count].reshape(shape)


def _simplify_dtype(case: Case) -> Iterator[Case]:
    data_name = get_op(case.op).get_data_name(case)
    current = case.inputs[data_name].dtype
    same_dtype = tuple(name for name, array in case.inputs.items() if array.dtype == current)
    for dtype in list(DTYPES.values())[:4]:
        if dtype == current:
            return
        for names in dict.fromkeys((same_dtype, (data_name,), tuple(case.inputs))):
            yield case.with_inputs(
                **{name: make_plain_data(dtype, case.inputs[name].shape) for name in names}
            )


def _simplify_values(case: Case) -> Iterator[Case]:
    data_name = get_op(case.op).get_data_name(case)
    for name, array in case.inputs.items():
        ramp = make_plain_data(array.dtype, array.shape)
        zeros = np.zeros(array.shape, array.dtype)
        plain, *others = [ramp] if name == data_name else [zeros, np.ones_like(zeros), ramp]
        yield from (case.with_inputs(**{name: values}) for values in (plain, *others))
        if array.size > MAX_LISTED_ELEMENTS:
            continue
        if is_inexact(array.dtype):
            with np.errstate(invalid="ignore"):
                rounded = np.asarray(np.rint(array))
            yield case.with_inputs(**{name: rounded})
        for block_count in (2, 4, 8, 16)[: array.size.bit_length() if array.size > 1 else 0]:
            for block in np.array_split(np.arange(array.size), block_count):
                changed = array.copy()
                changed.flat[block] = plain.flat[block]
                yield case.with_inputs(**{name: changed})


SHRINK_PASSES: tuple[Callable[[Case], Iterable[Case]], ...] = (
    _reset_to_defaults,
    lambda case: get_op(case.op).simplify(case),
    _remove_axis,
    _reduce_attribute,
    _crop_axis,
    _simplify_dtype,
    _simplify_quantization,
    _simplify_values,
)
