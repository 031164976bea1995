"""The accepted values of a float maximum or minimum, for every op that selects one."""

from collections.abc import Callable

import ml_dtypes
import numpy as np

from conformance.oracle.accepted import Interval
from reference_ops._arithmetic import apply_activation


@np.errstate(invalid="ignore")
def accept_extremum(
    reduce_terms: Callable[[np.ndarray, str], np.ndarray],
    x: np.ndarray,
    reduction: str,
    activation: str = "none",
) -> Interval:
    """The extremum itself, where a subnormal may be read as zero. A NaN makes an element free.

    Args:
        reduce_terms: Takes a float64 array of the shape of `x` and "max" or "min", and returns that
            extremum of each output element's terms.
        x: The terms, whose dtype is also the output's.
        reduction: "max" or "min".
        activation: The fused activation.
    """
    terms, smallest_normal = x.astype(np.float64), float(ml_dtypes.finfo(x.dtype).smallest_normal)
    extremum = np.asarray(reduce_terms(terms, reduction))
    low = high = ideal = apply_activation(extremum, activation)
    is_tie = abs(extremum) < smallest_normal
    if is_tie.any() and (subnormals := np.where(abs(terms) < smallest_normal, terms, 0)).any():
        # A comparison that reads subnormals as zero may select any of them, or a zero.
        low, high = (
            apply_activation(
                np.where(is_tie, clip(reduce_terms(subnormals, name), 0), extremum), activation
            )
            for name, clip in (("min", np.minimum), ("max", np.maximum))
        )
    return Interval(x.dtype, low, high, np.asarray(np.isnan(ideal)), ideal, np.asarray(abs(ideal)))
