"""What the commands that judge backends share: run, write the report, print the summary."""

import shlex
import signal
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from conformance.backends.catalog import Backend
from conformance.config.settings import Settings
from conformance.core.errors import ConformanceError, require_utf8
from conformance.execution.session import Session
from conformance.ops import get_op_names
from conformance.report.baseline import compare_results
from conformance.report.commands import render_commands
from conformance.report.directory import check_report_directory, invalidate_report, write_report
from conformance.report.progress import show_progress
from conformance.report.terminal import print_summary
from conformance.report.wording import escape_unprintable
from conformance.results.schema import RequiredCheck, Results
from conformance.runner.required_checks import list_required_checks
from conformance.runner.run import execute_run
from conformance.runner.run_metadata import add_run_metadata
from conformance.runner.scheduling import CaseSchedule
from conformance.workflows.audit.terminal import print_audit


@contextmanager
def guard_report(output_directory: Path, keep: Collection[Path] = ()) -> Iterator[None]:
    """Enclose the work that precedes `publish_results`, so that no error leaves a stale report.

    Args:
        output_directory: The directory of the report.
        keep: Input files, which may be part of the previous report.
    """
    check_report_directory(output_directory)
    invalidate_report(output_directory, keep=keep)
    try:
        require_utf8_arguments()
        yield
    except ConformanceError as error:
        with suppress(ConformanceError):
            invalidate_report(output_directory, str(error), keep=keep)
        raise


def require_utf8_arguments() -> None:
    """Reject a command line that the report could not record."""
    for argument in sys.argv[1:]:
        require_utf8(argument, "the argument")


def get_required_checks(
    session: Session, default_ops: Collection[str] | None = None
) -> list[RequiredCheck]:
    """Call `list_required_checks` with the backends and requested ops of `session`."""
    default_ops = get_op_names() if default_ops is None else default_ops
    handshakes = {
        name: session.workers[name].handshake
        for name, backend in session.backends.items()
        if not backend.is_builtin
    }
    requested_ops = session.settings.ops if default_ops else ()
    return list_required_checks(list(session.backends), handshakes, requested_ops, default_ops)


def run_schedules(
    backends: Sequence[Backend],
    settings: Settings,
    create_schedules: Callable[[Session], Sequence[CaseSchedule]],
    default_ops: Collection[str] | None = None,
) -> Results:
    """Run the cases of `create_schedules` on `backends`.

    Args:
        backends: The backends to start.
        settings: The settings of the run.
        create_schedules: Returns the cases, given the started session.
        default_ops: As for `list_required_checks`. If it is empty, no op is required.
    """
    try:
        settings.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConformanceError(
            f"{settings.out}: cannot create the directory: {error.strerror}"
        ) from None
    with show_progress() as progress, Session(backends, settings) as session:
        required_checks = get_required_checks(session, default_ops)
        schedules = create_schedules(session)
        results = execute_run(session, schedules, progress)
        # The remaining work is short, and a second Ctrl-C must not discard the results.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        results.required_checks = required_checks
        results.arguments = sys.argv[1:]
        results.command = shlex.join(["conformance", *results.arguments])
        add_run_metadata(results, session, schedules)
    return results


def publish_results(
    results: Results,
    output_directory: Path,
    *,
    baseline: Results | None = None,
    keep: Collection[Path] = (),
) -> int:
    """Write the report, print the summary and return the exit status.

    The arguments are those of `write_report`.
    """
    render_commands(results, output_directory)
    try:
        write_report(results, output_directory, baseline=baseline, keep=keep)
    except ConformanceError:
        # The findings are not lost with the report.
        print_summary(results, None)
        raise
    comparison = compare_results(results, baseline) if baseline else None
    if comparison:
        for line in comparison.format_lines():
            click.echo(escape_unprintable(line))
    if results.audit:
        print_audit(results, results.audit, output_directory)
    else:
        print_summary(results, output_directory, comparison)
    if results.exit_status == 2 and results.incomplete_reasons:
        raise ConformanceError(escape_unprintable("; ".join(results.incomplete_reasons)))
    return results.exit_status
