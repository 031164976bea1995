"""Python's slice notation encoded in lists and bit masks, following TensorFlow's StridedSlice."""

from collections.abc import Sequence
from types import EllipsisType

import numpy as np

from reference_ops._constraints import Shape, require

Entry = EllipsisType | None | int | slice

# The masks are signed 32-bit integers.
MAX_ENTRIES = 31


def strided_slice(
    x: np.ndarray,
    *,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> np.ndarray:
    """`x[begin[0]:end[0]:strides[0], ...]`, where bit i of a mask changes what entry i means."""
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return x[build_subscript(x.shape, begin, end, strides, *masks)].copy()


def build_subscript(
    shape: Shape,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> tuple[Entry, ...]:
    """Return the equivalent NumPy subscript for an input of `shape`."""
    require(
        len(begin) == len(end) == len(strides) <= MAX_ENTRIES,
        "entry_count",
        f"begin, end and strides must have one length, of at most {MAX_ENTRIES}",
    )
    require(ellipsis_mask & (ellipsis_mask - 1) == 0, "two_ellipses", "at most one ellipsis")

    def parse_entry(i: int) -> Entry:
        bit = 1 << i
        if ellipsis_mask & bit:
            return ...
        if new_axis_mask & bit:
            return None
        require(strides[i] != 0, "zero_stride", "a stride must not be 0")
        if shrink_axis_mask & bit:
            require(strides[i] > 0, "shrink_stride", "a shrunk axis needs a positive stride")
            return begin[i]
        start = None if begin_mask & bit else begin[i]
        stop = None if end_mask & bit else end[i]
        return slice(start, stop, strides[i])

    entries = [parse_entry(i) for i in range(len(begin))]
    if ... not in entries:
        # This also keeps a result of rank 0 an array.
        entries.append(...)
    require_entries_in_range(entries, shape)
    return tuple(entries)


def require_entries_in_range(entries: Sequence[Entry], shape: Shape) -> None:
    """Entries before the ellipsis take the leading axes, and those after it the trailing ones."""
    on_axes = [entry for entry in entries if entry is not None]
    require(len(on_axes) - 1 <= len(shape), "too_many_entries", "more entries than x has axes")
    ellipsis = on_axes.index(...)
    for i, entry in enumerate(on_axes):
        if not isinstance(entry, slice | EllipsisType):
            n = shape[i if i < ellipsis else i - len(on_axes)]
            require(-n <= entry < n, "index_out_of_range", f"size {n} has no index {entry}")


def infer_shape(
    x: np.ndarray,
    *,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Shape:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return x[build_subscript(x.shape, begin, end, strides, *masks)].shape
