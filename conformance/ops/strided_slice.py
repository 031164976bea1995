"""Specification of `strided_slice`: generator, invalid cases and features."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from conformance.core.case import Case
from conformance.generation.axes import drop_axis
from conformance.generation.extremes import (
    INT32_MAX,
    draw_excess,
    draw_int32_outside,
)
from conformance.generation.padding import inject_wrong_entry_count
from conformance.generation.sampler import Sampler
from conformance.generation.sequences import replace_item
from conformance.generation.subscripts import (
    WHOLE_AXIS,
    SliceEntry,
    decode_entries,
    draw_entries,
    encode_entries,
    map_entries_to_axes,
)
from conformance.ops import register_op
from conformance.ops.features import INDEX_DTYPE, Feature
from conformance.ops.spec import OpSpec
from reference_ops.strided_slice import infer_shape, strided_slice

# An entry, and the size of its axis; None for an ellipsis or a new axis.
SizedEntry = tuple[SliceEntry, int | None]


def generate_case(sampler: Sampler) -> Case:
    x = sampler.draw_data(sampler.draw_dtype(), sampler.draw_shape(sampler.draw_rank()))
    attrs = encode_entries(draw_entries(sampler, x.shape))
    return sampler.build_case("strided_slice", {"x": x}, "index_dtype", **attrs)


def get_sized_entries(x: np.ndarray, attrs: dict[str, Any]) -> list[SizedEntry]:
    entries = decode_entries(attrs)
    axes = map_entries_to_axes(entries, x.ndim)
    return [(entry, x.shape[axes[i]] if i in axes else None) for i, entry in enumerate(entries)]


@lru_cache(maxsize=1)
def _group_entries(case: Case) -> dict[str, list[tuple[SliceEntry, int]]]:
    """Group the entries by kind. Cached, because every feature calls it for the same case."""
    kinds: dict[str, list[tuple[SliceEntry, int]]] = {
        kind: [] for kind in ("range", "index", "ellipsis", "new_axis")
    }
    for entry, n in get_sized_entries(case.inputs["x"], case.attrs):
        kinds[entry.kind].append((entry, n or 0))
    return kinds


def _make_entry_invalidator(
    make_entry: Callable[[Sampler, int], SliceEntry],
) -> Callable[[Sampler, Case], Case | None]:
    def inject_entry(sampler: Sampler, case: Case) -> Case | None:
        sized = get_sized_entries(case.inputs["x"], case.attrs)
        if not (options := [(i, n) for i, (_, n) in enumerate(sized) if n]):
            return None
        index, n = sampler.choose(options)
        entries = replace_item([entry for entry, _ in sized], index, make_entry(sampler, n))
        return case.with_attrs(**encode_entries(entries))

    return inject_entry


def _make_index_entry(index: int, stride: int = 1) -> SliceEntry:
    return SliceEntry(index, min(index + stride, INT32_MAX), stride, shrink_axis_mask=True)


def _inject_two_ellipses(sampler: Sampler, case: Case) -> Case:
    entries = [entry for entry in decode_entries(case.attrs) if not entry.ellipsis_mask]
    for _ in range(2):
        entries.insert(sampler.draw_int(0, len(entries)), SliceEntry(ellipsis_mask=True))
    return case.with_attrs(**encode_entries(entries))


def _simplify_case(case: Case) -> Iterator[Case]:
    x, entries = case.inputs["x"], decode_entries(case.attrs)
    axes = map_entries_to_axes(entries, x.ndim)
    for axis in set(range(x.ndim)) - set(axes.values()):
        yield case.with_inputs(x=drop_axis(x, axis))
    for i, entry in enumerate(entries):
        shorter = case.with_attrs(**encode_entries(entries[:i] + entries[i + 1 :]))
        if 0 <= axes.get(i, -1) < x.ndim:
            yield shorter.with_inputs(x=drop_axis(x, axes[i]))
        yield shorter
        simplified = (
            entry._replace(begin_mask=False),
            entry._replace(end_mask=False),
            SliceEntry(0, 1),
        )
        yield from (
            case.with_attrs(**encode_entries(replace_item(entries, i, new))) for new in simplified
        )


def has_empty_ellipsis(x: np.ndarray, attrs: dict[str, Any]) -> bool:
    if not attrs["ellipsis_mask"]:
        return False
    entries = decode_entries(attrs)
    return (
        any(e.ellipsis_mask for e in entries[:-1])
        and len(map_entries_to_axes(entries, x.ndim)) == x.ndim
    )


def _make_entry_feature(
    name: str, description: str, kind: str, test: Callable[[SliceEntry, int], bool]
) -> Feature:
    return Feature(
        name,
        bool,
        description,
        lambda case, x, shape: any(test(*e) for e in _group_entries(case)[kind]),
    )


def _is_clamped(entry: SliceEntry, n: int) -> bool:
    bounds = (entry.begin, entry.begin_mask), (entry.end, entry.end_mask)
    return any(not masked and not -n <= index <= n for index, masked in bounds)


def _has_ignored_bits(case: Case, x: np.ndarray, shape: object) -> bool:
    kinds = _group_entries(case)
    return any(sum(e[3:]) > 1 for kind in kinds if kind != "range" for e, _ in kinds[kind])


def _has_negative_begin(case: Case, x: np.ndarray, shape: object) -> bool:
    kinds = _group_entries(case)
    return any(entry.begin < 0 for entry, _ in (*kinds["range"], *kinds["index"]))


def _omits_axes(case: Case, x: np.ndarray, shape: object) -> bool:
    kinds = _group_entries(case)
    return not kinds["ellipsis"] and len(kinds["range"]) + len(kinds["index"]) < x.ndim


register_op(
    OpSpec(
        name="strided_slice",
        family="indexing",
        reference=strided_slice,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "entry_count": lambda sampler, case: inject_wrong_entry_count(
                sampler, case, sampler.choose(("begin", "end", "strides")), 1
            ),
            "two_ellipses": _inject_two_ellipses,
            "zero_stride": _make_entry_invalidator(lambda sampler, n: SliceEntry(0, n, 0)),
            "shrink_stride": _make_entry_invalidator(
                lambda sampler, n: _make_index_entry(sampler.draw_int(0, n - 1), -1)
            ),
            "too_many_entries": lambda sampler, case: case.with_attrs(
                **encode_entries(
                    [WHOLE_AXIS] * (case.inputs["x"].ndim + min(draw_excess(sampler), 9))
                )
            ),
            "index_out_of_range": _make_entry_invalidator(
                lambda sampler, n: _make_index_entry(draw_int32_outside(sampler, -n, n - 1))
            ),
        },
        simplify=_simplify_case,
        features=(
            Feature(
                "entries",
                int,
                "the length of `begin`",
                lambda case, x, shape: len(case.attrs["begin"]),
            ),
            Feature(
                "new_axes",
                int,
                "how many axes are added",
                lambda case, x, shape: len(_group_entries(case)["new_axis"]),
            ),
            Feature("input_rank", int, "the data's rank", lambda case, x, shape: x.ndim),
            Feature(
                "empty_ellipsis",
                bool,
                "an ellipsis stands for no axis, and entries follow it",
                lambda case, x, shape: has_empty_ellipsis(x, case.attrs),
                includes_invalid=True,
            ),
            Feature(
                "ends_in_new_axis",
                bool,
                "the last entry is a new axis",
                lambda case, x, shape: (
                    [e.kind for e in decode_entries(case.attrs)[-1:]] == ["new_axis"]
                ),
            ),
            _make_entry_feature(
                "ellipsis", "an entry is an ellipsis", "ellipsis", lambda e, n: True
            ),
            _make_entry_feature("shrinks", "an entry is an index", "index", lambda e, n: True),
            _make_entry_feature(
                "masked_index",
                "an index has its begin_mask bit",
                "index",
                lambda e, n: e.begin_mask,
            ),
            _make_entry_feature(
                "negative_stride", "a range runs backwards", "range", lambda e, n: e.stride < 0
            ),
            _make_entry_feature(
                "skips", "a range skips elements", "range", lambda e, n: abs(e.stride) > 1
            ),
            Feature("negative_begin", bool, "an entry begins from the back", _has_negative_begin),
            _make_entry_feature("clamps", "a range reaches past its axis", "range", _is_clamped),
            Feature(
                "omits_axes", bool, "the last axes have no entry, nor an ellipsis", _omits_axes
            ),
            Feature(
                "ignored_bits", bool, "an entry has a mask bit that it ignores", _has_ignored_bits
            ),
            Feature(
                "negative_end",
                bool,
                "an entry of `end` is negative",
                lambda case, x, shape: min(case.attrs["end"], default=0) < 0,
            ),
            INDEX_DTYPE,
        ),
    )
)
