"""Runs cases on the backends of a session and returns verdicts. Every interface calls this."""

from collections.abc import Mapping, Sequence

from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Verdict
from conformance.execution.blame import assign_blame
from conformance.execution.confirmation import run_confirmed
from conformance.execution.graph_attribution import attribute_graph_failure
from conformance.execution.session import Session

# Splitting a failed batch costs about as much as compiling ten graphs alone.
_MIN_UNBATCHED_RATE = 0.1


def check_cases(
    session: Session,
    prepared_cases: Sequence[PreparedCase],
    positions: Mapping[str, Sequence[int]] | None = None,
) -> list[dict[str, Verdict]]:
    """Return per case the verdict of each backend and of the reference.

    Args:
        session: The backends and the known findings.
        prepared_cases: Cases of one op.
        positions: The backends to use, each with the positions of its cases in `prepared_cases`.
            By default all get all.
    """
    verdicts: list[dict[str, Verdict]] = [{} for _ in prepared_cases]
    if positions is None:
        positions = dict.fromkeys(session.backends, range(len(prepared_cases)))
    for name, own_positions in positions.items():
        supported = []
        for index in own_positions:
            if reason := session.get_unsupported_reason(name, prepared_cases[index]):
                verdicts[index][name] = Verdict("unsupported", reason=reason)
            else:
                supported.append(index)
        unbatched = [i for i in supported if _may_fail_batch(session, name, prepared_cases[i])]
        batched = [index for index in supported if index not in unbatched]
        if batched and prepared_cases[batched[0]].case.is_graph:
            # A runtime may decline a dynamic graph, which splits its batch.
            batched.sort(key=lambda index: prepared_cases[index].case.get_choice("shapes"))
        for indexes in filter(None, [batched, *([index] for index in unbatched)]):
            results = run_confirmed(session, name, [prepared_cases[i] for i in indexes])
            for index, verdict in zip(indexes, results, strict=True):
                verdicts[index][name] = attribute_graph_failure(
                    session, name, prepared_cases[index], verdict
                )
    for prepared, by_backend in zip(prepared_cases, verdicts, strict=True):
        assign_blame(prepared, by_backend, session.backends)
    return verdicts


def _may_fail_batch(session: Session, name: str, prepared: PreparedCase) -> bool:
    """Whether `prepared` is a graph with a known pattern that often fails a shared compilation."""
    if not prepared.case.is_graph or session.workers[name].handshake.batch == 1:
        return False
    entries = session.find_covering_entries(name, prepared)
    return any(
        "error" in each.kinds and (each.failure_rate or 0) >= _MIN_UNBATCHED_RATE
        for each in entries
    )


def check_case(
    session: Session,
    prepared: PreparedCase,
    names: Sequence[str],
    *,
    fresh: Sequence[str] = (),
    timeout: float | None = None,
) -> dict[str, Verdict]:
    """Run `prepared` once, unconfirmed, on the backends `names`; those in `fresh` restart."""
    verdicts = {}
    for name in names:
        worker = session.workers[name]
        if reason := session.get_unsupported_reason(name, prepared):
            verdicts[name] = Verdict("unsupported", reason=reason)
            continue
        if name in fresh:
            worker.ensure_fresh_process()
        (outcome,) = worker.run(
            [prepared], timeout=session.get_known_timeout(name, prepared) or timeout
        )
        verdicts[name] = session.judge_outcome(name, prepared, outcome)
        # Even if it passes, such a case may have corrupted the process.
        if session.is_known_to_crash_on(name, prepared):
            worker.stop()
    assign_blame(prepared, verdicts, session.backends)
    return verdicts
