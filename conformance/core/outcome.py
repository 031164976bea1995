"""The result of running one case."""

from dataclasses import dataclass

import numpy as np


@dataclass(slots=True)
class Outcome:
    """`status` is a protocol status, `crash` or `hang`. Only `ok` has `outputs`."""

    status: str
    outputs: tuple[np.ndarray, ...] = ()
    message: str = ""
    signal: str | None = None
    log: str | None = None

    @property
    def output(self) -> np.ndarray | None:
        """The first output, which is the only one of a single op."""
        return self.outputs[0] if self.outputs else None
