"""Digests that identify one exact case and one exact outcome of it."""

import hashlib
import re

from conformance.core.case import Case
from conformance.core.outcome import Outcome
from conformance.evaluation.case_files import format_json_line
from conformance.evaluation.case_format import encode_case
from conformance.oracle.comparison import Discrepancy

PIN_PATTERN = r"^[0-9a-f]{16}:[0-9a-f]{16}\Z"
# These keys of a case document do not reach the backend.
_ANNOTATION_KEYS = ("expected", "atol", "source")


def hash_case(case: Case) -> str:
    """The digest of everything in `case` that the backend receives."""
    document = {k: v for k, v in encode_case(case).items() if k not in _ANNOTATION_KEYS}
    return _hash_bytes(format_json_line(document).encode())


def make_pin(case: Case, outcome: Outcome, discrepancy: Discrepancy) -> str:
    """`CASE:OUTCOME`, two digests. `discrepancy` is the discrepancy of `outcome` on `case`."""
    if (output := outcome.output) is not None:
        content = f"{output.dtype}{output.shape}".encode() + output.tobytes()
    elif discrepancy.kind == "hang":
        # The detail of a hang names the timeout, which is a setting.
        content = b""
    else:
        content = (outcome.signal or strip_source_line(discrepancy.detail)).encode(errors="replace")
    return f"{hash_case(case)}:{_hash_bytes(discrepancy.kind.encode() + content)}"


def strip_source_line(detail: str) -> str:
    """`detail` without the file and line that raised, which change with every edit."""
    return re.sub(r" \([^()]*, line \d+\)$", "", detail)


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
