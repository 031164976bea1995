"""Gives a case its expected output once a runtime has confirmed that output."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from conformance.backends.catalog import REFERENCE
from conformance.core.case import Case
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Verdict
from conformance.execution.checks import check_cases
from conformance.execution.session import Session
from conformance.oracle.accepted import compare_bits, compute_distance
from conformance.oracle.comparison import compare_output
from conformance.workflows.golden.provenance import append_confirmation


class DisagreementError(Exception):
    """A new failure, on which regeneration stops."""

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self.case = case


class OutputConfirmer:
    """Confirms outputs on the backends of `session`.

    The expected output is that of the user's kernel if `session` has one, else the reference's.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        backends = session.backends.values()
        self.kernel = next((each.name for each in backends if not each.family), None)
        runtimes = [each for each in backends if each.family]
        # Compiling backends run a case only if no other backend confirms it.
        self._interpreting_backends = [each.name for each in runtimes if not each.compiles]
        self._compiling_backends = [each.name for each in runtimes if each.compiles]
        # Per runtime that has confirmed a case, its version.
        self.versions: dict[str, str] = {}

    def is_supported(self, name: str, prepared: PreparedCase) -> bool:
        return not self._session.workers[name].handshake.get_unsupported_reason(prepared)

    def is_cheap(self, prepared: PreparedCase) -> bool:
        return not self._interpreting_backends or any(
            self.is_supported(name, prepared) for name in self._interpreting_backends
        )

    def confirm_case(self, prepared: PreparedCase) -> Case | None:
        """Return the case with its expected output and `source`; None if it is unconfirmed."""
        verdicts = self._run_case(
            prepared, [*self._interpreting_backends, *filter(None, [self.kernel])]
        )
        for name in self._compiling_backends:
            if not self._list_confirming_backends(prepared, verdicts):
                verdicts |= self._run_case(prepared, [name])
        names = self._list_confirming_backends(prepared, verdicts)
        source_verdict = verdicts[self.kernel or REFERENCE]
        if source_verdict.status != "passed" or not source_verdict.outcome:
            return None
        confirmations = ["snapshot that the op's rule accepts"] if self.kernel else []
        if names:
            confirmations.append(
                f"{'confirmed' if prepared.is_valid else 'refused'} by {', '.join(names)}"
            )
        elif not prepared.is_valid:
            # Most APIs cannot express some violations, and a refusal has no output.
            confirmations.append("invalid by the specification alone")
        elif self._interpreting_backends or self._compiling_backends:
            return None
        self.versions |= {name: self._session.workers[name].handshake.version for name in names}
        case = self._attach_expected_output(prepared, source_verdict.outcome.output)
        return (
            None if case.atol == math.inf else append_confirmation(case, "; ".join(confirmations))
        )

    def _run_case(self, prepared: PreparedCase, names: list[str]) -> dict[str, Verdict]:
        (verdicts,) = check_cases(self._session, [prepared], dict.fromkeys(names, (0,)))
        if any(verdict.status == "failed" for verdict in verdicts.values()):
            raise DisagreementError(prepared.case)
        return verdicts

    def _list_confirming_backends(
        self, prepared: PreparedCase, verdicts: Mapping[str, Verdict]
    ) -> list[str]:
        executed = (
            name
            for name in (*self._interpreting_backends, *self._compiling_backends)
            if name in verdicts
        )
        # A kernel that accesses memory out of bounds passes only by chance.
        deterministic = (
            name for name in executed if not self._session.is_known_to_crash_on(name, prepared)
        )
        return sorted(name for name in deterministic if _is_confirmation(prepared, verdicts[name]))

    def _attach_expected_output(self, prepared: PreparedCase, output: np.ndarray | None) -> Case:
        case = prepared.case
        if output is None:
            return replace(case, expects_error=True)
        if not self.kernel:
            # An output with its own `atol` is a user's, taken from elsewhere.
            has_user_output = case.atol is not None and case.expected is not None
            return case if has_user_output else replace(case, expected=output)
        assert prepared.accepted and prepared.reference_outcome.output is not None
        # `replay` compares the reference with `expected`, which a tolerance lets differ.
        distance = float(compute_distance(output, prepared.reference_outcome.output).max(initial=0))
        return replace(
            case,
            expected=output,
            atol=distance if compare_output(prepared.accepted, output) else None,
        )


def _is_confirmation(prepared: PreparedCase, verdict: Verdict) -> bool:
    """Whether `verdict` passes without a tolerance, and equals the reference where it is free."""
    if verdict.status != "passed" or not verdict.outcome:
        return False
    output, accepted = verdict.outcome.output, prepared.accepted
    if output is None or accepted is None or prepared.reference_outcome.output is None:
        return not prepared.is_valid
    if compare_output(accepted, output):
        return False
    return accepted.free is None or bool(
        (compare_bits(output, prepared.reference_outcome.output) | ~accepted.free).all()
    )
