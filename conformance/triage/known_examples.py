"""Replays a known finding's witness, to show the fault or to learn that it is fixed."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from conformance.evaluation.judge import judge_outcome
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Verdict
from conformance.execution.blame import assign_blame
from conformance.execution.checks import check_case
from conformance.execution.session import Session, runs_only_graphs
from conformance.faults import get_fault_models
from conformance.known import KnownFinding
from conformance.results.schema import Finding, FixedFinding
from conformance.triage import examples
from conformance.triage.artifacts import collect_picture, collect_reproducer, run_isolated_case
from conformance.triage.grouping import make_slug

_logger = logging.getLogger(__name__)


def make_known_finding_id(entry_id: str, backend: str) -> str:
    return f"{entry_id}.{make_slug(backend)}"


class WitnessResult(NamedTuple):
    """The result of one entry's witness on one backend.

    Attributes:
        verdict: The backend's verdict.
        finding: A `FixedFinding`, or a finding with a count of zero that `complete_findings` takes.
    """

    verdict: Verdict
    finding: Finding | FixedFinding


def check_witness(
    session: Session, entry: KnownFinding, names: Sequence[str]
) -> list[WitnessResult]:
    """Run the witness of `entry` on `names`, which are backends that it applies to."""
    prepared = PreparedCase(entry.witness_case)
    verdicts = run_isolated_case(session, prepared, names, names)
    results = []
    for name in names:
        if verdicts[name].status == "passed":
            # Only a fresh process can show that a fault is gone.
            verdicts[name] = check_case(session, prepared, [name], fresh=[name])[name]
        verdict = verdicts[name]
        # An accuracy budget that lets the witness pass has fixed nothing.
        if (
            verdict.status == "passed"
            and verdict.outcome
            and not judge_outcome(prepared, verdict.outcome)
        ):
            results.append(
                WitnessResult(verdict, FixedFinding(entry.id, entry.op, name, entry.explanation))
            )
            continue
        if reason := session.get_unbounded_reason(entry, name):
            _logger.warning(
                "The known finding %s excuses only its witness, because %s. To narrow it, delete "
                "it, run again, and pass the new finding's id to `conformance known add`.",
                entry.id,
                reason,
            )
        models = get_fault_models(prepared.op.name)
        finding = examples.make_finding(
            examples.make_example(prepared, verdicts, name),
            id=make_known_finding_id(entry.id, name),
            op=entry.op,
            backend=name,
            kind=verdict.discrepancy.kind if verdict.discrepancy else entry.kinds[0],
            status="known",
            count=0,
            model=entry.predicts,
            diagnosis=next((f.description for f in models if f.name == entry.predicts), None),
            explanation=entry.explanation,
            cause=entry.id,
            stage=entry.stage,
        )
        results.append(WitnessResult(verdict, finding))
    return results


def complete_findings(
    session: Session, entry: KnownFinding, findings: Sequence[Finding], verdicts: dict[str, Verdict]
) -> list[Finding]:
    """Return `findings` of `entry` with the other backends' results, a reproducer and a picture.

    `verdicts` has the results of `check_witness` by backend, which are not computed again.
    """
    prepared = PreparedCase(entry.witness_case)
    names = [
        name
        for name in session.backends
        if name in verdicts or entry.pattern or not runs_only_graphs(name, session.settings)
    ]
    others = [name for name in names if name not in verdicts]
    verdicts = (
        run_isolated_case(session, prepared, others, session.get_affected_backends(entry))
        | verdicts
    )
    verdicts = {name: verdicts[name] for name in names}
    assign_blame(prepared, verdicts, session.backends)

    def shows_fault(prepared: PreparedCase, verdict: Verdict) -> bool:
        return verdict.status == "known" and verdict.reason == entry.id

    completed = [replace(finding) for finding in findings]
    for finding in completed:
        examples.record_other_backends(finding, verdicts)
        finding.repro = collect_reproducer(session, prepared, finding.backend)
        finding.picture = collect_picture(
            session, prepared, finding.backend, finding.kind, [finding.backend], shows_fault
        )
    return completed
