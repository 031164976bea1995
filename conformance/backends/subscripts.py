"""Converts the attributes of `strided_slice` to a subscript, for runtimes without masks."""

from collections.abc import Sequence
from typing import Any


def build_subscript(
    begin: Sequence[int], end: Sequence[int], strides: Sequence[int], **masks: int
) -> tuple[Any, ...]:
    def build_entry(i: int) -> Any:
        set_masks = {name for name, mask in masks.items() if mask >> i & 1}
        if "ellipsis_mask" in set_masks:
            return ...
        if "new_axis_mask" in set_masks:
            return None
        if "shrink_axis_mask" in set_masks:
            return begin[i]
        start = None if "begin_mask" in set_masks else begin[i]
        return slice(start, None if "end_mask" in set_masks else end[i], strides[i])

    return tuple(map(build_entry, range(len(begin))))
