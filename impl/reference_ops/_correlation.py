"""The sums of products of `conv2d` and `conv2d_transpose`, in the dtype of the filters."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from reference_ops._windows import WindowAxis

# The windows of one block have this many elements, or as many as the filters if that is more.
_BLOCK_ELEMENTS = 1 << 19


class _AxisBlock(NamedTuple):
    """Tap t of the block's window w reads the input at `indices[w * stride + t * dilation]`."""

    outputs: slice
    indices: np.ndarray
    stride: int
    dilation: int


@np.errstate(over="ignore", invalid="ignore")
def correlate_windows(x: np.ndarray, filters: np.ndarray, axes: Sequence[WindowAxis]) -> np.ndarray:
    """Sum each NHWC window of `x` times `filters`, `[out, height, width, in / groups]`.

    `axes` has the geometry of the height and the width.
    """
    channel_count, group_count = len(filters), x.shape[3] // filters.shape[3]
    total = np.empty((len(x), *(axis.output_size for axis in axes), channel_count), filters.dtype)
    if not total.size:
        return total
    block_elements = max(_BLOCK_ELEMENTS, filters.size)
    window_count = block_elements // (filters[0].size * group_count)
    is_depthwise = channel_count == group_count == x.shape[3]
    blocks = _gather_window_blocks(x, axes, window_count, filters.dtype, is_depthwise)
    if is_depthwise:
        # With columns and channels as one axis, the inner loop is as long as a row.
        weights = np.tile(filters[..., 0].transpose(1, 2, 0), min(total.shape[2], window_count))
        for block, windows in blocks:
            sums = total[block].reshape(*windows.shape[:2], -1, copy=False)
            lines = windows.transpose(0, 1, 3, 4, 2, 5).reshape(
                *sums.shape[:2], *weights.shape[:2], -1
            )
            np.einsum("nhijk,ijk->nhk", lines, weights[..., : sums.shape[2]], out=sums)
        return total
    # One matrix product per group: [windows, taps * in / groups] by [that, out / groups].
    weights = filters.reshape(group_count, channel_count // group_count, -1).mT
    for block, windows in blocks:
        groups = windows.reshape(*windows.shape[:5], group_count, -1).transpose(5, 0, 1, 2, 3, 4, 6)
        sums = total[block].reshape(-1, group_count, weights.shape[2], copy=False).swapaxes(0, 1)
        np.matmul(groups.reshape(group_count, -1, weights.shape[1]), weights, out=sums)
    return total


@np.errstate(over="ignore", invalid="ignore")
def correlate_transposed(
    x: np.ndarray, filters: np.ndarray, axes: Sequence[WindowAxis]
) -> np.ndarray:
    """Add each NHWC pixel of `x` times `filters`, `[out, height, width, in]`, to its window.

    `axes` has the geometry of the result's height and width, with one window per pixel of `x`.
    """
    total = np.zeros((len(x), *(axis.size for axis in axes), len(filters)), filters.dtype)
    pixels = x.astype(filters.dtype, copy=False).reshape(-1, x.shape[3])
    taps = product(*map(_list_tap_slices, axes))
    for (i, x_rows, total_rows), (j, x_columns, total_columns) in taps:
        products = (pixels @ filters[:, i, j].T).reshape(*x.shape[:3], len(filters))
        total[:, total_rows, total_columns] += products[:, x_rows, x_columns]
    return total


def _gather_window_blocks(
    x: np.ndarray,
    axes: Sequence[WindowAxis],
    window_count: int,
    dtype: np.dtype,
    has_adjacent_columns: bool,
) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
    """Yield the index of each contiguous block of at most `window_count` outputs, and its windows.

    The windows are a view of `dtype` with the axes (image, row, column, tap row, tap column,
    channel). With `has_adjacent_columns`, its columns and channels are contiguous.
    """
    batch, height, width, channel_count = x.shape
    row_count, column_count = (axis.output_size for axis in axes)
    pixels = x.reshape(-1, channel_count) if x.size else np.zeros((1, channel_count), x.dtype)
    image_count = max(window_count // (row_count * column_count), 1)
    for rows, columns in product(
        _split_axis(axes[0], max(window_count // column_count, 1)),
        _split_axis(axes[1], window_count, has_unit_stride=has_adjacent_columns),
    ):
        offsets = rows.indices[:, None] * width + columns.indices
        counts = [each.outputs.stop - each.outputs.start for each in (rows, columns)]
        for start in range(0, batch, image_count):
            images = np.arange(start, min(start + image_count, batch))
            patch = pixels.take(images[:, None, None] * (height * width) + offsets, 0, mode="clip")
            patch = patch.astype(dtype, copy=False)
            # Padding and holes have read an arbitrary pixel.
            patch[:, rows.indices == height] = patch[:, :, columns.indices == width] = 0
            image_bytes, row_bytes, column_bytes, item_bytes = patch.strides
            shape = (len(images), *counts, axes[0].window, axes[1].window, channel_count)
            strides = (
                *(image_bytes, row_bytes * rows.stride, column_bytes * columns.stride),
                *(row_bytes * rows.dilation, column_bytes * columns.dilation, item_bytes),
            )
            block = slice(start, start + image_count), rows.outputs, columns.outputs
            yield block, np.ndarray(shape, patch.dtype, patch, strides=strides)


def _split_axis(
    axis: WindowAxis, window_count: int, *, has_unit_stride: bool = False
) -> Iterator[_AxisBlock]:
    """Split the windows of `axis` into blocks of at most `window_count`.

    With `has_unit_stride`, the `stride` of each block is 1.
    """
    for start in range(0, axis.output_size, window_count):
        count = min(window_count, axis.output_size - start)
        span = (count - 1) * axis.stride + axis.dilated_window
        # List the whole span if the windows overlap, and only their taps if that is shorter.
        if span <= count * axis.window and (axis.stride == 1 or not has_unit_stride):
            positions, steps = np.arange(span), (axis.stride, axis.dilation)
        else:
            taps = np.arange(axis.window)[:, None] * axis.dilation
            positions, steps = (taps + np.arange(count) * axis.stride).ravel(), (1, count)
        indices = axis.get_input_indices(positions + (start * axis.stride - axis.low))
        yield _AxisBlock(slice(start, start + count), indices, *steps)


def _list_tap_slices(axis: WindowAxis) -> list[tuple[int, slice, slice]]:
    """Each tap that is not always padding, the windows in which it is not, and their indices."""

    def make_slice(progression: np.ndarray) -> slice:
        step = progression[1] - progression[0] if len(progression) > 1 else 1
        return slice(progression[0], progression[-1] + 1, step)

    slices = []
    for tap, indices in enumerate(axis.compute_tap_indices()):
        (windows,) = (indices < axis.size).nonzero()
        if len(windows):
            slices.append((tap, make_slice(windows), make_slice(indices[windows])))
    return slices
