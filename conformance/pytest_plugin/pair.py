"""One op on one backend: what a test gets as `conformance_pair`."""

from collections.abc import Sequence
from functools import cached_property

import msgspec
import pytest
from hypothesis.strategies import SearchStrategy

from conformance.api.judging import format_case_line
from conformance.api.strategies import build_strategy
from conformance.backends.catalog import REFERENCE, Backend
from conformance.core.case import GRAPH, Case
from conformance.core.errors import ConformanceError
from conformance.evaluation.prepared_case import PreparedCase
from conformance.execution.checks import check_cases
from conformance.execution.session import Session, runs_only_graphs
from conformance.ops import get_selectable_names
from conformance.pytest_plugin.worker_pool import WorkerPool
from conformance.report.commands import render_commands
from conformance.report.junit import format_failures, get_skip_reason
from conformance.report.wording import format_backend
from conformance.results.schema import Results
from conformance.runner.run import execute_run
from conformance.runner.run_metadata import add_run_metadata
from conformance.runner.scheduling import schedule_generated_cases

# The number of cases for a compiling backend that runs only to assign blame.
_COMPILED_PEER_CASES = 30


class Pair:
    """`op` and `backend` are names. `compiles` says that each case costs a compilation."""

    def __init__(self, pool: WorkerPool, op: str, backend: Backend) -> None:
        self.op, self.backend, self.compiles = op, backend.name, backend.compiles
        self._pool, self._backend = pool, backend
        self._peer_backends = [
            each
            for each in pool.backends
            if each.is_builtin
            and each is not backend
            and not runs_only_graphs(each.name, pool.options.settings)
        ]

    def __repr__(self) -> str:
        return f"{self.op}-{self.backend}"

    def check(self) -> None:
        """Run the generated cases, add them to the report, and fail on any new finding."""
        __tracebackhide__ = True
        try:
            self._pool.reporter.start_report()
            results = self._compute_results()
        except ConformanceError as error:
            self._pool.reporter.add_error(error)
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        render_commands(results, self._pool.options.settings.out)
        self._pool.reporter.add_results(results)
        if results.interrupted:
            raise KeyboardInterrupt
        if results.new_findings:
            pytest.fail(format_failures(results.new_findings, results), pytrace=False)
        if not results.checks:
            reason = get_skip_reason(results.counts[0])
            if self._backend.is_builtin:
                pytest.skip(reason)
            pytest.fail(f"nothing was checked: {reason}", pytrace=False)

    def cases(self) -> SearchStrategy[Case]:
        """The strategy of the cases that the backend supports. Skips the test if it has none."""
        __tracebackhide__ = True
        handshake = self._pool.get_worker(self._backend).handshake
        if not handshake.has_op(self.op):
            pytest.skip(handshake.get_missing_op_reason(self.op))
        (schedule,) = schedule_generated_cases(self._single_backend_session)
        return build_strategy(schedule.stream).filter(
            lambda case: not handshake.get_unsupported_reason(PreparedCase(case))
        )

    def check_case(self, case: Case) -> str:
        """Fail if the case shows a new fault. Else it is "passed", "known" or "unsupported"."""
        __tracebackhide__ = True
        prepared = PreparedCase(case)
        (verdicts,) = check_cases(self._single_backend_session, [prepared])
        if verdicts[self.backend].undecided and self._peer_backends:
            (verdicts,) = check_cases(
                self._pool.create_session([self._backend, *self._peer_backends]), [prepared]
            )
        for name in (REFERENCE, self.backend):
            if verdicts[name].status == "failed":
                summary = f"{case.op} on {format_backend(name)} {verdicts[name].format_summary()}"
                raise AssertionError(f"{summary}\n{format_case_line(case)}")
        if verdicts[self.backend].status == "skipped":
            raise AssertionError(f"{self.backend} was stopped after repeated crashes or hangs")
        return verdicts[self.backend].status

    @cached_property
    def _single_backend_session(self) -> Session:
        return self._pool.create_session([self._backend], ops=(self.op,), cases=1)

    def _compute_results(self) -> Results:
        results = self._run_cases([])
        is_blame_uncertain = any(finding.blame != "backend" for finding in results.new_findings)
        if is_blame_uncertain and self._peer_backends and not results.interrupted:
            # Blame between this backend and the reference needs the other backends.
            results = self._run_cases(self._peer_backends)
        return results

    def _run_cases(self, peer_backends: Sequence[Backend]) -> Results:
        settings, compiled_cases = self._pool.options
        count = (self.compiles and compiled_cases) or settings.cases
        session = self._pool.create_session(
            [self._backend, *peer_backends], ops=(self.op,), cases=count
        )
        schedules = [
            each
            for each in schedule_generated_cases(session)
            if self.backend in each.lengths or self.backend in each.missing_op_counts
        ]
        for schedule in (each for each in schedules if self.backend in each.lengths):
            # The peers run the stream as far as this backend does.
            schedule.selecting_backends &= {self.backend}
            schedule.lengths[REFERENCE] = length = schedule.count_drawn_cases(self.backend)
            for peer in (each for each in peer_backends if each.name in schedule.lengths):
                max_length = _COMPILED_PEER_CASES if peer.compiles else length
                schedule.lengths[peer.name] = min(length, max_length)
        results = execute_run(session, schedules)
        add_run_metadata(results, session, schedules)
        # The peer backends have their own tests.
        own_names = (self.backend, REFERENCE)
        return msgspec.structs.replace(
            results,
            counts=[each for each in results.counts if each.backend in own_names],
            findings=[each for each in results.findings if each.backend in own_names],
            fixed=[each for each in results.fixed if each.backend in own_names],
            versions={self.backend: results.versions[self.backend]},
            required_checks=[
                each
                for each in self._pool.required_checks
                if each.op == self.op and self.backend in each.backends
            ],
        )


def list_pairs(pool: WorkerPool) -> list[Pair]:
    """Return the pairs to test. This starts users' kernels, to learn which ops they define."""
    ops = dict.fromkeys(pool.options.settings.ops or get_selectable_names())
    required = {(each.op, name) for each in pool.required_checks for name in each.backends}

    def has_test(op: str, backend: Backend) -> bool:
        if backend.is_builtin:
            return op == GRAPH or not runs_only_graphs(backend.name, pool.options.settings)
        return (
            pool.get_worker(backend).handshake.graphs
            if op == GRAPH
            else (op, backend.name) in required
        )

    return [Pair(pool, op, each) for op in ops for each in pool.backends if has_test(op, each)]
