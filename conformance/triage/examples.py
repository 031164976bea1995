"""Converts verdicts to the examples and findings of a report."""

import math
from typing import Any

import msgspec
import numpy as np

from conformance.backends.catalog import REFERENCE
from conformance.core.case import Case
from conformance.core.json_values import encode_tensor
from conformance.evaluation.case_format import encode_case
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Verdict
from conformance.ops import get_op
from conformance.results.schema import Document, FailureExample, Finding

_MAX_SHOWN_ELEMENTS = 20_000


def make_example(
    prepared: PreparedCase, verdicts: dict[str, Verdict], backend: str
) -> FailureExample:
    verdict = verdicts[backend]
    outcome, discrepancy = verdict.outcome, verdict.discrepancy
    index = discrepancy.output_index if discrepancy else 0
    return FailureExample(
        encode_case(prepared.case),
        discrepancy.detail if discrepancy else "",
        _encode_if_small(get_expected_output(prepared, verdicts, backend)),
        _encode_if_small(outcome.outputs[index] if outcome and outcome.outputs else None),
        discrepancy.excess
        if discrepancy and discrepancy.kind == "values" and math.isfinite(discrepancy.excess)
        else None,
        outcome.signal if outcome else None,
        outcome.log if outcome else None,
        prepared.case.outputs[index] if prepared.case.is_graph else None,
    )


def get_expected_output(
    prepared: PreparedCase, verdicts: dict[str, Verdict], backend: str
) -> np.ndarray | None:
    """Return the reference output or, if `backend` is the reference, that of its witnesses."""
    if backend != REFERENCE:
        discrepancy, outputs = verdicts[backend].discrepancy, prepared.reference_outcome.outputs
        return outputs[discrepancy.output_index if discrepancy else 0] if outputs else None
    outcomes = (verdicts[name].outcome for name in verdicts[REFERENCE].witnesses)
    return next((each.output for each in outcomes if each), prepared.case.expected)


def format_call(case: Case) -> str:
    """The case as a call, with types in place of the inputs' values."""
    inputs = [f"{name}: {array.dtype}{list(array.shape)}" for name, array in case.inputs.items()]
    attrs = [
        f"{name}={value!r}" for name, value in get_op(case.op).get_explicit_attrs(case).items()
    ]
    return f"{case.op}({', '.join(inputs + attrs)})"


def make_finding(example: FailureExample, **fields: Any) -> Finding:
    example_fields = {
        name: getattr(example, name) for name in msgspec.structs.asdict(FailureExample({}))
    }
    return Finding(**example_fields, **fields)


def record_other_backends(finding: Finding, verdicts: dict[str, Verdict]) -> None:
    """Set `others` and `other_statuses` of `finding` from the `verdicts` of the other backends."""
    others = {name: verdict for name, verdict in verdicts.items() if name != finding.backend}
    finding.others = {name: verdict.format_summary() for name, verdict in others.items()}
    finding.other_statuses = {name: verdict.status for name, verdict in others.items()}


def _encode_if_small(array: np.ndarray | None) -> Document | None:
    return None if array is None or array.size > _MAX_SHOWN_ELEMENTS else encode_tensor(array)
