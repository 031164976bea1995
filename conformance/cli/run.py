from typing import Any

import click

from conformance.cli._options import JUDGING_OPTIONS, add_options, build_settings
from conformance.cli._report_command import ReportCommand, get_output_directory


@click.command("run", cls=ReportCommand)
@add_options("ops", *JUDGING_OPTIONS, "seed", "cases", "seconds", "shard")
def command(**given: Any) -> int:
    """Generate cases, run them on backends and write the report."""
    from conformance.cli._judging import (
        guard_report,
        publish_results,
        run_schedules,
    )
    from conformance.execution.session import choose_backends
    from conformance.runner.scheduling import schedule_generated_cases

    with guard_report(get_output_directory(given)):
        settings = build_settings(given)
        results = run_schedules(
            choose_backends(settings, with_graphs=True), settings, schedule_generated_cases
        )
    return publish_results(results, settings.out)
