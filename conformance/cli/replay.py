from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from conformance.cli._options import JUDGING_OPTIONS, add_options, build_settings
from conformance.cli._report_command import ReportCommand, get_output_directory
from conformance.core.errors import ConformanceError


def _get_replay_directory(given: dict[str, Any]) -> Path:
    from conformance.report.commands import REPLAY_DIRECTORY

    return given["out"] or get_output_directory(given) / REPLAY_DIRECTORY


class _ReplayCommand(ReportCommand):
    def get_report_directory(self, given: dict[str, Any]) -> Path:
        return _get_replay_directory(given)


@click.command("replay", cls=_ReplayCommand)
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@add_options("ops", *JUDGING_OPTIONS)
def command(files: tuple[Path, ...], **given: Any) -> int:
    """Run the cases in FILES on the reference ops, and on the backends that you name.

    Without --out, the report goes to the subdirectory `replay` of the usual one.
    """
    from conformance.cli._judging import (
        guard_report,
        publish_results,
        run_schedules,
    )
    from conformance.evaluation.case_files import read_cases
    from conformance.execution.session import choose_backends
    from conformance.runner.scheduling import schedule_listed_cases

    output_directory = _get_replay_directory(given)
    with guard_report(output_directory, keep=files):
        # The ops in pyproject.toml choose what to draw; they must not hide a file's cases.
        settings = replace(build_settings(given), ops=given["ops"] or (), out=output_directory)
        backends = choose_backends(settings, or_default=False)
        cases = [case for path in files for case in read_cases(path)]
        cases = [case for case in cases if not settings.ops or case.op in settings.ops]
        if not cases:
            raise ConformanceError(f"the files hold no case of {', '.join(settings.ops)}")
        ops = dict.fromkeys(case.op for case in cases)
        results = run_schedules(backends, settings, lambda s: schedule_listed_cases(s, cases), ops)
    return publish_results(results, output_directory, keep=files)
