"""Drafts the known entry of a graph finding: its pattern, its stage and its evidence."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

from msgspec.structs import replace

from conformance.core.case import GRAPH
from conformance.core.errors import ConformanceError
from conformance.core.outcome import Outcome
from conformance.evaluation.case_files import format_json_line
from conformance.evaluation.case_format import decode_case
from conformance.evaluation.prepared_case import PreparedCase, PreparedGraph
from conformance.execution.checks import check_cases
from conformance.execution.graph_attribution import GraphAttribution
from conformance.execution.session import Session
from conformance.graphs.patterns import derive_pattern, format_pattern
from conformance.graphs.rewrites import FAULTY_REWRITES
from conformance.known import KnownFinding
from conformance.known.bounds import find_loose_bound
from conformance.known.pins import make_pin
from conformance.oracle.comparison import Discrepancy
from conformance.results.schema import Finding, Results
from conformance.runner.scheduling import schedule_generated_cases
from conformance.workflows.known_drafting.evidence import fit_message
from conformance.workflows.known_drafting.survey import (
    count_reported_cases,
    make_unused_id,
    pin_failures,
)

_BATCH_SIZE = 100


class _GraphFailure(NamedTuple):
    """The failure of a minimal graph."""

    prepared: PreparedCase
    outcome: Outcome
    discrepancy: Discrepancy


def draft_graph_entry(
    session: Session, finding: Finding, results: Results, target: str
) -> tuple[KnownFinding, int]:
    """Return an entry for `finding` on `target`, and the number of fitted failures.

    `results` is the run that reported `finding`, and `session` has only its backend.
    """
    (name,), witness = session.backends, PreparedCase(decode_case(finding.case))
    verdict = check_cases(session, [witness])[0][name]
    if verdict.status != "failed" or not verdict.discrepancy or not verdict.outcome:
        raise ConformanceError(f"{finding.id}: its case passes now, or is known already")
    if verdict.discrepancy.kind != finding.kind or not verdict.stage:
        raise ConformanceError(f"{finding.id}: its case now fails in another way; run again")
    entry = KnownFinding(
        id=make_unused_id(session, finding),
        backends=[target],
        op=GRAPH,
        kinds=[finding.kind],  # type: ignore[list-item]
        pattern=derive_pattern(witness.case),
        stage=verdict.stage,
        explanation=f"It fails on {format_pattern(witness.case)}, though each node is right alone.",
        witness=format_json_line(finding.case),
    )
    failures = [_GraphFailure(witness, verdict.outcome, verdict.discrepancy)]
    # Each run of a hang costs a timeout, and has no evidence to fit.
    if finding.kind != "hang":
        case_count = session.settings.cases or count_reported_cases(results, GRAPH, finding.backend)
        failures += _collect_failures(session, entry, case_count)
    for evidence in _propose_evidence(finding.kind, failures):
        candidate = replace(entry, **evidence)
        is_fitted = all(
            candidate.matches_failure(*each, session.get_tolerance(each.prepared))
            for each in failures
        )
        if is_fitted and not find_loose_bound(candidate, session.get_sample(GRAPH, name)):
            return candidate, len(failures)
    pinned_cases = [
        (prepared, make_pin(prepared.case, outcome, discrepancy))
        for prepared, outcome, discrepancy in failures
    ]
    entry = pin_failures(session, entry, pinned_cases)
    return entry, len(entry.pinned)


def _collect_failures(
    session: Session, entry: KnownFinding, case_count: int
) -> Iterator[_GraphFailure]:
    """Yield the minimal failures like the witness of `entry` in the first `case_count` graphs."""
    (name,), (schedule,) = session.backends, schedule_generated_cases(session)
    attribution, pattern = GraphAttribution(session, name), format_pattern(entry.witness_case)
    for indexes in batched(range(case_count), _BATCH_SIZE, strict=False):
        graphs = [schedule.get_case(index) for index in indexes]
        for graph, verdicts in zip(graphs, check_cases(session, graphs), strict=True):
            if not verdicts[name].minimal or not (alone := attribution.run_case(graph)).discrepancy:
                continue
            assert isinstance(graph, PreparedGraph)
            # A run reports the later causes of a graph once its earlier ones are known.
            for minimal, verdict in attribution.iter_causes(graph, alone):
                if (
                    (verdict.status, verdict.stage) == ("failed", entry.stage)
                    and verdict.outcome
                    and verdict.discrepancy
                    and verdict.discrepancy.kind in entry.kinds
                    and format_pattern(minimal.case) == pattern
                ):
                    yield _GraphFailure(minimal, verdict.outcome, verdict.discrepancy)


def _propose_evidence(kind: str, failures: Sequence[_GraphFailure]) -> list[dict[str, Any]]:
    """Return the alternative evidence fields for `failures` of `kind`."""
    if kind in ("values", "shape"):
        return [{"predicts": name} for name in FAULTY_REWRITES]
    if kind == "crash":
        signals = sorted({each.outcome.signal for each in failures if each.outcome.signal})
        return [{"signals": signals}] if signals else []
    if kind in ("error", "dtype"):
        return [{"message": fit_message(each.discrepancy.detail for each in failures)}]
    return [{}]
