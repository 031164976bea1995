"""Decides whether a backend or the reference is at fault when they disagree."""

from collections.abc import Iterable, Mapping

from conformance.backends.catalog import REFERENCE, Backend
from conformance.core.outcome import Outcome
from conformance.evaluation.judge import judge_reference
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Verdict
from conformance.oracle.accepted import Candidates
from conformance.oracle.comparison import Discrepancy, compare_output

# The kinds that a fault of the reference can also cause, unlike a crash or an overrun.
_DISPUTABLE_KINDS = ("values", "shape", "dtype", "error", "accepts-invalid")


def assign_blame(
    prepared: PreparedCase, verdicts: dict[str, Verdict], backends: Mapping[str, Backend]
) -> None:
    """Add the reference's verdict to `verdicts`, and clear the backends if it is at fault."""
    discrepancy = judge_reference(prepared)
    verdicts[REFERENCE] = reference_verdict = Verdict(
        "failed" if discrepancy else "passed", prepared.reference_outcome, discrepancy
    )
    # The reference is disputed on a graph's nodes alone, where each op has its own oracle.
    if prepared.case.is_graph or not any(each.status == "failed" for each in verdicts.values()):
        return
    runtimes = {
        k: v for k, v in verdicts.items() if k != REFERENCE and backends[k].is_builtin and v.outcome
    }
    if discrepancy:
        reference_verdict.witnesses = [
            name for name, v in runtimes.items() if _contradicts_reference(prepared, v, discrepancy)
        ]
    has_expectation = prepared.case.expects_error or prepared.case.expected is not None
    if (has_expectation and not discrepancy) or any(
        v.status == "passed" for v in runtimes.values()
    ):
        return
    disputed = {
        name: verdict
        for name, verdict in verdicts.items()
        if name != REFERENCE
        and verdict.status == "failed"
        and verdict.discrepancy
        and verdict.discrepancy.kind in _DISPUTABLE_KINDS
    }
    for verdict in disputed.values():
        verdict.undecided = True
    witnesses = _find_agreeing_backends(
        prepared, {k: v for k, v in disputed.items() if k in runtimes}, backends
    )
    if witnesses:
        consensus = verdicts[witnesses[0]].outcome
        assert consensus
        verdicts[REFERENCE] = Verdict(
            "failed",
            prepared.reference_outcome,
            _compare_reference_with(prepared, consensus),
            witnesses=witnesses,
        )
        for name, verdict in disputed.items():
            verdicts[name] = Verdict("passed" if name in witnesses else "skipped", verdict.outcome)


def count_independent_backends(names: Iterable[str], backends: Mapping[str, Backend]) -> int:
    """Count the backends `names`, of which those that share code count once."""
    return len({backends[name].family for name in names})


def _contradicts_reference(
    prepared: PreparedCase, verdict: Verdict, discrepancy: Discrepancy
) -> bool:
    """Whether a runtime's `verdict` confirms `discrepancy`, a failure of the reference."""
    assert verdict.outcome
    if discrepancy.kind == "accepts-invalid" or not prepared.is_valid:
        return verdict.outcome.status == "refused"
    if verdict.outcome.output is None:
        return False
    if prepared.reference_outcome.output is None:
        return True
    return verdict.status == "passed" and not _outcomes_agree(
        prepared, verdict.outcome, prepared.reference_outcome
    )


def _find_agreeing_backends(
    prepared: PreparedCase, disputed: Mapping[str, Verdict], backends: Mapping[str, Backend]
) -> list[str]:
    """Return backends of at least two families whose outcomes agree, or an empty list."""
    outcomes = {name: verdict.outcome for name, verdict in disputed.items() if verdict.outcome}
    for outcome in outcomes.values():
        agreeing = [
            name for name, other in outcomes.items() if _outcomes_agree(prepared, outcome, other)
        ]
        if count_independent_backends(agreeing, backends) > 1:
            return agreeing
    return []


def _outcomes_agree(prepared: PreparedCase, first: Outcome, second: Outcome) -> bool:
    if first.output is None or second.output is None:
        return first.status == second.status == "refused"
    discrepancy = compare_output(Candidates([first.output]), second.output)
    if discrepancy and discrepancy.kind == "values" and prepared.op.oracle and prepared.accepted:
        # Rounded outputs cannot be compared bitwise, but they can share a wrong shape.
        return first.output.shape != prepared.accepted.shape
    return discrepancy is None


def _compare_reference_with(prepared: PreparedCase, consensus: Outcome) -> Discrepancy | None:
    if consensus.output is None:
        return Discrepancy("accepts-invalid", "accepts a case that the runtimes refuse")
    if prepared.reference_outcome.output is None:
        return Discrepancy(
            "error", f"refuses a case that the runtimes run: {prepared.reference_outcome.message}"
        )
    return compare_output(
        Candidates([consensus.output]), prepared.reference_outcome.output
    ) or Discrepancy("values", "returns what the op's rule does not accept")
