"""Compares an output with its accepted values: dtype first, then shape and values."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from conformance.oracle.accepted import AcceptedValues, Candidates

_LARGEST_SUMMED = 1e100

Kind = Literal[
    "values",
    "shape",
    "dtype",
    "error",
    "accepts-invalid",
    "mutates-input",
    "overrun",
    "unwritten",
    "crash",
    "hang",
    "state",
    "flaky",
]


@dataclass(slots=True)
class Discrepancy:
    """`detail` completes a sentence that starts with the backend's name.

    Failures with different signatures have different causes. `excess` is the tolerance that
    would have passed.
    """

    kind: str
    detail: str
    signature: str = ""
    wrong: np.ndarray | None = None
    excess: float = 0.0
    # Which of a graph's outputs differs.
    output_index: int = 0


class ErrorSums(NamedTuple):
    """Signed errors of one output: in steps for integers, relative above 1 for floats."""

    elements: int = 0
    free: int = 0
    worst: float = 0.0
    total: float = 0.0
    total_away_from_zero: float = 0.0


def compare_output(
    accepted: AcceptedValues, actual: np.ndarray, tolerance: float = 0
) -> Discrepancy | None:
    if actual.dtype != accepted.dtype:
        return Discrepancy("dtype", f"returns {actual.dtype}, not {accepted.dtype}")
    if actual.shape != accepted.shape:
        return Discrepancy("shape", f"returns shape {[*actual.shape]}, not {[*accepted.shape]}")
    if isinstance(accepted, Candidates) and actual.tobytes() == accepted.candidates[0].tobytes():
        return None
    wrong = accepted.find_mismatches(actual)
    if not wrong.any():
        return None
    excess = accepted.compute_excess(actual)
    if tolerance:
        wrong = wrong & (excess > tolerance)
        if not wrong.any():
            return None
    index = np.unravel_index(np.argmax(np.where(wrong, excess, -1)), actual.shape)
    detail = (
        f"gets {np.count_nonzero(wrong)} of {actual.size} elements wrong: "
        f"{[*map(int, index)]} is {actual[index]!s}, not {format_accepted(accepted, index)}"
    )
    return Discrepancy("values", detail, wrong=np.asarray(wrong), excess=float(excess.max()))


def compute_error_sums(accepted: AcceptedValues, actual: np.ndarray) -> ErrorSums:
    free = 0 if accepted.free is None else int(np.count_nonzero(accepted.free))
    if isinstance(accepted, Candidates) and actual.tobytes() == accepted.candidates[0].tobytes():
        return ErrorSums(actual.size, free)
    if not actual.size:
        return ErrorSums()
    error, ideal = (array.ravel() for array in accepted.compute_errors(actual))
    worst = float(error[np.argmax(abs(error))])
    if not abs(worst) < _LARGEST_SUMMED:
        # The finding reports such elements; they would only overflow the sums.
        error = np.where(np.isfinite(error), error, 0).clip(-_LARGEST_SUMMED, _LARGEST_SUMMED)
        worst = float(error[np.argmax(abs(error))])
    total = float(error.sum())
    return ErrorSums(actual.size, free, worst, total, total - 2 * float(error @ (ideal < 0)))


def format_accepted(accepted: AcceptedValues, index: tuple[int | np.intp, ...]) -> str:
    """Return the values that `accepted` allows at `index`, such as "1 or 2" or "0.5 to 0.75"."""
    if accepted.free is not None and accepted.free[index]:
        return "any value"
    if isinstance(accepted, Candidates):
        return " or ".join(dict.fromkeys(str(each[index]) for each in accepted.candidates))
    ends = (f"{bound[index] + 0:.9g}" for bound in (accepted.low, accepted.high))
    return " to ".join(dict.fromkeys(ends))
