"""The short timeout, and records of timeouts that are not hangs: warm-ups and machine stalls."""

import mmap
import time
from dataclasses import dataclass, field

_WARM_UP_MARGIN = 2


def compute_short_timeout(full_timeout: float) -> float:
    """Return the timeout for the cases of an op that is already known to hang."""
    return max(full_timeout / 20, 0.25)


@dataclass
class WarmUp:
    """How long a backend takes to initialize or compile, as measured on its earlier processes."""

    max_seconds: float
    longest_seconds: float = 0.0
    measured_ops: set[str] = field(default_factory=set)
    # Ops that also compile after their first call, for example once per dtype.
    recompiling_ops: set[str] = field(default_factory=set)

    def get_allowance(self, op: str, *, is_warm: bool, may_measure: bool) -> float:
        """The seconds by which a call of `op` may exceed its timeout.

        Args:
            op: The op of the call.
            is_warm: Whether the process has already returned an output for `op`.
            may_measure: Whether to allow `max_seconds` if `op` has not been measured.
        """
        if is_warm and op not in self.recompiling_ops:
            return 0.0
        if may_measure and op not in self.measured_ops:
            return self.max_seconds
        return min(_WARM_UP_MARGIN * self.longest_seconds, self.max_seconds)


class StallLog:
    """Distinguishes one stall from several. Forked jobs share it, as a stall affects them all."""

    def __init__(self) -> None:
        # The `time.monotonic()` by which the first stall had ended; zero before any stall.
        self._recovery_time = memoryview(mmap.mmap(-1, 8)).cast("d")

    def record_stall(self, start_time: float) -> bool:
        """Record a finished stall. Return whether an earlier one ended before `start_time`."""
        if not self._recovery_time[0]:
            self._recovery_time[0] = time.monotonic()
        return self._recovery_time[0] < start_time
