"""What a wrong output looks like, in terms so coarse that one cause seldom changes them."""

import numpy as np

from conformance.core.dtypes import is_integer
from conformance.oracle.comparison import Discrepancy

SYMPTOMS = ("zero", "nonfinite", "slight")
_SLIGHT_SHARE = 0.02


@np.errstate(all="ignore")
def find_symptoms(actual: np.ndarray | None, discrepancy: Discrepancy) -> list[str]:
    """The symptoms that every wrong element has."""
    if actual is None or discrepancy.wrong is None:
        return []
    sizes = np.abs(actual.astype(np.complex128 if actual.dtype.kind == "c" else np.float64))
    finite = np.isfinite(sizes)
    slight = max(_SLIGHT_SHARE * np.max(sizes, where=finite, initial=0), is_integer(actual.dtype))
    is_present = (
        not sizes[discrepancy.wrong].any(),
        not finite[discrepancy.wrong].any(),
        discrepancy.excess <= slight,
    )
    return [name for name, is_shown in zip(SYMPTOMS, is_present, strict=True) if is_shown]
