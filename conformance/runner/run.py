"""A whole run: check the known findings, run every chunk, and reduce each failure group."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from conformance.core.case import GRAPH, Case
from conformance.evaluation.verdict import Verdict
from conformance.execution.session import Session
from conformance.results.schema import Finding, FixedFinding, Results
from conformance.runner.chunk_execution import (
    ChunkResult,
    group_chunks,
    list_persistent_backends,
    run_chunks,
)
from conformance.runner.jobs import Jobs
from conformance.runner.scheduling import CaseSchedule, Chunk, count_planned_cases, iter_chunks
from conformance.runner.summary import assemble_results, find_all_failure_groups
from conformance.triage.conventions import annotate_conventions
from conformance.triage.graph_findings import has_minimal_case, reduce_graph_failure_group
from conformance.triage.grouping import FailureGroup
from conformance.triage.known_examples import WitnessResult, check_witness, complete_findings
from conformance.triage.reduction import make_unshrunk_finding, reduce_failure_group
from conformance.triage.state_findings import reduce_state_group

# The id of a known finding, and a backend.
_EntryKey = tuple[str, str]
_FixedKeys = frozenset[_EntryKey]
_MAX_SERIAL_CASES = 1000
# Completing a known finding takes about this many times as long as checking its witness.
_COMPLETION_COST = 2.5
# However long the other stages take, cases get this share of a time limit.
_MIN_CASE_TIME_SHARE = 0.4


class Progress:
    """Progress callback interface. The default methods do nothing."""

    def start_stage(self, name: str, total: int | None) -> None:
        """A stage of `total` steps begins; `total` is None if only a time limit ends it."""

    def advance(self, steps: int, failures: int = 0) -> None:
        """Another `steps` steps are done, with `failures` new failures among them."""


class _JobState(NamedTuple):
    session: Session
    schedules: Sequence[CaseSchedule]


class _Reduction(NamedTuple):
    schedule: int
    group: FailureGroup
    sequence: tuple[Case, ...]


def execute_run(
    session: Session, schedules: Sequence[CaseSchedule], progress: Progress | None = None
) -> Results:
    """Run `schedules` in `session`. Ctrl-C ends the run early, with the results so far."""
    return _Run(session, schedules, progress or Progress()).execute_stages()


class _Run:
    def __init__(
        self, session: Session, schedules: Sequence[CaseSchedule], progress: Progress
    ) -> None:
        self._session, self._schedules, self._progress = session, schedules, progress
        self._start_time = time.monotonic()
        self._statistics = [
            schedule.create_statistics(session.settings.shard) for schedule in schedules
        ]
        self._known: dict[_EntryKey, Finding] = {}
        self._witness_verdicts: dict[_EntryKey, Verdict] = {}
        self._seconds_per_witness = 0.0
        self._graph_chunks: list[Chunk] = []
        self._fixed: list[FixedFinding] = []
        # By (schedule, backend), call sequences that reproduce a `state` failure.
        self._sequences: defaultdict[tuple[int, str], list[tuple[Case, ...]]] = defaultdict(list)
        self._groups: list[tuple[int, FailureGroup]] | None = None
        self._reduced: dict[str, Finding] = {}

    def execute_stages(self) -> Results:
        session, settings = self._session, self._session.settings
        handshakes = {name: worker.handshake for name, worker in session.workers.items()}
        job_count = _count_jobs(session, self._schedules)
        if job_count > 1:
            # A job must not inherit a worker's pipes.
            session.stop_workers()
        interrupted = False
        try:
            with Jobs(job_count, _JobState(session, self._schedules)) as pool:
                scheduled = self._list_scheduled_entries()
                self._check_witnesses(pool, scheduled)
                self._run_cases(pool, job_count)
                if job_count > 1 or len(self._schedules) > 1 or scheduled:
                    self._repeat_stateful_schedules(pool)
                self._check_entries_matched_by_graphs(pool)
                self._complete_known_findings(pool)
                self._reduce_groups(pool)
        except KeyboardInterrupt:
            interrupted = True
        new = [
            self._reduced.get(group.id)
            or make_unshrunk_finding(group, self._schedules[schedule].get_case)
            for schedule, group in self._find_groups()
        ]
        support = {
            (op, k): v for k, handshake in handshakes.items() for op, v in handshake.ops.items()
        }
        known = list(self._known.values())
        counts, findings = assemble_results(self._statistics, support, new, known)
        return Results(
            seed=settings.seed,
            counts=counts,
            findings=findings,
            fixed=sorted(self._fixed, key=lambda fixed: (fixed.id, fixed.backend)),
            versions={name: handshake.version for name, handshake in handshakes.items()},
            tolerances=settings.tolerances,
            cases=settings.cases,
            shard=settings.shard,
            interrupted=interrupted,
            seconds=round(time.monotonic() - self._start_time, 2),
            statistics=self._statistics if settings.shard[1] > 1 else None,
        )

    def _list_scheduled_entries(self) -> set[_EntryKey]:
        session = self._session
        pairs = {
            (schedule.stream.op, name) for schedule in self._schedules for name in schedule.lengths
        }
        return {
            (entry.id, name)
            for entry in session.known
            for name in session.get_affected_backends(entry)
            if (entry.op, name) in pairs
        }

    def _list_matched_entries(self) -> set[_EntryKey]:
        return {
            (entry_id, name)
            for op_statistics in self._statistics
            for name, backend_statistics in op_statistics.by_backend.items()
            for entry_id in backend_statistics.known
        }

    def _group_by_entry(self, keys: Collection[_EntryKey]) -> list[tuple[int, list[str]]]:
        """Return the index of each entry in `keys`, with the names of its backends in `keys`."""
        session = self._session
        return [
            (index, names)
            for index, entry in enumerate(session.known)
            if (names := [name for name in session.backends if (entry.id, name) in keys])
        ]

    def _check_witnesses(self, pool: Jobs[_JobState], keys: Collection[_EntryKey]) -> None:
        tasks, start_time = self._group_by_entry(keys), time.monotonic()
        self._progress.start_stage("known findings", len(tasks))
        for (index, _), results in pool.map(_check_witness, tasks):
            for verdict, finding in results:
                key = self._session.known[index].id, finding.backend
                self._witness_verdicts[key] = verdict
                if isinstance(finding, FixedFinding):
                    self._fixed.append(finding)
                else:
                    self._known[key] = finding
            self._progress.advance(1)
        self._seconds_per_witness = (time.monotonic() - start_time) / max(len(keys), 1)

    def _check_entries_matched_by_graphs(self, pool: Jobs[_JobState]) -> None:
        """A graph can match the entry of an op that has no schedule on its backend.

        If such an entry is fixed, it must excuse nothing, so the graphs run again without it.
        """
        while keys := self._list_matched_entries() - self._witness_verdicts.keys():
            self._check_witnesses(pool, keys)
            names = {name for _, name in keys & self._get_fixed_keys()}
            chunks = [
                each
                for each in self._graph_chunks
                if names & self._schedules[each.schedule].lengths.keys()
            ]
            for index in {chunk.schedule for chunk in chunks}:
                self._reset_statistics(index)
            if chunks:
                self._progress.start_stage("cases", sum(len(chunk.indexes) for chunk in chunks))
                self._run_chunk_groups(pool, ([chunk] for chunk in chunks))

    def _complete_known_findings(self, pool: Jobs[_JobState]) -> None:
        """Only the known findings that a case matched are reported, so only they need details."""
        tasks = []
        for index, names in self._group_by_entry(self._list_matched_entries() & self._known.keys()):
            entry_id = self._session.known[index].id
            verdicts = {
                name: verdict
                for (other_id, name), verdict in self._witness_verdicts.items()
                if other_id == entry_id
            }
            tasks.append((index, [self._known[entry_id, name] for name in names], verdicts))
        self._progress.start_stage("known findings", len(tasks))
        for _, findings in pool.map(_complete_findings, tasks):
            self._known |= {(finding.cause, finding.backend): finding for finding in findings}
            self._progress.advance(1)

    def _get_fixed_keys(self) -> _FixedKeys:
        return frozenset((fixed.id, fixed.backend) for fixed in self._fixed)

    def _run_cases(self, pool: Jobs[_JobState], job_count: int) -> None:
        session, seconds = self._session, self._session.settings.seconds
        planned = None if seconds else count_planned_cases(self._schedules, session.settings.shard)
        self._progress.start_stage("cases", planned)

        min_end_time = time.monotonic() + (seconds or 0) * _MIN_CASE_TIME_SHARE

        def iter_due_chunks() -> Iterator[Chunk]:
            for index, chunk in enumerate(iter_chunks(session, self._schedules)):
                # However short the time limit, every op gets its first chunk.
                is_first = index < len(self._schedules)
                if (
                    seconds
                    and not is_first
                    and time.monotonic() > max(min_end_time, self._estimate_end_time(seconds))
                ):
                    return
                if self._schedules[chunk.schedule].stream.op == GRAPH:
                    self._graph_chunks.append(chunk)
                yield chunk

        groups: Iterator[list[Chunk]] = ([chunk] for chunk in iter_due_chunks())
        if job_count > 1 and not seconds:
            groups = group_chunks(session, self._schedules, iter_due_chunks())
        self._run_chunk_groups(pool, groups)

    def _estimate_end_time(self, seconds: float) -> float:
        """Return when cases must end for the whole session to take `seconds`."""
        reserved = len(self._list_matched_entries()) * self._seconds_per_witness * _COMPLETION_COST
        return self._session.start_time + seconds - reserved

    def _run_chunk_groups(self, pool: Jobs[_JobState], groups: Iterable[list[Chunk]]) -> None:
        fixed = self._get_fixed_keys()
        for (chunks, _), result in pool.map(_run_chunks, ((each, fixed) for each in groups)):
            self._add_result(chunks[0].schedule, result)
            failure_count = sum(len(s.failures) for s in result.statistics.by_backend.values())
            self._progress.advance(sum(len(chunk.indexes) for chunk in chunks), failure_count)

    def _reset_statistics(self, index: int) -> None:
        schedule = self._schedules[index]
        self._statistics[index] = schedule.create_statistics(self._session.settings.shard)
        for name in schedule.lengths:
            self._sequences.pop((index, name), None)

    def _add_result(self, schedule: int, result: ChunkResult) -> None:
        self._statistics[schedule].merge(result.statistics)
        self._schedules[schedule].kept |= result.kept
        for backend, sequence in result.sequences.items():
            self._sequences[schedule, backend].append(sequence)

    def _repeat_stateful_schedules(self, pool: Jobs[_JobState]) -> None:
        """Which calls share a kernel's process depends on the jobs, and so do its `state` failures.

        A schedule with such a failure is therefore run again, in order and in a fresh process.
        """
        session, fixed = self._session, self._get_fixed_keys()
        stateful = {
            index
            for index, backend in self._sequences
            if session.backends[backend].keeps_process and self._schedules[index].listed is None
        }
        if not stateful or session.settings.seconds:
            return
        tasks = [
            ([c for c in iter_chunks(session, self._schedules) if c.schedule == index], fixed)
            for index in sorted(stateful)
        ]
        self._progress.start_stage("stateful ops", len(tasks))
        for (chunks, _), result in pool.map(_run_chunks_in_fresh_process, tasks):
            index = chunks[0].schedule
            observed = {backend for schedule, backend in self._sequences if schedule == index}
            # A failure that needs another op's calls does not repeat, and must still be reported.
            if observed <= result.sequences.keys():
                self._reset_statistics(index)
                self._add_result(index, result)
            self._progress.advance(1)

    def _find_groups(self) -> list[tuple[int, FailureGroup]]:
        if self._groups is None:
            self._groups = find_all_failure_groups(self._statistics)
            for schedule, group in self._groups:
                ids = {(failure.index, group.backend): group.id for failure in group.failures}
                self._schedules[schedule].finding_ids |= ids
        return self._groups

    def _reduce_groups(self, pool: Jobs[_JobState]) -> None:
        tasks = []
        for schedule, group in self._find_groups():
            sequences = self._sequences.get((schedule, group.backend), [])
            sequence = min(sequences, key=_rank_sequence, default=())
            task = _Reduction(schedule, group, sequence if group.kind == "state" else ())
            tasks.append((task, self._get_fixed_keys()))
        self._progress.start_stage("shrinking", len(tasks))
        for _, finding in pool.map(_reduce_group, tasks):
            self._reduced[finding.id] = finding
            self._progress.advance(1)


def _rank_sequence(sequence: Sequence[Case]) -> tuple[int, int]:
    return len(sequence), sum(x.size for case in sequence for x in case.inputs.values())


def _count_jobs(session: Session, schedules: Sequence[CaseSchedule]) -> int:
    """A few listed cases may be one call sequence, which a user's kernel must get in order."""
    is_listed = all(each.listed and list_persistent_backends(session, each) for each in schedules)
    if is_listed and sum(len(each.listed or ()) for each in schedules) <= _MAX_SERIAL_CASES:
        return 1
    return len(list(islice(iter_chunks(session, schedules), session.settings.jobs)))


