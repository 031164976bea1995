"""The verdict of one case on one backend."""

from dataclasses import dataclass, field
from typing import Literal

from conformance.core.case import Case
from conformance.core.outcome import Outcome
from conformance.evaluation.prepared_case import PreparedCase
from conformance.oracle.comparison import Discrepancy

Stage = Literal["converter", "delegate", "compiler", "runtime"]


@dataclass(slots=True)
class Verdict:
    """`skipped` means that the circuit breaker skipped the case, or the reference failed on it."""

    status: Literal["passed", "unsupported", "known", "failed", "skipped"]
    outcome: Outcome | None = None
    discrepancy: Discrepancy | None = None
    # Why the case is unsupported, or the id of the known finding.
    reason: str = ""
    # Whether it failed again in a fresh worker.
    confirmed: bool = False
    # Whether no other runtime agrees with the reference on this case.
    undecided: bool = False
    # For a failure of the reference: the backends that contradict it.
    witnesses: list[str] = field(default_factory=list)
    # For kind `state`: calls after which a fresh process repeats the failure, if they are known.
    earlier_calls: tuple[Case, ...] = ()
    # For a failing graph: its smallest failing part, a graph or one op, and the stage at fault.
    minimal: PreparedCase | None = None
    stage: Stage | None = None

    def format_summary(self) -> str:
        if self.discrepancy:
            return self.discrepancy.detail + (" (known)" if self.status == "known" else "")
        if self.outcome and self.outcome.status == "refused":
            return "refuses it"
        return f"unsupported: {self.reason}" if self.status == "unsupported" else self.status
