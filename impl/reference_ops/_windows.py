"""The geometry that every window op shares, after the StableHLO specification.

Along one axis, the input is dilated, then padded or cropped, and a dilated window slides over it.
The dilated and padded input is never allocated: each tap of each window maps to an input index.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from reference_ops._constraints import require
from reference_ops.reduce import get_identity

PADDING_MODES = ("valid", "same")


class WindowAxis(NamedTuple):
    """The windows along one axis of `size` elements. A negative `low` or `high` crops."""

    size: int
    window: int
    stride: int = 1
    low: int = 0
    high: int = 0
    dilation: int = 1
    input_dilation: int = 1

    @property
    def dilated_size(self) -> int:
        return max((self.size - 1) * self.input_dilation + 1, 0)

    @property
    def padded_size(self) -> int:
        return self.low + self.dilated_size + self.high

    @property
    def dilated_window(self) -> int:
        return (self.window - 1) * self.dilation + 1

    @property
    def output_size(self) -> int:
        return max((self.padded_size - self.dilated_window) // self.stride + 1, 0)

    def apply_padding_mode(self, mode: str) -> WindowAxis:
        """The axis with TensorFlow's `valid` or `same` padding; an odd element goes to `high`."""
        last_start = (self.dilated_size - 1) // self.stride * self.stride
        total = max(last_start + self.dilated_window - self.dilated_size, 0)
        if mode == "valid" or not self.size:
            total = 0
        return self._replace(low=total // 2, high=total - total // 2)

    def compute_tap_indices(self, *, skip_padding: bool = False) -> np.ndarray:
        """The input index that each tap reads, with shape `[taps, output_size]`.

        Padding and holes have the index `size`. With `skip_padding`, each window starts at its
        first tap past the low padding, and has no more taps than fit in the input.
        """
        starts = np.arange(-self.low, self.output_size * self.stride - self.low, self.stride)
        span, stops = self.dilated_window, None
        if skip_padding:
            span = min(span, self.dilated_size + 1)
            if self.low > 0:
                stops = starts + self.dilated_window
                starts = np.maximum(starts, starts % self.dilation)
        positions = starts + np.arange(0, span, self.dilation)[:, None]
        if stops is not None:
            positions[positions >= stops] = -1
        return self.get_input_indices(positions)

    def get_input_indices(self, positions: np.ndarray) -> np.ndarray:
        """The input index at `positions` of the dilated input; `size` outside it and in holes."""
        is_input = (positions >= 0) & (positions < self.dilated_size)
        if self.input_dilation > 1:
            indices = positions // self.input_dilation
            is_input &= indices * self.input_dilation == positions
            return np.where(is_input, indices, self.size)
        return np.where(is_input, positions, self.size)


def make_axes(
    sizes: Sequence[int],
    window: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[Sequence[int]] | str,
    dilations: Sequence[int] | None = None,
    input_dilations: Sequence[int] | None = None,
) -> list[WindowAxis]:
    """Check the window attributes, and return one `WindowAxis` per entry of `sizes`.

    `padding` is a (low, high) pair per axis, or one of `PADDING_MODES`.
    """
    rank = len(sizes)
    factors = {
        "window": window,
        "strides": strides,
        "dilations": [1] * rank if dilations is None else dilations,
        "input_dilations": [1] * rank if input_dilations is None else input_dilations,
    }
    for name, values in factors.items():
        require(len(values) == rank, "entry_count", f"{name} must have {rank} entries")
    for name, values in factors.items():
        require(min(values, default=1) >= 1, f"{name}_below_one", f"{name} must be at least 1")
    pairs = [(0, 0)] * rank if isinstance(padding, str) else padding
    require(
        len(pairs) == rank and all(len(pair) == 2 for pair in pairs),
        "entry_count",
        f"padding must have {rank} pairs (low, high)",
    )
    axes = [
        WindowAxis(size, length, stride, low, high, dilation, input_dilation)
        for size, (low, high), length, stride, dilation, input_dilation in zip(
            sizes, pairs, *factors.values(), strict=True
        )
    ]
    if not isinstance(padding, str):
        return axes
    require(padding in PADDING_MODES, "padding", f"padding must be valid or same, not {padding!r}")
    return [axis.apply_padding_mode(padding) for axis in axes]


def append_fill(x: np.ndarray, axis: int, fill: Any) -> np.ndarray:
    """`x` with one more slice along `axis`: the value that padding and holes read."""
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return np.concatenate([x, np.full(shape, fill, x.dtype)], axis)


REDUCERS: dict[str, np.ufunc] = {"sum": np.add, "max": np.maximum, "min": np.minimum}


@np.errstate(over="ignore", invalid="ignore")
def reduce_windows(x: np.ndarray, axes: Sequence[WindowAxis], reduction: str) -> np.ndarray:
    """Reduce each window of `x` in its own dtype. A window is a box, so the axes are separable."""
    identity = get_identity(reduction, x.dtype)
    # Axes that shrink go first, so that no intermediate exceeds both the input and the result.
    for index, axis in sorted(enumerate(axes), key=lambda pair: pair[1].output_size - pair[1].size):
        if axis != WindowAxis(axis.size, 1):
            taps = axis.compute_tap_indices(skip_padding=True)
            windows = append_fill(x, index, identity).take(taps, index)
            x = REDUCERS[reduction].reduce(windows, index, x.dtype)
    return np.array(x)
