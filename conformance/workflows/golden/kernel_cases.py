"""Selects the cases that `golden export --impl` writes: small ones within a kernel's limits."""

from dataclasses import replace
from itertools import islice

from conformance.backends.handshake import Handshake
from conformance.core.errors import ConformanceError
from conformance.evaluation.prepared_case import PreparedCase
from conformance.faults import get_fault_models
from conformance.workflows.golden.provenance import compute_case_id, format_generated_origin
from conformance.workflows.golden.selection import VALID_CASES, CaseSelector

_CANDIDATE_COUNT = 1000
# A function that lacks keywords supports only a part of its stream.
_MAX_DRAWS = 20_000


def select_kernel_cases(handshake: Handshake, op: str, seed: int) -> list[PreparedCase]:
    """Return at least `VALID_CASES` distinct valid cases, if the limits admit so many.

    They cover the op's features and fault models as a golden set does. Invalid cases are added
    for the constraints that the kernel validates.

    Args:
        handshake: The kernel's declarations.
        op: One of its ops.
        seed: The seed of the case stream.
    """
    drawn = map(handshake.ops[op].create_stream(op, seed).get_case, range(_MAX_DRAWS))
    supported = (each for each in drawn if not handshake.get_unsupported_reason(each))
    candidates = list(islice(supported, _CANDIDATE_COUNT))
    selected: dict[str, PreparedCase] = {}

    def try_add_case(prepared: PreparedCase) -> bool:
        # A shrunk candidate may have left the limits.
        if handshake.get_unsupported_reason(prepared) or compute_case_id(prepared.case) in selected:
            return False
        case = replace(prepared.case, source=format_generated_origin(prepared.case))
        selected[compute_case_id(case)] = PreparedCase(case, prepared.intent)
        return True

    CaseSelector(candidates, try_add_case, lambda prepared: True).select_cases(get_fault_models(op))
    # The limits may admit only cases that are too large for a golden file.
    valid_count = sum(prepared.is_valid for prepared in selected.values())
    for prepared in sorted(candidates, key=lambda prepared: prepared.features["elements"]):
        if valid_count < VALID_CASES and prepared.is_valid:
            valid_count += try_add_case(prepared)
    if not valid_count:
        raise ConformanceError(f"the kernel supports no valid {op} case of {_MAX_DRAWS:,} drawn")
    return [selected[key] for key in sorted(selected)]
