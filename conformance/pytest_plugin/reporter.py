"""Carries each test's results in its test report, and merges them where the reports end up.

xdist sends a report's attributes from any machine, so no disk is shared.
"""

import shlex
from collections.abc import Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
import pytest

from conformance.core.errors import ConformanceError
from conformance.pytest_plugin.options import SEED_KEY, Options

if TYPE_CHECKING:
    from conformance.results.schema import Results

PAIR_FIXTURE = "conformance_pair"
# The attribute of a test report, and the key of an xdist worker's output.
_ATTRIBUTE = "conformance_messages"
# The phase that xdist gives to the report of a test whose process died.
_CRASHED = "???"
# The exit status of the commands for a job that could not be done.
_INCOMPLETE_STATUS = 2


class Reporter:
    """Collects messages from tests. A message is ("results", JSON) or ("error", text)."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self._pending: list[tuple[str, str]] = []
        self._received: list[tuple[str, str]] = []
        self._closing_lines: list[str] = []
        self._has_started_report = False
        self._has_pair_tests = self._has_executed_test = self._has_crashed_test = False

    def start_report(self) -> None:
        """Invalidate the previous report once. Raise if a user's file is in the way."""
        from conformance.report.directory import check_report_directory, invalidate_report

        if not self._has_started_report:
            check_report_directory(self.options.settings.out)
            invalidate_report(self.options.settings.out)
            self._has_started_report = True

    def add_results(self, results: Results) -> None:
        self._pending.append(("results", msgspec.json.encode(results).decode()))

    def add_error(self, error: ConformanceError) -> None:
        """Record that a job could not be done, which makes the session exit with status 2."""
        self._pending.append(("error", str(error).encode(errors="backslashreplace").decode()))

    def pytest_report_header(self) -> str:
        return f"conformance: seed {self.options.settings.seed}"

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[SEED_KEY] = self.options.settings.seed

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._received += getattr(node, "workeroutput", {}).get(_ATTRIBUTE, [])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if PAIR_FIXTURE in getattr(item, "fixturenames", ()):
            setattr(report, _ATTRIBUTE, self._pending)
            self._pending = []
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._received += getattr(report, _ATTRIBUTE, [])
        self._has_pair_tests |= hasattr(report, _ATTRIBUTE)
        self._has_executed_test |= report.failed or (report.when == "call" and not report.skipped)
        self._has_crashed_test |= str(report.when) == _CRASHED
        if self._received:
            # A remote xdist worker cannot reach the controller's directory.
            with suppress(ConformanceError):
                self.start_report()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        # Collection errors, and the test that Ctrl-C interrupts, have no test report.
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput[_ATTRIBUTE] = self._pending
            return
        messages = [*self._received, *self._pending]
        if not messages and self._has_pair_tests and not self._has_executed_test:
            messages.append(("error", "nothing was checked: every test was skipped"))
        if not messages or session.config.option.collectonly:
            return
        results = _merge_messages(messages, self.options.settings.seed)
        stopped = exitstatus == pytest.ExitCode.INTERRUPTED or bool(session.shouldfail)
        results.interrupted |= stopped or self._has_crashed_test
        results.command = shlex.join(["pytest", *map(str, session.config.invocation_params.args)])
        is_incomplete = bool(results.incomplete_reasons and not results.new_findings)
        try:
            self._write_report(results)
        except ConformanceError as error:
            self._closing_lines = [f"error: {error}"]
            is_incomplete = True
        if is_incomplete:
            session.exitstatus = _INCOMPLETE_STATUS

    def _write_report(self, results: Results) -> None:
        from conformance.report import wording
        from conformance.report.commands import render_commands
        from conformance.report.directory import write_report

        output_directory = self.options.settings.out
        results.command = results.command.encode(errors="backslashreplace").decode()
        render_commands(results, output_directory)
        write_report(results, output_directory)
        self._closing_lines = [
            *wording.describe_ignored_functions(results),
            wording.format_verdict(results),
            f"Report: {output_directory / 'index.html'}",
        ]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._closing_lines:
            terminalreporter.section("conformance")
        for line in self._closing_lines:
            terminalreporter.line(line)


def _merge_messages(messages: list[tuple[str, str]], seed: int) -> Results:
    from conformance.backends.catalog import DEFAULT_BACKENDS
    from conformance.results.schema import Results
    from conformance.runner.merging import merge_runs

    default_order = list(DEFAULT_BACKENDS)

    def get_sort_key(run: Results) -> tuple[str, int, str]:
        op, backend = run.counts[0].op, run.counts[0].backend
        index = default_order.index(backend) if backend in default_order else len(default_order)
        return op, index, backend

    runs = [msgspec.json.decode(text, type=Results) for kind, text in messages if kind == "results"]
    empty = Results(seed=seed, counts=[], findings=[])
    results = merge_runs(sorted(runs, key=get_sort_key) or [empty])
    results.errors = list(dict.fromkeys(text for kind, text in messages if kind == "error"))
    return results
