"""TFLite's DILATE, read as interior padding."""

from collections.abc import Sequence

import numpy as np

from reference_ops._constraints import Shape, require
from reference_ops.pad import infer_shape as infer_pad_shape
from reference_ops.pad import pad


def dilate(x: np.ndarray, padding_value: np.ndarray, *, dilations: Sequence[int]) -> np.ndarray:
    """Element i of each axis moves to `i * dilation`, with `padding_value` in the gaps."""
    return pad(x, padding_value, **convert_to_padding(x, dilations))


def infer_shape(x: np.ndarray, padding_value: np.ndarray, *, dilations: Sequence[int]) -> Shape:
    return infer_pad_shape(x, padding_value, **convert_to_padding(x, dilations))


def convert_to_padding(x: np.ndarray, dilations: Sequence[int]) -> dict[str, list[int]]:
    require(len(dilations) == x.ndim, "entry_count", "dilations needs one factor per axis")
    require(all(d >= 1 for d in dilations), "factor_below_one", "each dilation must be at least 1")
    return {"low": [0] * x.ndim, "high": [0] * x.ndim, "interior": [d - 1 for d in dilations]}
