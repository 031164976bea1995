"""The files under `repro/`. A script fails while its fault exists, and passes once it is fixed."""

import re
import textwrap
from collections.abc import Container

from msgspec.structs import replace

from conformance.backends.catalog import REFERENCE
from conformance.core.literals import format_keywords, format_program
from conformance.core.text import truncate_middle
from conformance.evaluation.case_files import format_json_line
from conformance.report import wording
from conformance.report.decoded_finding import DecodedFinding
from conformance.report.reproducers_js import render_javascript
from conformance.report.reproducers_python import PythonScript
from conformance.results.replay_options import ReplayOptions
from conformance.results.schema import Finding, Reproducer

# These kinds show only in the suite's guarded buffers, or after an unknown series of calls.
_KINDS_NEEDING_REPLAY = ("overrun", "unwritten", "flaky")

_REPLAY_SCRIPT = """\
import subprocess, sys
from pathlib import Path
from tempfile import TemporaryDirectory

# This needs the conformance suite. Start the script where the run started.
arguments = [{arguments}]
with TemporaryDirectory() as out:
    command = [sys.executable, "-m", "conformance", *arguments, "--out", out]
    sys.exit(subprocess.run(command).returncode)
"""


def get_file_stem(finding: Finding) -> str:
    """Return the name of the files of `finding`, without any path separator from its id."""
    return re.sub(r"[^\w.-]|^\.", "-", finding.id)


def get_script_suffix(files: Container[str]) -> str:
    """Return the suffix, among `files`, of the script that needs only the runtime."""
    return ".js" if ".js" in files else ".py"


def render_reproducer_files(
    finding: Finding, decoded: DecodedFinding | None, version: str
) -> dict[str, str | bytes]:
    """Return the content of each reproducer file, by suffix.

    Args:
        finding: The finding.
        decoded: Its arrays; None if this release cannot read its case.
        version: The backend's version, for the header comment.
    """
    calls = [*finding.earlier_calls, finding.case]
    files: dict[str, str | bytes] = {".json": "".join(f"{format_json_line(c)}\n" for c in calls)}
    repro = finding.repro or Reproducer()
    if repro.model and repro.suffix:
        files[repro.suffix] = repro.model
    if decoded and finding.backend == REFERENCE and not decoded.prepared.case.is_graph:
        repro = replace(repro, program=_format_reference_program(decoded))
    if decoded and _is_standalone(finding, repro):
        script = PythonScript(decoded, repro)
        body = script.render_source()
        files |= script.get_data_files()
    else:
        body = _render_replay_script(finding)
    files[".py"] = _format_header(finding, version, "#") + body
    if decoded and repro.javascript and not finding.earlier_calls:
        header = _format_header(finding, version, "//")
        files[".js"] = header + render_javascript(decoded, repro.javascript)
    return files


def _is_standalone(finding: Finding, repro: Reproducer) -> bool:
    """Whether a script can show the fault without the suite."""
    # Without the suite's memory limit, an unbounded allocation would exhaust the machine.
    if finding.kind in _KINDS_NEEDING_REPLAY or finding.signal == "memory":
        return False
    has_all_calls = len(repro.earlier) == len(finding.earlier_calls)
    return has_all_calls and all(each.program for each in (*repro.earlier, repro))


def _format_header(finding: Finding, version: str, comment: str) -> str:
    text = f"{finding.op} on {wording.format_release(finding.backend, version)} {finding.detail}"
    text = "".join(c if c.isprintable() else " " for c in truncate_middle(text, 400))
    # On the first two lines, Python would read this as the file's encoding.
    text = re.sub(r"coding([:=])", r"coding \1", " ".join(text.split()))
    lines = [*textwrap.wrap(text, 96), "This script fails while the fault exists."]
    return "".join(f"{comment} {line}\n" for line in lines)


def _format_reference_program(decoded: DecodedFinding) -> str:
    case, op = decoded.prepared.case, decoded.prepared.op
    keywords = op.get_explicit_attrs(case)
    if case.quantization and op.takes_quantization:
        keywords["quantization"] = case.quantization
    module, name = op.reference.__module__, op.reference.__name__
    arguments = ", ".join([*case.inputs, *format_keywords(keywords)])
    return format_program(case, [f"from {module} import {name}"], [f"return {name}({arguments})"])


def _render_replay_script(finding: Finding) -> str:
    """Return a script that runs the suite with the replay options of `finding`."""
    replay = finding.replay or ReplayOptions(
        [] if finding.backend == REFERENCE else [finding.backend]
    )
    if replay.run_arguments:
        return _REPLAY_SCRIPT.format(arguments=repr(replay.run_arguments)[1:-1])
    options = replace(replay, shipped_known=False).to_arguments()
    case = 'Path(__file__).with_suffix(".json")'
    return _REPLAY_SCRIPT.format(arguments=f'"replay", {case}, {repr(options)[1:-1]}')
