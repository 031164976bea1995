"""A finding as an issue for the backend's maintainers, in Markdown."""

import re
from collections.abc import Mapping

from conformance.report import wording
from conformance.report.reproducers import get_file_stem, get_script_suffix
from conformance.results.schema import Finding


def render_bug_report(
    finding: Finding, version: str, files: Mapping[str, str | bytes], violation: str
) -> str:
    """Return the issue text. A kernel's text goes only into code blocks, where it is no markup.

    Args:
        finding: The finding to report.
        version: The version of its backend.
        files: Its reproducer files by suffix.
        violation: The constraint that an invalid case violates, or "".
    """
    backend = wording.format_release(finding.backend, version)
    facts = [
        wording.format_sentence(finding),
        violation and f"The input is invalid, and must be refused. {violation}",
        finding.explanation,
        finding.diagnosis and f"It {finding.diagnosis}.",
        wording.format_region(finding) if finding.region else "",
        finding.signal and f"Signal: {finding.signal}",
    ]
    language = get_script_suffix(files)
    script = str(files[language])
    attachments = [
        f"`{get_file_stem(finding)}{suffix}`"
        for suffix in files
        if f'"{suffix}"' in script and suffix != language
    ]
    others = "\n".join(
        f"{wording.format_backend(name)}: {description}"
        for name, description in finding.others.items()
    )
    subject = f"{_format_code_span(finding.op)} on {_format_code_span(backend)}"
    blocks = [
        f"# {subject}: {wording.format_kind(finding.kind)}",
        "## What happens",
        format_code_block("\n".join(filter(None, facts))),
        "## To reproduce",
        f"Save this as `{get_file_stem(finding)}{language}`"
        + (f", beside the attached {' and '.join(attachments)}" if attachments else "")
        + ". It fails while the fault exists.",
        format_code_block(script, {".py": "python", ".js": "js"}[language]),
        others and f"## Other implementations on the same input\n\n{format_code_block(others)}",
        finding.log and f"## End of the log\n\n{format_code_block(finding.log)}",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _make_fence(text: str, min_length: int) -> str:
    return "`" * max([min_length, *(len(run) + 1 for run in re.findall("`+", text))])


def _format_code_span(text: str) -> str:
    fence, line = _make_fence(text, 1), " ".join(text.split())
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def format_code_block(text: str, language: str = "text") -> str:
    fence = _make_fence(text, 3)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
