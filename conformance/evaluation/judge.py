"""Judges one outcome: refusal first, then dtype, shape and values."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from conformance.core.outcome import Outcome
from conformance.core.text import truncate_middle
from conformance.evaluation.prepared_case import PreparedCase
from conformance.oracle.accepted import Candidates, compute_distance
from conformance.oracle.comparison import Discrepancy, compare_output


def judge_outcome(
    prepared: PreparedCase, outcome: Outcome, tolerance: float = 0
) -> Discrepancy | None:
    """Return the discrepancy of `outcome` on `prepared`, or None if it is correct.

    `tolerance` is the user's allowed error beyond the accepted values. Known findings are not
    consulted here; `Session.judge_outcome` does that.
    """
    status, violated_constraint = outcome.status, prepared.features["invalid"]
    validity = "" if prepared.is_valid else violated_constraint
    if status in ("ok", "negative-shape") and not prepared.is_valid:
        return Discrepancy(
            "accepts-invalid",
            f"accepts a case that breaks {violated_constraint}",
            violated_constraint,
        )
    if outcome.output is not None:
        return _compare_outputs(prepared, outcome.outputs, tolerance)
    if status == "refused" and not prepared.is_valid:
        return None
    if status in ("refused", "error", "unsupported"):
        problem = "refuses a valid case" if status != "error" else "fails"
        message = _summarize_error(outcome.message)
        return Discrepancy(
            "error", f"{problem}: {message}", validity or _compute_error_signature(message)
        )
    kind = "shape" if status == "negative-shape" else status
    return Discrepancy(kind, outcome.message, validity if kind in ("crash", "hang") else "")


def _compare_outputs(
    prepared: PreparedCase, outputs: Sequence[np.ndarray], tolerance: float
) -> Discrepancy | None:
    """Return the discrepancy of the first wrong output."""
    case = prepared.case
    if len(outputs) != len(case.outputs):
        return Discrepancy("shape", f"returns {len(outputs)} outputs, not {len(case.outputs)}")
    for index, pair in enumerate(zip(prepared.accepted_outputs, outputs, strict=True)):
        if discrepancy := compare_output(*pair, tolerance):
            suffix = f" (output {case.outputs[index]})" if len(outputs) > 1 else ""
            return replace(discrepancy, detail=discrepancy.detail + suffix, output_index=index)
    return None


def judge_reference(prepared: PreparedCase) -> Discrepancy | None:
    """Check the reference against the oracle, `case.expects_error` and `case.expected`."""
    case, outcome = prepared.case, prepared.reference_outcome
    if outcome.output is not None and case.expects_error:
        problem = (
            "should be refused" if prepared.is_valid else f"breaks {prepared.features['invalid']}"
        )
        return Discrepancy("accepts-invalid", f"accepts a case that {problem}")
    if outcome.status == "refused" and case.expected is not None:
        return Discrepancy(
            "error", f"refuses a case that has an output: {_summarize_error(outcome.message)}"
        )
    discrepancy = judge_outcome(prepared, outcome)
    if discrepancy or case.expected is None or outcome.output is None:
        return discrepancy
    expected_mismatch = compare_output(Candidates([case.expected]), outcome.output)
    if expected_mismatch is None or expected_mismatch.kind != "values":
        return expected_mismatch
    if case.atol is not None:
        return (
            expected_mismatch
            if compute_distance(case.expected, outcome.output).max() > case.atol
            else None
        )
    assert prepared.accepted
    return expected_mismatch if compare_output(prepared.accepted, case.expected) else None


def _summarize_error(message: str) -> str:
    """An exception's text on one line, without the stack and node dumps that runtimes add."""
    message = re.sub(r"\{\{.*?\}\}|\[Op:.*|Stack trace for op.*", "", message, flags=re.DOTALL)
    return truncate_middle(" ".join(message.split()), 400)


def _compute_error_signature(message: str) -> str:
    """Return the first words of `message`, without shapes, numbers and dtypes."""
    varying = r"[\[({'\"][^\])}'\"]*[\])}'\"]+|\b(?:bool|half|double|float)\b|[-\w.]*\d[\w.+-]*"
    return " ".join(re.findall(r"[A-Za-z_]+", re.sub(varying, " ", message, flags=re.I))[:10])
