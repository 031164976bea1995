"""Assigns cases to backends, in chunks that jobs can run in any order."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple

from conformance.backends.catalog import REFERENCE, Backend
from conformance.core.case import GRAPH, Case
from conformance.core.errors import ConformanceError
from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Verdict
from conformance.execution.session import Session, runs_only_graphs
from conformance.graphs.composition import list_connectable_pairs
from conformance.ops import get_op_names
from conformance.ops.features import VALID
from conformance.results.statistics import BackendStatistics, OpStatistics
from conformance.runner.budgets import (
    MAX_DEFAULT_CASES,
    compute_base_count,
    compute_default_count,
    compute_selection_scale,
)
from conformance.runner.graph_support import build_graph_support

_CHUNK_GRAPHS = 100
_CHUNK_CASES = 400
# The most cases of one chunk that a backend compiles or selects.
_SLOW_CHUNK_CASES = 64
# Under a time limit: the first round's share of an op's base count, and the growth per round.
_FIRST_ROUND_SHARE, _ROUND_GROWTH = 1 / 24, 1.5
# A compiled case takes about as long as this many others.
_COMPILED_CASE_COST = 15


@dataclass
class CaseSchedule:
    """A stream of generated or listed cases. `lengths` is the case count per backend."""

    stream: CaseStream
    lengths: dict[str, int] = field(default_factory=dict)
    listed: Sequence[Case] | None = None
    # Backends that lack the op, with the reason and the number of cases that they miss.
    missing_op_counts: dict[str, tuple[str, int]] = field(default_factory=dict)
    chunk_cases: int = _CHUNK_CASES
    # The backends that run the cases which add the most coverage. The others run a prefix.
    selecting_backends: set[str] = field(default_factory=set)
    # For a caller that reports case by case: what to keep of a verdict. By (index, backend), the
    # run leaves that in `kept`, and the id of each new failure's finding in `finding_ids`.
    keep: Callable[[PreparedCase, Verdict], Any] | None = None
    kept: dict[tuple[int, str], Any] = field(default_factory=dict)
    finding_ids: dict[tuple[int, str], str] = field(default_factory=dict)

    def get_case(self, index: int) -> PreparedCase:
        if self.listed is None:
            return self.stream.get_case(index)
        case = self.listed[index]
        return PreparedCase(case, None if case.expected is None else VALID)

    def count_drawn_cases(self, name: str) -> int:
        """Return the length of the stream's prefix that holds the cases of the backend `name`."""
        if name in self.selecting_backends:
            return math.ceil(self.lengths[name] / _SLOW_CHUNK_CASES) * self.chunk_cases
        return self.lengths[name]

    def create_statistics(self, shard: tuple[int, int]) -> OpStatistics:
        by_backend = {name: BackendStatistics() for name in self.lengths}
        for name, (reason, length) in self.missing_op_counts.items():
            by_backend[name] = BackendStatistics(
                unsupported={reason: len(_select_shard(range(length), shard))}
            )
        return OpStatistics(self.stream, by_backend)


class Chunk(NamedTuple):
    """Cases that one job runs together.

    Attributes:
        schedule: The index of their schedule.
        indexes: Their indexes in its stream.
        counts: Per backend, how many of the leading `indexes` it runs or, if it selects its cases,
            how many of `candidates`.
        candidates: `indexes` and the cases of the other shards between them. Every shard makes the
            same selection, and runs its own part.
    """

    schedule: int
    indexes: range
    counts: dict[str, int]
    candidates: range


def schedule_generated_cases(session: Session) -> list[CaseSchedule]:
    """Backends with declared limits get their own stream; all others share one per op."""
    settings = session.settings
    requested_ops = list(dict.fromkeys(settings.ops))
    scale = compute_selection_scale(requested_ops)
    schedules: list[CaseSchedule] = []
    for op in [op for op in requested_ops if op != GRAPH] if requested_ops else get_op_names():
        for name, backend in session.backends.items():
            if runs_only_graphs(name, settings):
                continue
            handshake = session.workers[name].handshake
            support = handshake.ops.get(op)
            if support is None and not backend.is_builtin:
                # A user's kernel gives a hint only if it has a function with a similar name.
                hint = handshake.lacks.get(op)
                if requested_ops and len(session.backends) == 1:
                    ending = f"; {hint}" if hint else ""
                    raise ConformanceError(f"{name} does not define {op}{ending}")
                if not hint:
                    continue
            stream = (
                support.create_stream(op, settings.seed)
                if support
                else CaseStream(op, settings.seed)
            )
            schedule = next((schedule for schedule in schedules if schedule.stream == stream), None)
            if schedule is None:
                schedules.append(schedule := CaseSchedule(stream))
            length = settings.cases or compute_default_count(op, backend, scale)
            if support is None:
                schedule.missing_op_counts[name] = handshake.get_missing_op_reason(op), length
            else:
                schedule.lengths[name] = length
                if not settings.cases and _selects_cases(backend):
                    schedule.selecting_backends.add(name)
    if not requested_ops or GRAPH in requested_ops:
        schedules += _schedule_graphs(session, scale)
    for schedule in schedules:
        if schedule.lengths:
            schedule.lengths[REFERENCE] = max(map(schedule.count_drawn_cases, schedule.lengths))
    return schedules


def _selects_cases(backend: Backend) -> bool:
    """Whether `backend` is a runtime whose quota is a small part of the usual case count.

    One that keeps its process gets consecutive cases, since those form the call sequences.
    """
    max_quota = MAX_DEFAULT_CASES * _SLOW_CHUNK_CASES / _CHUNK_CASES
    is_slow = (backend.quota or math.inf) <= max_quota
    return is_slow and backend.is_builtin and not backend.keeps_process


