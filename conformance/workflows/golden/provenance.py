"""The `source` field of a golden case: its origin, and the runtimes that confirmed it."""

import hashlib
from dataclasses import replace

from conformance.core.case import Case
from conformance.evaluation.case_files import format_json_line
from conformance.evaluation.case_format import encode_case

_SEPARATOR = "; golden: "


def compute_case_id(case: Case) -> str:
    """Return a digest of `case` that ignores its expected output and `source`."""
    call = replace(case, expected=None, expects_error=False, atol=None, source=None)
    return hashlib.sha256(format_json_line(encode_case(call)).encode()).hexdigest()[:10]


def format_generated_origin(case: Case) -> str:
    return f"drawn {compute_case_id(case)}"


def is_generated(case: Case) -> bool:
    """Whether `case` is an unedited generated case: its origin contains its own id."""
    return get_origin(case) == format_generated_origin(case)


def get_origin(case: Case) -> str:
    source = case.source or "added"
    return source.rpartition(_SEPARATOR)[0] or source


def is_confirmed(case: Case) -> bool:
    """Whether regeneration has written or confirmed its `expected`."""
    return _SEPARATOR in (case.source or "")


def append_confirmation(case: Case, confirmation: str) -> Case:
    return replace(case, source=f"{get_origin(case)}{_SEPARATOR}{confirmation}")
