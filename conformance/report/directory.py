"""The report's files in `--out`. They always describe one run, the latest."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from conformance.core.errors import ConformanceError
from conformance.core.files import read_text
from conformance.core.output_directory import OutputDirectory
from conformance.report.baseline import compare_results
from conformance.report.cards import make_cards
from conformance.report.html import render_html
from conformance.report.junit import render_junit
from conformance.report.markdown import render_markdown
from conformance.report.reproducers import get_file_stem
from conformance.results.schema import Finding, Reproducer, Results, read_results

_RESULTS_NAME = "results.json"
# Text near the start of each rendered file, which identifies it where there is no manifest.
_SIGNATURES = {
    "index.html": b" Op conformance</title>\n<style>\n",
    "junit.xml": b'?>\n<testsuites name="conformance" time="',
    "summary.md": b"## Op conformance\n\n**",
}
_SIGNATURE_SEARCH_BYTES = 1 << 14
_SCRIPT_HEADING = re.compile(
    r"# (\w+) on ([^\s@]+).*\n(?:# .*\n)*# This script fails while the fault exists\.\n"
)
_MAX_SCRIPT_BYTES = 16 << 20
_UNFINISHED_MESSAGE = "the run did not finish: it is still running, or it ended without a report"


def write_report(
    results: Results,
    output_directory: Path,
    *,
    baseline: Results | None = None,
    keep: Collection[Path] = (),
) -> None:
    """Replace the report in `output_directory`.

    Args:
        results: What to render.
        output_directory: Created if it does not exist.
        baseline: Earlier results to compare with.
        keep: Files of the previous report that are inputs of this run, and must not be deleted.
    """
    cards = make_cards(results)
    files = {
        f"repro/{card.stem}{suffix}": content
        for card in cards
        for suffix, content in card.files.items()
    }
    files["index.html"] = render_html(results, baseline, cards)
    files["junit.xml"] = render_junit(results)
    files["summary.md"] = render_markdown(
        results, compare_results(results, baseline) if baseline else None
    )
    files[_RESULTS_NAME] = msgspec.json.encode(results) + b"\n"
    encoded = {k: v.encode() if isinstance(v, str) else v for k, v in files.items()}
    _open_directory(output_directory).replace_files(encoded, keep)


def check_report_directory(output_directory: Path) -> None:
    """Raise ConformanceError if a report in `output_directory` would overwrite a user's file."""
    _open_directory(output_directory).check_replaceable([_RESULTS_NAME, *_SIGNATURES])


def invalidate_report(
    output_directory: Path, error: str = _UNFINISHED_MESSAGE, *, keep: Collection[Path] = ()
) -> None:
    """Replace the previous report, if there is one, with one that has no verdict.

    Args:
        output_directory: The directory of the report.
        error: Why the latest run has no results.
        keep: As for `write_report`.
    """
    if _open_directory(output_directory).find_owned_files():
        errors = [error.encode(errors="backslashreplace").decode()]
        results = Results(seed=0, counts=[], findings=[], errors=errors)
        write_report(results, output_directory, keep=keep)


def _open_directory(path: Path) -> OutputDirectory:
    return OutputDirectory(path, "report", _RESULTS_NAME, _find_unrecorded_files)


def _find_unrecorded_files(directory: Path) -> Iterator[str]:
    for name, signature in _SIGNATURES.items():
        if os.path.isfile(directory / name):
            with suppress(OSError), (directory / name).open("rb") as file:
                if signature in file.read(_SIGNATURE_SEARCH_BYTES):
                    yield name
    if os.path.isfile(directory / _RESULTS_NAME):
        with suppress(ConformanceError):
            findings = read_results(directory / _RESULTS_NAME).findings
            yield _RESULTS_NAME
            for finding in findings:
                yield from _list_repro_files(directory, finding)
            yield from _list_orphaned_repro_files(directory, set(map(get_file_stem, findings)))


def _list_orphaned_repro_files(directory: Path, current_stems: Collection[str]) -> Iterator[str]:
    """`replay` of release 0.1.0 left the files of the previous run's findings in place.

    They are recognized by a script with the generated heading, and the name of its finding.
    """
    for script in (directory / "repro").glob("*.py"):
        with suppress(ConformanceError):
            heading = _SCRIPT_HEADING.match(read_text(script, _MAX_SCRIPT_BYTES))
            if heading is None or script.stem in current_stems:
                continue
            op, backend = map(re.escape, heading.groups())
            if re.fullmatch(rf"{op}-.+-[0-9a-f]{{6}}|.+\.{backend}(-[\w.]+)?", script.stem):
                suffixes = (".json", ".py", ".js", ".npz", ".tflite", ".mlir")
                yield from (f"repro/{script.stem}{suffix}" for suffix in suffixes)


def _list_repro_files(directory: Path, finding: Finding) -> list[str]:
    prefix, repro = f"repro/{get_file_stem(finding)}", finding.repro or Reproducer()
    suffixes = [".json", ".py"]
    if repro.model and repro.suffix:
        suffixes.append(repro.suffix)
    if repro.javascript:
        suffixes.append(".js")
    with suppress(OSError):
        if b'".npz"' in (directory / f"{prefix}.py").read_bytes():
            suffixes.append(".npz")
    return [prefix + suffix for suffix in suffixes]
