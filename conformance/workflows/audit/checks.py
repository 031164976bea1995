"""Reduces a verdict to what an audit reports of it."""

import math

from conformance.core.dtypes import is_integer
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Verdict
from conformance.oracle.accepted import compute_distance
from conformance.results.audit import Check


def make_check(prepared: PreparedCase, verdict: Verdict) -> Check:
    """Return the check for `verdict` on `prepared`. It runs in a job, which has the outputs."""
    case, output_type = prepared.case, prepared.request.output
    x = case.inputs[case.nodes[0].inputs[0 if case.is_graph else prepared.op.data_index]]
    shapes = f"{x.dtype} {list(x.shape)} to {list(output_type.shape if output_type else ())}"
    if verdict.status == "skipped":
        return Check("skipped", "not judged, because of another finding", shapes)
    if verdict.status in ("passed", "unsupported"):
        return Check(verdict.status, verdict.reason, shapes)
    discrepancy, outcome = verdict.discrepancy, verdict.outcome
    assert discrepancy
    check = Check(
        "known" if verdict.status == "known" else "new",
        discrepancy.detail,
        shapes,
        discrepancy.kind,
        verdict.reason or None,
    )
    actual, expected = outcome.output if outcome else None, prepared.reference_outcome.output
    if discrepancy.wrong is not None and actual is not None and expected is not None:
        distances = compute_distance(actual[discrepancy.wrong], expected[discrepancy.wrong])
        if 0 < (error := float(distances.max()) or discrepancy.excess) < math.inf:
            check.error, check.in_steps = error, is_integer(actual.dtype)
            quantization = output_type and output_type.quantization
            if quantization and not quantization.is_per_axis:
                check.real_error = error * quantization.scale
    return check
