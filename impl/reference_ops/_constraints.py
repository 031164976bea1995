"""Argument validation for the reference ops."""

from collections.abc import Collection

import numpy as np

Shape = tuple[int, ...]


class ConstraintError(ValueError):
    """A constraint violation. `label` identifies it in the docs, case features and tests."""

    def __init__(self, label: str, message: str) -> None:
        super().__init__(f"{label}: {message}")
        self.label = label


def require(condition: object, label: str, message: str) -> None:
    if not condition:
        raise ConstraintError(label, message)


def require_dtype(x: np.ndarray, names: Collection[str]) -> None:
    if x.dtype.type.__name__ not in names:
        raise ConstraintError("dtype", f"x must be one of {', '.join(names)}, not {x.dtype}")
