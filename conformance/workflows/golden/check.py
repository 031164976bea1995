"""Compares outputs with a golden set's: the same, changed but still within bounds, or wrong."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from conformance.core.case import Case
from conformance.core.errors import ConformanceError
from conformance.evaluation.case_files import read_cases
from conformance.evaluation.judge import judge_reference
from conformance.graphs.analysis import ReferenceFailureError
from conformance.oracle.accepted import Candidates
from conformance.oracle.comparison import compare_output
from conformance.workflows.golden.provenance import is_confirmed
from conformance.workflows.golden.store import GoldenSet, get_file_name, prepare_golden_case

_MAX_LISTED_PER_KIND = 3
_KIND_LABELS = {
    "wrong": "wrong",
    "known": "wrong in a known way",
    "unsupported": "no longer supported",
    "changed": "changed, but still within bounds",
}


class Entry(NamedTuple):
    location: str
    case: Case
    # Whether `expected` is the exact output of the set's kernel, and not one from another source.
    is_exact: bool


class Difference(NamedTuple):
    kind: str
    op: str
    location: str
    detail: str


def read_entries(golden: GoldenSet, requested_ops: Sequence[str]) -> list[Entry]:
    """Return the cases of `requested_ops`, or of all ops, including those in users' files."""
    is_snapshot = bool(golden.read_manifest().snapshot_of)
    entries: list[Entry] = []
    errors = []
    for op in golden.list_ops(requested_ops):
        path = golden.get_path(get_file_name(op))
        try:
            entries += (
                Entry(
                    f"{path}:{line}",
                    case,
                    is_confirmed(case) and (is_snapshot or case.atol is None),
                )
                for line, case in enumerate(golden.read_cases(op), 1)
            )
        except ConformanceError as error:
            errors.append(str(error))
    if errors:
        raise ConformanceError(". ".join(errors))
    for path in golden.list_user_files():
        entries += (
            Entry(f"{path}, case {number}", case, is_exact=False)
            for number, case in enumerate(read_cases(path), 1)
            if not requested_ops or case.op in requested_ops
        )
    return entries


def find_change(entry: Entry, output: np.ndarray | None) -> Difference | None:
    """Return how `output`, which is within bounds, differs from the output of `entry`."""
    if output is None or entry.case.expected is None or not entry.is_exact:
        return None
    discrepancy = compare_output(Candidates([entry.case.expected]), output)
    if discrepancy is None:
        return None
    # The detail of a `Discrepancy` calls the elements wrong.
    detail = discrepancy.detail.replace("gets ", "changes ", 1).replace(" wrong:", ":", 1)
    return Difference("changed", entry.case.op, entry.location, detail)


def check_reference(entries: Sequence[Entry]) -> Iterator[Difference]:
    for entry in entries:
        try:
            prepared = prepare_golden_case(entry.case)
        except ReferenceFailureError as error:
            yield Difference("wrong", entry.case.op, entry.location, str(error))
            continue
        difference = find_change(entry, prepared.reference_outcome.output)
        # A bitwise match needs no accepted values, which are slow to compute.
        has_exact_output = entry.is_exact and entry.case.expected is not None
        if has_exact_output and prepared.reference_outcome.output is not None and not difference:
            continue
        if discrepancy := judge_reference(prepared):
            yield Difference("wrong", prepared.op.name, entry.location, discrepancy.detail)
        elif difference:
            yield difference


def format_differences(differences: Sequence[Difference], backend_name: str) -> Iterator[str]:
    for (op, kind), count in Counter((each.op, each.kind) for each in differences).items():
        yield f"{op} on {backend_name}: {count:,} {_KIND_LABELS[kind]}"
        matching = [each for each in differences if (each.op, each.kind) == (op, kind)]
        yield from (f"  {each.location}: {each.detail}" for each in matching[:_MAX_LISTED_PER_KIND])


def format_totals(differences: Sequence[Difference], checked_count: int) -> str:
    counts = Counter(each.kind for each in differences)
    parts = [f"{counts[kind]:,} {label}" for kind, label in _KIND_LABELS.items() if counts[kind]]
    return f"{checked_count:,} golden cases: {'; '.join(parts) or 'all match'}."
