"""Whether a known finding is bounded: whether a different or a growing fault falls outside it."""

from collections.abc import Sequence

import numpy as np

from conformance.backends.handshake import OpSupport
from conformance.evaluation.prepared_case import PreparedCase
from conformance.known import EVIDENCE, KnownFinding

_SAMPLE_SEED, _SAMPLE_SIZE = 0, 200
# With fewer sampled cases in a region, those of its witness's dtype represent its data.
_MIN_REGION_SAMPLE = 10
# The largest share of a backend's cases that a fault without a model may spread to unnoticed.
_MAX_GROWTH_SHARE = 0.5
# Text that the details of unrelated errors share.
_GENERIC_DETAILS = [
    f"{prefix}: {exception}Error: "
    for prefix in ("fails", "refuses a valid case")
    for exception in ("Runtime", "Value", "Index", "Type", "Assertion")
]


def draw_sample(op: str, support: OpSupport | None) -> list[PreparedCase]:
    """A fixed sample of the cases of `op` that a backend with `support` runs."""
    support = support or OpSupport()
    prepared_cases = map(support.create_stream(op, _SAMPLE_SEED).get_case, range(_SAMPLE_SIZE))
    return [prepared for prepared in prepared_cases if not support.get_unsupported_reason(prepared)]


def find_missing_bound(entry: KnownFinding) -> str | None:
    """Why the fields of `entry` accept arbitrary outputs; None if they do not."""
    if kind := entry.find_kind_without_evidence():
        return f"kind {kind} needs one of {', '.join(EVIDENCE[kind])}"
    if entry.pinned or entry.predicts:
        return None
    if "shape" in entry.kinds:
        return "it has no fault model for the shape"
    propagates_nan = entry.wrong_value == "NaN" and entry.when.get("nonfinite") is True
    has_error_bound = entry.max_error is not None and entry.max_error < np.inf
    if "values" in entry.kinds and not (entry.resembles or has_error_bound or propagates_nan):
        return "it has neither a fault model nor a finite max_error"
    return None


def find_loose_bound(entry: KnownFinding, sample: Sequence[PreparedCase]) -> str | None:
    """Why `entry` is unbounded on the backend that `sample` was drawn for; None if it is not."""
    if entry.pinned:
        return None
    if reason := find_missing_bound(entry):
        return reason
    if "error" in entry.kinds and any(
        text in detail for text in entry.messages for detail in _GENERIC_DETAILS
    ):
        return "its message matches unrelated errors"
    has_model = entry.predicts or entry.resembles
    if has_model and {"values", "shape", "dtype"}.issuperset(entry.kinds):
        return None
    covered = [prepared for prepared in sample if entry.covers_case(prepared)]
    if "values" in entry.kinds and not has_model and _accepts_zeros(entry, covered, sample):
        return f"max_error = {entry.max_error:g} accepts an output of zeros"
    if len(covered) * (1 - (entry.failure_rate or 0)) > _MAX_GROWTH_SHARE * len(sample):
        return f"its condition covers {len(covered) / len(sample):.0%} of the cases"
    return None


def _accepts_zeros(
    entry: KnownFinding, covered: Sequence[PreparedCase], sample: Sequence[PreparedCase]
) -> bool:
    """Whether `max_error` is as large as the data, in most cases of the entry's region."""
    if not entry.max_error:
        return False
    if len(covered) < _MIN_REGION_SAMPLE:
        dtype = PreparedCase(entry.witness_case).features["dtype"]
        covered = [prepared for prepared in sample if prepared.features["dtype"] == dtype]
    errors = [
        accepted.compute_excess(np.zeros(accepted.shape, accepted.dtype)).max()
        for prepared in covered
        if (accepted := prepared.accepted) and 0 not in accepted.shape
    ]
    # Zeros are right where the error is 0, and no finite bound accepts them for NaN.
    errors = [error for error in errors if 0 < error < np.inf]
    return 2 * sum(error <= entry.max_error for error in errors) > len(errors)
