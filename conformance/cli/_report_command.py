"""The click class of the commands that run cases and write a report."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from conformance.cli._options import build_settings
from conformance.core.errors import ConformanceError


def get_output_directory(given: dict[str, Any]) -> Path:
    """The value of `--out`, which is available even if another option in `given` is invalid."""
    output_directory: Path = given["out"] or build_settings({"out": None}).out
    return output_directory


class ReportCommand(click.Command):
    """An invalid option value is a failed run, which must not leave the previous verdict."""

    def get_report_directory(self, given: dict[str, Any]) -> Path | None:
        """Where the command writes its report, given its options; None if it writes none."""
        return get_output_directory(given)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        original_args = list(args)
        try:
            return super().parse_args(ctx, args)
        except click.BadParameter as error:
            from conformance.report.directory import invalidate_report

            context = self.make_context(self.name, original_args, resilient_parsing=True)
            given = context.params
            has_out = context.get_parameter_source("out") is ParameterSource.COMMANDLINE
            if isinstance(error, click.MissingParameter) or (has_out and not given["out"]):
                raise
            with suppress(ConformanceError):
                if directory := self.get_report_directory(given):
                    input_files = given.get("files") or ()
                    invalidate_report(directory, error.format_message(), keep=input_files)
            raise
