"""Fits the evidence and the condition of a known finding to a failure group."""

import math
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import reduce
from typing import Any, NamedTuple

from conformance.core.conditions import (
    Condition,
    Features,
    compute_enclosing_condition,
    satisfies_condition,
)
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Verdict
from conformance.faults.matching import get_diagnosis_models, is_predicted
from conformance.known import classify_wrong_values, count_wrong_elements
from conformance.known.pins import make_pin, strip_source_line
from conformance.ops.features import VALID
from conformance.results.statistics import Failure
from conformance.triage.grouping import FailureGroup

# With fewer failures, a shared property may be a coincidence.
_MIN_FAILURE_COUNT = 12
# An extreme value that this many failures reach is taken as the true bound.
_MIN_TIE_COUNT = 5
_MAX_WRONG_LIMIT = 4


class Symptom(NamedTuple):
    """The properties of a failure's outcome that `Failure` does not store."""

    predicted_by: list[str]
    wrong_value: str | None
    wrong_elements: int
    signal: str | None
    pin: str

    @classmethod
    def from_verdict(cls, prepared: PreparedCase, verdict: Verdict, failure: Failure) -> Symptom:
        outcome, discrepancy = verdict.outcome, verdict.discrepancy
        assert outcome and discrepancy
        pin = make_pin(prepared.case, outcome, discrepancy)
        if (output := outcome.output) is None:
            return cls([], None, 0, outcome.signal, pin)
        models = get_diagnosis_models(prepared.op.name)
        return cls(
            [
                name
                for name in failure.matching
                if is_predicted(models[name], prepared, output, discrepancy)
            ],
            classify_wrong_values(output, discrepancy) if discrepancy.kind == "values" else None,
            count_wrong_elements(discrepancy),
            None,
            pin,
        )


def fit_evidence(group: FailureGroup, symptoms: Sequence[Symptom]) -> dict[str, Any]:
    """Return the most specific evidence fields that match every failure of `group`."""
    if group.model:
        exact = all(group.model in symptom.predicted_by for symptom in symptoms)
        return {"predicts" if exact else "resembles": group.model}
    if group.kind == "crash" and all(symptom.signal for symptom in symptoms):
        return {"signals": sorted({str(symptom.signal) for symptom in symptoms})}
    if group.kind in ("error", "shape", "dtype", "crash"):
        return {"message": fit_message(failure.detail for failure in group.failures)}
    if group.kind != "values":
        return {}
    evidence: dict[str, Any] = {}
    values = {symptom.wrong_value for symptom in symptoms}
    counts = [symptom.wrong_elements for symptom in symptoms]
    if values != {None} and len(values) == 1:
        evidence["wrong_value"] = values.pop()
    if max(counts) <= _MAX_WRONG_LIMIT and counts.count(max(counts)) >= _MIN_FAILURE_COUNT:
        evidence["max_wrong"] = max(counts)
    bound = _fit_error_bound([failure.excess for failure in group.failures])
    if math.isfinite(bound):
        evidence["max_error"] = bound
    return evidence


def _fit_error_bound(errors: list[float]) -> float:
    errors = sorted(errors)
    worst = errors[-1]
    if worst >= 1e308 or worst > max(1, 10 * errors[-min(_MIN_TIE_COUNT, len(errors))]):
        # A bound fitted to a heavy tail would not hold for another seed.
        return math.inf
    return worst if errors.count(worst) >= _MIN_TIE_COUNT else float(f"{2 * worst:.2g}")


def fit_message(details: Iterable[str]) -> str:
    """Return text that occurs in each of `details`."""
    return reduce(_find_common_substring, map(strip_source_line, details))


def _find_common_substring(first: str, second: str) -> str:
    if first in second:
        return first
    match = SequenceMatcher(None, first, second, autojunk=False).find_longest_match()
    return first[match.a : match.a + match.size]


def fit_condition(group: FailureGroup, passing: Sequence[Features]) -> Condition:
    """Return the region of `group`, widened for the failures that other seeds draw."""
    assert group.region
    failing = [failure.features for failure in group.failures]
    shared = compute_enclosing_condition(failing)
    when = dict(group.region.when)
    if len(failing) < _MIN_FAILURE_COUNT:
        when = {k: test for k, test in shared.items() if not isinstance(test, dict)} | when
    if not when or shared["invalid"] != VALID:
        when["invalid"] = shared["invalid"]
    for name, test in when.items():
        if isinstance(test, dict):
            others = {k: v for k, v in when.items() if k != name}
            passing_values = [
                case.get(name) for case in passing if satisfies_condition(others, case)
            ]
            when[name] = _widen_range(test, [case[name] for case in failing], passing_values)
    return when


def _widen_range(test: dict[str, int], failing: list[int], passing: list[Any]) -> dict[str, int]:
    """Widen each bound of `test` that few `failing` values reach, up to the `passing` ones."""
    values = [value for value in passing if value is not None]
    # If cases also pass inside the range, those outside it do not locate its bounds.
    is_separable = not any(min(failing) <= value <= max(failing) for value in values)
    widened = dict(test)
    if "min" in test and failing.count(low := test["min"]) < _MIN_TIE_COUNT:
        below = [value + 1 for value in values if value < low]
        widened["min"] = max(below) if is_separable and below else low - abs(low) // 2
    if "max" in test and failing.count(high := test["max"]) < _MIN_TIE_COUNT:
        above = [value - 1 for value in values if value > high]
        widened["max"] = min(above) if is_separable and above else high + abs(high)
    return widened
