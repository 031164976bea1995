"""Tensor types."""

from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]


class Quantization(NamedTuple):
    """The affine mapping `real = scale * (stored - zero_point)`.

    Per-axis quantization has a tuple in both fields, with one entry per index of axis 0.
    """

    scale: float | Any
    zero_point: int | Any

    @property
    def is_per_axis(self) -> bool:
        return isinstance(self.scale, tuple)


class TensorType(NamedTuple):
    """The dtype, shape and optional quantization of a tensor."""

    dtype: np.dtype
    shape: Shape
    quantization: Quantization | None = None


def extend_array(array: np.ndarray, shape: Shape) -> np.ndarray:
    """Return `array` extended periodically to the larger `shape`, or zeros if it is empty."""
    if not array.size:
        return np.zeros(shape, array.dtype)
    return np.pad(array, [(0, n) for n in np.subtract(shape, array.shape)], "wrap")
