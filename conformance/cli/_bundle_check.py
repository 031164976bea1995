"""`golden check --bundle --outputs`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from conformance.cli._judging import guard_report, publish_results, run_schedules
from conformance.cli._options import build_settings
from conformance.cli._report_command import get_output_directory
from conformance.core.errors import ConformanceError
from conformance.execution.session import Session
from conformance.report.wording import escape_unprintable
from conformance.results.replay_options import ReplayOptions
from conformance.runner.scheduling import CaseSchedule, schedule_listed_cases
from conformance.workflows.golden.bundle import read_bundle
from conformance.workflows.golden.recorded_outputs import open_recorded_backend

_MAX_LISTED_NAMES = 20


def check_bundle(
    bundle_path: Path | None,
    outputs: Path | None,
    golden_directory: Path | None,
    given: dict[str, Any],
) -> int:
    """Judge the recorded outputs, write the report and return the exit status.

    Args:
        bundle_path: The value of `--bundle`.
        outputs: The value of `--outputs`.
        golden_directory: The value of `--dir`, which must be absent.
        given: The other options.
    """
    schedules: list[CaseSchedule] = []

    def create_schedules(session: Session) -> list[CaseSchedule]:
        schedules.extend(schedule_listed_cases(session, bundle.cases))
        return schedules

    with guard_report(get_output_directory(given)):
        if not bundle_path or not outputs:
            raise ConformanceError("--bundle and --outputs must be given together")
        if golden_directory or given["backends"] or given["impls"]:
            raise ConformanceError("--bundle excludes --dir, --backend and --impl")
        # The ops in pyproject.toml must not hide a bundle's cases.
        settings = replace(build_settings(given), ops=given["ops"] or (), backends=(), impls=())
        bundle = read_bundle(bundle_path, settings.ops)
        settings = replace(settings, tolerances=bundle.tolerances | settings.tolerances)
        with open_recorded_backend(bundle, outputs) as backend:
            results = run_schedules([backend], settings, create_schedules, list(bundle.conventions))
    for finding in results.findings:
        # Only the whole command has the recorded outputs.
        finding.replay = ReplayOptions(run_arguments=results.arguments)
    names = [
        str(schedule.get_case(index).case.source)
        for schedule in schedules
        for index, _ in sorted(schedule.finding_ids)
    ]
    if names:
        omitted_count = len(names) - _MAX_LISTED_NAMES
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        click.echo(escape_unprintable(f"Failed: {' '.join(names[:_MAX_LISTED_NAMES])}{suffix}"))
    return publish_results(results, settings.out)
