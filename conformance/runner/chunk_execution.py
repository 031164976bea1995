"""Runs chunks of cases, keeping call sequences whole and giving a kernel one long-lived process."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from conformance.core.case import GRAPH, Case
from conformance.evaluation.call_sequences import locate_case
from conformance.evaluation.verdict import Verdict
from conformance.execution.checks import check_cases
from conformance.execution.session import Session
from conformance.results.statistics import BackendStatistics, OpStatistics
from conformance.runner.case_selection import select_chunk_indexes
from conformance.runner.scheduling import CaseSchedule, Chunk
from conformance.triage.grouping import TRANSIENT_KINDS

# However many jobs there are, one process of a user's kernel gets this many of an op's cases.
_MIN_CASES_IN_ONE_PROCESS = 1200


class ChunkResult(NamedTuple):
    """What a job returns for consecutive chunks of one schedule.

    Attributes:
        statistics: The verdicts of the cases.
        kept: By (index, backend), what `CaseSchedule.keep` returned.
        sequences: Per backend, calls that reproduce a `state` failure, the failing one last.
    """

    statistics: OpStatistics
    kept: dict[tuple[int, str], Any]
    sequences: dict[str, tuple[Case, ...]]


def list_persistent_backends(session: Session, schedule: CaseSchedule) -> list[str]:
    """Return the backends of `schedule` whose process serves one chunk after another."""
    return [
        name
        for name, backend in session.backends.items()
        if backend.keeps_process and name in schedule.lengths
    ]


def group_chunks(
    session: Session, schedules: Sequence[CaseSchedule], chunks: Iterable[Chunk]
) -> Iterator[list[Chunk]]:
    """Yield the lists of `chunks` that one job must run in order.

    For a user's kernel those are the leading chunks of generated cases, and all of listed cases.
    """
    pending: defaultdict[int, list[Chunk]] = defaultdict(list)
    remaining = {
        index: _MIN_CASES_IN_ONE_PROCESS if schedule.listed is None else math.inf
        for index, schedule in enumerate(schedules)
        if list_persistent_backends(session, schedule)
    }
    for chunk in chunks:
        pending[chunk.schedule].append(chunk)
        remaining[chunk.schedule] = remaining.get(chunk.schedule, 0) - len(chunk.indexes)
        if remaining[chunk.schedule] <= 0:
            yield pending.pop(chunk.schedule)
    yield from pending.values()


def run_chunks(session: Session, schedule: CaseSchedule, chunks: Iterable[Chunk]) -> ChunkResult:
    """Run `chunks` of `schedule` in order."""
    result = ChunkResult(_create_statistics(schedule), {}, {})
    for chunk in chunks:
        result.statistics.merge(_run_chunk(session, schedule, chunk, result))
    return result


def _create_statistics(schedule: CaseSchedule) -> OpStatistics:
    return OpStatistics(schedule.stream, {name: BackendStatistics() for name in schedule.lengths})


def _run_chunk(
    session: Session, schedule: CaseSchedule, chunk: Chunk, result: ChunkResult
) -> OpStatistics:
    """A case's predecessors in its sequence run too, but count only in their own chunk."""
    indexes: Sequence[int] = chunk.indexes
    if schedule.listed is None and schedule.stream.op != GRAPH:
        starts = {index: index - locate_case(index).position for index in indexes}
        indexes = sorted({k for index in indexes for k in range(starts[index], index + 1)})
    get_case = cache(schedule.get_case)
    positions: dict[str, Sequence[int]] = {}
    for name, count in chunk.counts.items():
        if name in schedule.selecting_backends:
            own = select_chunk_indexes(session.workers[name], chunk, get_case)
            positions[name] = [position for position, index in enumerate(indexes) if index in own]
        else:
            positions[name] = range(bisect_right(indexes, chunk.indexes[count - 1]))
    prepared_cases = list(map(get_case, indexes))
    checked = check_cases(session, prepared_cases, positions)
    statistics = _create_statistics(schedule)
    # The chunk that owns a predecessor need not see its transient failure, so its successor counts.
    deferred: dict[str, Verdict] = {}
    for index, prepared, verdicts in zip(indexes, prepared_cases, checked, strict=True):
        for name, verdict in verdicts.items():
            if verdict.earlier_calls:
                result.sequences.setdefault(name, (*verdict.earlier_calls, prepared.case))
            if index not in chunk.indexes:
                if verdict.discrepancy and verdict.discrepancy.kind in TRANSIENT_KINDS:
                    deferred[name] = verdict
                continue
            if name in deferred and verdict.status == "passed":
                verdict = Verdict("failed", None, deferred.pop(name).discrepancy)
            statistics.by_backend[name].record_verdict(
                index, prepared, verdict, session.get_tolerance(prepared)
            )
            if schedule.keep:
                result.kept[index, name] = schedule.keep(prepared, verdict)
        if index in chunk.indexes:
            statistics.record_features(index, prepared)
    return statistics
