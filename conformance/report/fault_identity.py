"""Whether findings of two runs show one fault. It reads only what every results file holds."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from conformance.core.conditions import is_within_limits
from conformance.core.errors import ConformanceError
from conformance.evaluation.case_format import decode_case
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.tensor_format import decode_tensor
from conformance.oracle.accepted import compare_bits
from conformance.results.fingerprint import EXACT_PRECISION, compute_traits, get_core_condition
from conformance.results.schema import FailureExample, Finding, Results

# A failure rate has spread if it grew by this factor, and by this many standard errors.
_MIN_RATE_FACTOR, _MIN_STANDARD_ERRORS = 1.5, 5
# An inexact region that rests on fewer failures may hold for them by chance.
_MIN_REGION_FAILURES = 20


def is_same_fault(before: Finding, after: Finding) -> bool:
    """Whether `before` and `after`, of one op and backend, can be one fault."""
    if before.model != after.model:
        return False
    if before.status == after.status == "known":
        # No kind here: one stray read may crash in one run, and return garbage in the next.
        return (before.cause or before.id) == (after.cause or after.id)
    if before.kind != after.kind:
        return False
    if before.status == after.status:
        if before.cause != after.cause:
            return False
    elif before.kind != "values" and before.detail != after.detail:
        return False
    if not (_is_in_region(before, after) and _is_in_region(after, before)):
        return False
    return bool(before.model) or not (
        _lacks_trait_of(before, after) or _lacks_trait_of(after, before)
    )


def has_spread(before: Finding, baseline: Results, after: Finding, results: Results) -> bool:
    """Whether `after` fails a much larger share of the checks of `results` than `before` did."""
    old_total, new_total = _count_checks(before, baseline), _count_checks(after, results)
    if after.status == "known" or not (old_total and new_total):
        return False
    old_rate, new_rate = before.count / old_total, after.count / new_total
    pooled_rate = min((before.count + after.count) / (old_total + new_total), 1)
    error = math.sqrt(pooled_rate * (1 - pooled_rate) * (1 / old_total + 1 / new_total))
    return new_rate > max(_MIN_RATE_FACTOR * old_rate, old_rate + _MIN_STANDARD_ERRORS * error)


def _count_checks(finding: Finding, results: Results) -> int:
    key = finding.op, finding.backend
    return sum(count.checks for count in results.counts if (count.op, count.backend) == key)


def _get_examples(finding: Finding) -> list[FailureExample]:
    return [finding, finding.worst] if finding.worst else [finding]


def _is_in_region(finding: Finding, other: Finding) -> bool:
    """Whether a case of `finding` meets the core of the failing region of `other`."""
    region = other.region
    if not region or region.failed < min(_MIN_REGION_FAILURES, EXACT_PRECISION * region.total):
        return True
    core = get_core_condition(region.when)
    try:
        prepared_cases = [
            PreparedCase(decode_case(example.case)) for example in _get_examples(finding)
        ]
    except ConformanceError:
        return False
    return any(is_within_limits(core, prepared.features) for prepared in prepared_cases)


def _lacks_trait_of(finding: Finding, other: Finding) -> bool:
    """Whether the outputs of `finding` lack a trait that those of `other` have."""
    observed = set(_iter_traits(finding))
    lacking = {name for name, is_present in observed if not is_present} - {*(finding.traits or ())}
    reference = Counter(_iter_traits(other))
    lacking -= {name for name, is_present in reference if not is_present}
    if other.traits is not None:
        return not lacking.isdisjoint(other.traits)
    # Without recorded traits, the outputs of `other` must show one more often than `finding`'s do.
    return any(reference[name, True] > ((name, True) in observed) for name in lacking)


def _iter_traits(finding: Finding) -> Iterator[tuple[str, bool]]:
    for example in _get_examples(finding):
        try:
            expected, actual = decode_tensor(example.expected), decode_tensor(example.actual)
        except ConformanceError:
            # Large tensors are not stored.
            continue
        wrong = None
        if (expected.dtype, expected.shape) == (actual.dtype, actual.shape):
            wrong = np.asarray(~compare_bits(expected, actual))
        yield from compute_traits(expected, actual, wrong).items()
