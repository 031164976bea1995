"""A case's accepted outputs as plain arrays, which a runner can test in a few lines."""

from typing import NamedTuple

import numpy as np

from conformance.core.errors import ConformanceError
from conformance.oracle.accepted import AcceptedValues, Interval, compare_bits


class Bounds(NamedTuple):
    """The accepted values of each element, other than the expected one."""

    alternatives: list[np.ndarray]
    ranges: list[tuple[np.ndarray, np.ndarray]]
    free: np.ndarray | None


def compute_bound_arrays(
    accepted: AcceptedValues, expected: np.ndarray, tolerance: float
) -> Bounds:
    """Convert `accepted`, widened by `tolerance`, to arrays with the shape of `expected`."""
    free = accepted.free if accepted.free is not None and accepted.free.any() else None
    if free is not None:
        free = np.broadcast_to(free, expected.shape)
    if isinstance(accepted, Interval):
        return Bounds([], [(accepted.low - tolerance, accepted.high + tolerance)], free)
    distinct = list({each.tobytes(): each for each in accepted.candidates}.values())
    alternatives = [each for each in distinct if not compare_bits(each, expected).all()]
    if not tolerance:
        return Bounds(alternatives, [], free)
    if expected.dtype.kind == "c":
        raise ConformanceError("a budget for complex values cannot be exported as a range")
    centres = [each.astype(np.float64) for each in distinct]
    return Bounds(alternatives, [(each - tolerance, each + tolerance) for each in centres], free)
