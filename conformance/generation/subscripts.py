"""The attributes of `strided_slice` as a list of entries, for sampling and editing."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from conformance.generation.axes import draw_axis
from conformance.generation.extremes import (
    INT32_MAX,
    draw_extreme_size,
)
from conformance.generation.padding import draw_fast_path_axes
from conformance.generation.sampler import Sampler

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


class SliceEntry(NamedTuple):
    begin: int = 0
    end: int = 0
    stride: int = 1
    begin_mask: bool = False
    end_mask: bool = False
    ellipsis_mask: bool = False
    new_axis_mask: bool = False
    shrink_axis_mask: bool = False

    @property
    def kind(self) -> str:
        if self.ellipsis_mask or self.new_axis_mask:
            return "ellipsis" if self.ellipsis_mask else "new_axis"
        return "index" if self.shrink_axis_mask else "range"


WHOLE_AXIS = SliceEntry(begin_mask=True, end_mask=True)


def encode_entries(entries: Sequence[SliceEntry]) -> dict[str, Any]:
    begin, end, strides, *flags = ([entry[i] for entry in entries] for i in range(8))
    masks = (sum(flag << i for i, flag in enumerate(column)) for column in flags)
    return {"begin": begin, "end": end, "strides": strides, **dict(zip(MASKS, masks, strict=True))}


def decode_entries(attrs: Mapping[str, Any]) -> list[SliceEntry]:
    masks = [attrs[name] for name in MASKS]
    return [
        SliceEntry(begin, end, stride, *[mask >> i & 1 == 1 for mask in masks])
        for i, (begin, end, stride) in enumerate(
            zip(attrs["begin"], attrs["end"], attrs["strides"], strict=False)
        )
    ]


def map_entries_to_axes(entries: Sequence[SliceEntry], rank: int) -> dict[int, int]:
    """Map the index of each range or index entry to its axis, for an input of `rank`."""
    kinds = [entry.kind for entry in entries]
    axis_entries = [i for i, kind in enumerate(kinds) if kind in ("range", "index")]
    ellipsis = kinds.index("ellipsis") if "ellipsis" in kinds else len(kinds)
    return {
        i: n if i < ellipsis else rank - len(axis_entries) + n for n, i in enumerate(axis_entries)
    }


def draw_entries(sampler: Sampler, shape: Sequence[int]) -> list[SliceEntry]:
    shrinks = sampler.draw_feature("shrinks", (False, False, True))
    backwards = sampler.draw_feature("negative_stride", (False, False, True))
    skips = sampler.draw_feature("skips", (False, True))
    entries = [
        _draw_index(sampler, n)
        if shrinks and n and sampler.draw_chance(2)
        else _draw_range(sampler, n, backwards and not sampler.draw_chance(3), skips)
        for n in shape
    ]
    # Independent ranges would rarely keep whole axes, or produce a large output.
    is_regular = len(shape) > 0 and (sampler.fast_path or sampler.extent == "large")
    if is_regular and sampler.draw_stratified("regular_slice", (False, True, True, True)):
        return _draw_regular_entries(sampler, shape)
    first = sampler.draw_int(0, len(shape))
    if sampler.draw_feature("ellipsis", (False, False, False, True)):
        entries[first : sampler.draw_int(first, len(shape))] = [
            _draw_axisless_entry(sampler, "ellipsis_mask")
        ]
    elif sampler.draw_feature("omits_axes", [False] * 5 + [True]):
        del entries[first:]
    for _ in range(sampler.draw_feature("new_axes", (0, 0, 0, 0, 0, 0, 1, 1, 2))):
        entries.insert(
            sampler.draw_int(0, len(entries)), _draw_axisless_entry(sampler, "new_axis_mask")
        )
    return entries


def _draw_range(sampler: Sampler, n: int, backwards: bool, skips: bool) -> SliceEntry:
    stride = sampler.choose((2, 1, 2, 3, sampler.draw_int(1, n + 1))) if skips else 1
    if skips and sampler.draw_chance(30):
        stride = draw_extreme_size(sampler)
    first = sampler.choose((0, sampler.draw_int(0, n // 2), sampler.draw_int(0, max(n - 1, 0))))
    last = sampler.choose((n - 1, sampler.draw_int(first, max(n - 1, first))))
    low, high = (first - 1, last) if backwards else (first, last + 1)
    begin, end = (
        _draw_bound(sampler, low, n, first == 0, -1),
        _draw_bound(sampler, high, n, last >= n - 1, 1),
    )
    if backwards != sampler.draw_chance(40):
        begin, end = end, begin
    return SliceEntry(
        begin, end, -stride if backwards else stride, sampler.draw_chance(5), sampler.draw_chance(5)
    )


def _draw_regular_entries(sampler: Sampler, shape: Sequence[int]) -> list[SliceEntry]:
    """Draw a slice as models have it: one pattern on some axes, and the other axes whole."""
    styles = ("subsample",) * 4 + ("crop", "crop", "split", "split", "flip", "flip", "index")
    style = sampler.draw_stratified("style", styles)
    if style in ("subsample", "crop") and sampler.draw_chance(2):
        axes = draw_fast_path_axes(sampler, len(shape))
    else:
        axes = [draw_axis(sampler, len(shape))]
    uses_masks, offset = sampler.draw_chance(2), sampler.choose((0, 0, 1))
    stride = sampler.choose((2, 2, 2, 2, 2, 3, 4, -2))
    entries = []
    for axis, n in enumerate(shape):
        entry = SliceEntry(0, n)
        if axis not in axes or n == 0:
            pass
        elif style == "index":
            entry = _draw_index(sampler, n)
        elif style == "crop":
            margin = min(sampler.draw_int(1, 1 + n // 64), (n - 1) // 2)
            entry = SliceEntry(margin * sampler.draw_int(0, 1), n - margin)
        elif style == "split":
            length = max(n // sampler.choose((2, 2, 3, 4)), 1)
            begin = length * sampler.draw_int(0, n // length - 1)
            entry = SliceEntry(begin, begin + length)
        elif style == "subsample" and stride > 0:
            entry = SliceEntry(min(offset, n - 1), n, stride)
        else:
            entry = SliceEntry(-1, -n - 1, -1 if style == "flip" else stride, end_mask=uses_masks)
        if uses_masks and entry.kind == "range" and entry.stride > 0:
            entry = entry._replace(begin_mask=entry.begin == 0, end_mask=entry.end == n)
        entries.append(entry)
    return entries


def _draw_bound(sampler: Sampler, index: int, n: int, at_edge: bool, outward: int) -> int:
    """Encode `index` in [-1, n], possibly as a negative or an out-of-range bound."""
    if at_edge and sampler.draw_chance(3):
        far = INT32_MAX if outward > 0 else -INT32_MAX - 1
        extreme = max(draw_extreme_size(sampler), n + 1) * outward
        return sampler.choose(((n + 1) * outward, (n + 5) * outward, far, extreme))
    return index - n if index < 0 or (index < n and sampler.draw_chance(3)) else index


def _draw_index(sampler: Sampler, n: int) -> SliceEntry:
    index = sampler.draw_int(0, n - 1) - (n if sampler.draw_chance(3) else 0)
    if not sampler.draw_feature("ignored_bits", [False] * 5 + [True]):
        return SliceEntry(index, index + 1, shrink_axis_mask=True)
    ignored = (
        sampler.draw_signed(n),
        sampler.draw_int(1, 2),
        sampler.draw_chance(2),
        sampler.draw_chance(2),
    )
    return SliceEntry(index, *ignored, shrink_axis_mask=True)


def _draw_axisless_entry(sampler: Sampler, mask: str) -> SliceEntry:
    """Draw an ellipsis or a new axis. Its other fields are ignored, so they may be arbitrary."""
    entry = SliceEntry()
    if sampler.draw_feature("ignored_bits", [False] * 5 + [True]):
        ignored_masks = MASKS[:2] + MASKS[MASKS.index(mask) + 1 :]
        noise: dict[str, Any] = {sampler.choose(ignored_masks): True}
        entry = SliceEntry(
            sampler.draw_signed(3), sampler.draw_signed(3), sampler.choose((1, 2, -1)), **noise
        )
    flag: dict[str, Any] = {mask: True}
    return entry._replace(**flag)
