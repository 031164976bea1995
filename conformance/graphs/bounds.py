"""The reference value of one tensor of a graph, and the interval that a runtime may hold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conformance.core.dtypes import is_inexact
from conformance.core.tensor import Quantization, Shape, TensorType
from conformance.oracle.accepted import AcceptedValues, Candidates, Interval
from conformance.oracle.summation import compute_finest_grain
from reference_ops._arithmetic import dequantize_values


@dataclass(eq=False)
class TensorBounds:
    """One tensor of a graph.

    Attributes:
        value: What the reference ops compute, rounding after each node.
        quantization: The tensor's scale and zero point.
        interval: The lowest and highest accepted values as float64, with NaN for a free element.
            None if only `value` is accepted.
        term_magnitude: Per element, the sum of the absolute terms once all sums and products that
            lead to it are expanded. None if that is `abs(value)`.
        term_grain: A power of two that divides each of those terms.
        rounding_count: The most roundings that such a term can meet, in any order of evaluation.
    """

    value: np.ndarray
    quantization: Quantization | None = None
    interval: tuple[np.ndarray, np.ndarray] | None = None
    term_magnitude: np.ndarray | None = None
    term_grain: float = np.inf
    rounding_count: int = 0

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def dtype(self) -> np.dtype:
        return self.value.dtype

    @property
    def type(self) -> TensorType:
        return TensorType(self.dtype, self.shape, self.quantization)

    @property
    def is_float(self) -> bool:
        return is_inexact(self.dtype) and self.dtype.kind != "c"

    @cached_property
    def real(self) -> np.ndarray:
        """`value` as float64, dequantized."""
        if self.quantization:
            return dequantize_values(self.value, self.quantization)
        return self.value.real.astype(np.float64)

    @property
    def magnitude(self) -> np.ndarray:
        return np.asarray(abs(self.real)) if self.term_magnitude is None else self.term_magnitude

    @cached_property
    def grain(self) -> float:
        return min(self.term_grain, compute_finest_grain(self.real))

    @property
    def radius(self) -> np.ndarray:
        """The largest accepted distance from `real`; NaN for a free element."""
        if self.interval is None:
            return np.zeros(self.shape)
        (low, high), stored = self.interval, self.value.real.astype(np.float64)
        radius = np.maximum(high - stored, stored - low)
        return np.asarray(radius * np.max(self.quantization.scale if self.quantization else 1))

    @np.errstate(all="ignore")
    def get_endpoints(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the interval's ends in `dtype`, rounded outward."""
        if self.interval is None:
            return self.value, self.value
        if not self.is_float:
            limits = np.iinfo(self.dtype)
            # The largest float64 that converts to a 64-bit dtype without overflow.
            largest = min(limits.max, 2**63 - 1024)
            low, high = (
                np.asarray(np.nan_to_num(end, nan=free).clip(limits.min, largest), self.dtype)
                for end, free in zip(self.interval, (limits.min, largest), strict=True)
            )
            return low, high
        ends = []
        for end, direction in zip(self.interval, (-1, 1), strict=True):
            rounded = np.asarray(end, self.dtype)
            is_inside = (rounded.astype(np.float64) - end) * direction < 0
            outward = np.nextafter(rounded, np.asarray(direction * np.inf, self.dtype))
            ends.append(np.where(is_inside, outward, rounded))
        return ends[0], ends[1]

    def get_accepted(self) -> AcceptedValues:
        """Return the accepted values of a graph output. The sign of a zero is not compared."""
        if self.interval is None and not self.is_float:
            return Candidates([self.value])
        ideal = self.value.real.astype(np.float64)
        low, high = self.interval or (ideal, ideal)
        free = np.asarray(np.isnan(low) | np.isnan(high))
        if self.dtype.kind in "bc":
            return Candidates([self.value], free)
        return Interval(self.dtype, low, high, free, ideal, np.asarray(abs(ideal)))