def _schedule_graphs(session: Session, scale: float) -> list[CaseSchedule]:
    """Return one stream of graphs per backend, drawn within what that backend supports."""
    settings, schedules = session.settings, list[CaseSchedule]()
    for name, backend in session.backends.items():
        handshake = session.workers[name].handshake
        support = build_graph_support(session, name) if handshake.graphs else {}
        stream = CaseStream(GRAPH, settings.seed, graph_support=support)
        schedule = next((each for each in schedules if each.stream == stream), None)
        schedule = schedule or CaseSchedule(stream, chunk_cases=_CHUNK_GRAPHS)
        length = settings.cases or compute_default_count(GRAPH, backend, scale)
        if list_connectable_pairs(support):
            schedule.lengths[name] = length
        elif backend.is_builtin or GRAPH in settings.ops:
            no_pair = "no two of its ops connect in a graph"
            reason = no_pair if handshake.graphs else handshake.get_missing_op_reason(GRAPH)
            schedule.missing_op_counts[name] = reason, length
        else:
            continue
        if schedule not in schedules:
            schedules.append(schedule)
    return schedules


def schedule_listed_cases(session: Session, cases: Sequence[Case]) -> list[CaseSchedule]:
    schedules = []
    for op in dict.fromkeys(case.op for case in cases):
        listed = [case for case in cases if case.op == op]
        lengths = dict.fromkeys([*session.backends, REFERENCE], len(listed))
        schedules.append(CaseSchedule(CaseStream(op, session.settings.seed), lengths, listed))
    return schedules


def iter_chunks(session: Session, schedules: Sequence[CaseSchedule]) -> Iterator[Chunk]:
    """Yield one chunk of each schedule in rotation. With only a time limit, there is no end."""
    is_timed = session.settings.seconds and all(each.listed is None for each in schedules)
    order = [index for index, schedule in enumerate(schedules) if schedule.lengths]
    if is_timed:
        # The last round is incomplete, so the ops with the most features come first.
        order.sort(key=lambda index: -compute_base_count(schedules[index].stream.op))
    iter_own_chunks = _iter_timed_chunks if is_timed else _iter_fixed_chunks
    for row in zip_longest(*(iter_own_chunks(session, schedules[index], index) for index in order)):
        yield from (chunk for chunk in row if chunk and chunk.indexes)


def count_planned_cases(schedules: Sequence[CaseSchedule], shard: tuple[int, int]) -> int:
    """Return the number of cases that `shard` runs without a time limit."""
    return sum(
        len(_select_shard(range(schedule.lengths.get(REFERENCE, 0)), shard))
        for schedule in schedules
    )


def _iter_fixed_chunks(session: Session, schedule: CaseSchedule, index: int) -> Iterator[Chunk]:
    """Divide `schedule`, whose index is `index`, into chunks."""
    total, compiled_count = schedule.lengths[REFERENCE], _count_compiled_cases(session, schedule)
    shard, start = session.settings.shard, 0
    while start < total:
        selected_count = start // schedule.chunk_cases * _SLOW_CHUNK_CASES
        selections = {
            name: min(length - selected_count, _SLOW_CHUNK_CASES)
            for name, length in schedule.lengths.items()
            if name in schedule.selecting_backends and start < schedule.count_drawn_cases(name)
        }
        prefixes = {
            name: max(length - start, 0)
            for name, length in schedule.lengths.items()
            if name not in schedule.selecting_backends
        }
        size = schedule.chunk_cases
        if not selections:
            is_slow = compiled_count - start > _SLOW_CHUNK_CASES and schedule.stream.op != GRAPH
            size = (min(size, _SLOW_CHUNK_CASES) if is_slow else size) * shard[1]
        indexes = range(start, min(start + size, total))
        chunk = _make_shard_chunk(index, indexes, prefixes, shard)
        yield chunk._replace(counts=chunk.counts | selections, candidates=indexes)
        start = indexes.stop


def _iter_timed_chunks(session: Session, schedule: CaseSchedule, index: int) -> Iterator[Chunk]:
    """Yield growing chunks, of which each backend gets a share in proportion to its length."""
    total, settings = schedule.lengths[REFERENCE], session.settings
    cost = max(_COMPILED_CASE_COST * _count_compiled_cases(session, schedule) / total, 1)
    size = compute_base_count(schedule.stream.op) * _FIRST_ROUND_SHARE / cost
    start = 0
    while not settings.cases or start < total:
        stop = start + math.ceil(size) * settings.shard[1]
        indexes = range(start, min(stop, total) if settings.cases else stop)
        counts = {
            name: max(math.ceil(len(indexes) * length / total), settings.shard[1])
            for name, length in schedule.lengths.items()
        }
        yield _make_shard_chunk(index, indexes, counts, settings.shard)
        start, size = stop, min(size * _ROUND_GROWTH, _CHUNK_CASES / cost)


def _count_compiled_cases(session: Session, schedule: CaseSchedule) -> int:
    compiling = (name for name, backend in session.backends.items() if backend.compiles)
    return max((schedule.lengths.get(name, 0) for name in compiling), default=0)


def _make_shard_chunk(
    schedule_index: int, indexes: range, counts: dict[str, int], shard: tuple[int, int]
) -> Chunk:
    """Return the part of `shard` in `indexes`, of which each backend gets the first `counts`."""
    shard_counts = {
        name: count
        for name, length in counts.items()
        if name != REFERENCE and (count := len(_select_shard(indexes[:length], shard)))
    }
    own_indexes = _select_shard(indexes, shard)
    return Chunk(schedule_index, own_indexes, shard_counts, own_indexes)


def _select_shard(indexes: range, shard: tuple[int, int]) -> range:
    number, shard_count = shard
    return indexes[(number - 1 - indexes.start) % shard_count :: shard_count]