def _check_witness(state: _JobState, task: tuple[int, list[str]]) -> list[WitnessResult]:
    index, names = task
    return check_witness(state.session, state.session.known[index], names)


def _complete_findings(
    state: _JobState, task: tuple[int, list[Finding], dict[str, Verdict]]
) -> list[Finding]:
    index, findings, verdicts = task
    return complete_findings(state.session, state.session.known[index], findings, verdicts)


def _run_chunks(state: _JobState, task: tuple[list[Chunk], _FixedKeys]) -> ChunkResult:
    chunks, state.session.fixed = task
    return run_chunks(state.session, state.schedules[chunks[0].schedule], chunks)


def _run_chunks_in_fresh_process(
    state: _JobState, task: tuple[list[Chunk], _FixedKeys]
) -> ChunkResult:
    state.session.stop_workers()
    state.session.breakers.clear()
    return _run_chunks(state, task)


def _reduce_group(state: _JobState, task: tuple[_Reduction, _FixedKeys]) -> Finding:
    session = state.session
    (index, group, sequence), session.fixed = task
    schedule = state.schedules[index]
    if has_minimal_case(group):
        return reduce_graph_failure_group(session, group)
    finding = reduce_state_group(session, group, sequence) if sequence else None
    finding = finding or reduce_failure_group(session, group, schedule.get_case)
    case_count = schedule.lengths[group.backend]
    annotate_conventions(finding, session, group, schedule.get_case, case_count)
    return finding
