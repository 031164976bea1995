"""Renders the command that reproduces each finding."""

import shlex
from pathlib import Path

from conformance.report.reproducers import get_file_stem
from conformance.results.schema import Results

# The subdirectory of a report to which `replay` writes by default.
REPLAY_DIRECTORY = "replay"


def render_commands(results: Results, output_directory: Path) -> None:
    """Set `command` of each finding in `results`, for a report in `output_directory`."""
    for finding in results.findings:
        if finding.replay is None:
            continue
        case_path = output_directory / "repro" / f"{get_file_stem(finding)}.json"
        replay_arguments = ["replay", str(case_path), *finding.replay.to_arguments()]
        # If `run_arguments` has an --out, the last one takes effect.
        output_option = ["--out", str(output_directory / REPLAY_DIRECTORY)]
        arguments = finding.replay.run_arguments or replay_arguments
        finding.command = shlex.join(["conformance", *arguments, *output_option])
