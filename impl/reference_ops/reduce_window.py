"""Windowed reduction at any rank, after the StableHLO specification."""

from collections.abc import Sequence

import numpy as np

from reference_ops._arithmetic import (
    NUMERIC_DTYPES,
    require_operands,
)
from reference_ops._constraints import Shape, require
from reference_ops._pooling import pool_windows
from reference_ops._windows import REDUCERS, make_axes


def reduce_window(
    x: np.ndarray,
    *,
    reduction: str,
    window: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[Sequence[int]],
    dilations: Sequence[int],
    input_dilations: Sequence[int],
) -> np.ndarray:
    """Reduce each window of the dilated and padded `x`. Padding and holes hold the identity.

    Args:
        x: A tensor of any rank. Every attribute but `reduction` has one entry per axis.
        reduction: `sum`, `max` or `min`. Integer sums wrap.
        window: The number of taps.
        strides: The distance between windows.
        padding: (low, high) amounts around the dilated input. A negative amount crops.
        dilations: The distance between a window's taps.
        input_dilations: The distance between input elements.
    """
    _require_reduction(x, reduction)
    axes = make_axes(x.shape, window, strides, padding, dilations, input_dilations)
    return pool_windows(x, axes, reduction)


def infer_shape(
    x: np.ndarray,
    *,
    reduction: str,
    window: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[Sequence[int]],
    dilations: Sequence[int],
    input_dilations: Sequence[int],
) -> Shape:
    _require_reduction(x, reduction)
    axes = make_axes(x.shape, window, strides, padding, dilations, input_dilations)
    return tuple(axis.output_size for axis in axes)


def _require_reduction(x: np.ndarray, reduction: str) -> None:
    require_operands({"x": x}, NUMERIC_DTYPES)
    require(
        reduction in REDUCERS,
        "reduction",
        f"reduction must be one of {', '.join(REDUCERS)}, not {reduction!r}",
    )
