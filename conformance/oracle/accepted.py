"""The accepted values of each output element: a set of bit patterns, or an interval."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from conformance.core.dtypes import is_inexact, view_real_parts


@dataclass(frozen=True, slots=True)
class Candidates:
    """Each element must match one of `candidates` bitwise, except where `free` is set."""

    candidates: list[np.ndarray]
    free: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.candidates[0].shape

    @property
    def dtype(self) -> np.dtype:
        return self.candidates[0].dtype

    def find_mismatches(self, actual: np.ndarray) -> np.ndarray:
        matches = reduce(np.logical_or, (compare_bits(actual, each) for each in self.candidates))
        return ~matches if self.free is None else ~(matches | self.free)

    def compute_excess(self, actual: np.ndarray) -> np.ndarray:
        """Return the distance of each element of `actual` from its nearest candidate."""
        nearest = reduce(np.minimum, (compute_distance(actual, each) for each in self.candidates))
        return np.where(self.find_mismatches(actual), nearest, 0)

    @np.errstate(all="ignore")
    def compute_errors(self, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each element's signed error and the value that it is relative to."""
        ideal = self.candidates[0].real.astype(np.float64)
        error = np.where(self.find_mismatches(actual), actual.real.astype(np.float64) - ideal, 0)
        return error / np.maximum(abs(ideal), 1) if is_inexact(self.dtype) else error, ideal


@dataclass(frozen=True, slots=True)
class Interval:
    """Each element must lie in [`low`, `high`], except where `free` is set. Bounds are float64.

    `ideal` is the unrounded result, and `magnitude` the scale against which errors are measured.
    NaN bounds accept only NaN.
    """

    dtype: np.dtype
    low: np.ndarray
    high: np.ndarray
    free: np.ndarray
    ideal: np.ndarray
    magnitude: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ideal.shape

    def gather_elements(self, indices: np.ndarray) -> Interval:
        """Return the intervals of the elements at the flat `indices`, in the shape of those."""
        arrays = self.low, self.high, self.free, self.ideal, self.magnitude
        return Interval(self.dtype, *(array.take(indices) for array in arrays))

    @np.errstate(invalid="ignore")
    def find_mismatches(self, actual: np.ndarray) -> np.ndarray:
        values = actual.astype(np.float64)
        is_inside = (values >= self.low) & (values <= self.high)
        return ~(is_inside | (np.isnan(self.low) & np.isnan(values)) | self.free)

    @np.errstate(invalid="ignore")
    def compute_excess(self, actual: np.ndarray) -> np.ndarray:
        """Return the distance of each element of `actual` from its interval."""
        outside = compute_distance(actual, np.clip(actual.astype(np.float64), self.low, self.high))
        return np.where(self.find_mismatches(actual), outside, 0)

    @np.errstate(all="ignore")
    def compute_errors(self, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each element's signed error and the value that it is relative to."""
        error = actual.astype(np.float64) - self.ideal
        if is_inexact(self.dtype):
            error /= np.maximum(self.magnitude, 1)
        return np.where(self.free, 0, error), self.ideal


AcceptedValues = Candidates | Interval


@np.errstate(invalid="ignore")
def compare_bits(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return elementwise bit equality, except that all NaNs are equal."""
    if first.dtype.kind == "b":
        return first.view(np.uint8) == second.view(np.uint8)
    if not is_inexact(first.dtype):
        return first == second
    a, b = view_real_parts(first), view_real_parts(second)
    bits = f"u{a.itemsize}"
    return ((a.view(bits) == b.view(bits)) | (np.isnan(a) & np.isnan(b))).all(-1)


@np.errstate(all="ignore")
def compute_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return `abs(first - second)` as float64; infinite where exactly one is NaN."""
    if first.dtype == second.dtype and first.dtype.kind in "iu":
        # Subtracting before widening keeps a difference of 1 between 64-bit values.
        gap = np.maximum(first, second) - np.minimum(first, second)
        return np.asarray(gap).view(f"u{first.itemsize}").astype(np.float64)
    wide = np.complex128 if first.dtype.kind == "c" else np.float64
    a, b = first.astype(wide), second.astype(wide)
    equal = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(equal, 0, np.nan_to_num(abs(a - b), nan=np.inf, posinf=np.inf))
