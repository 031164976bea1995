"""Tests a group's diagnosis and region on fresh cases that are aimed at refuting them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from random import Random
from typing import Any, NamedTuple

import msgspec
import numpy as np

from conformance.core.conditions import Condition, Features, satisfies_condition
from conformance.evaluation.case_candidates import draw_candidate, prepare_candidate
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Verdict
from conformance.faults.matching import (
    DIAGNOSED_KINDS,
    get_diagnosis_models,
    match_fault_models,
    predict_output,
)
from conformance.oracle.comparison import compare_output
from conformance.triage.grouping import FailureGroup
from conformance.triage.partitioning import MIN_MATCH_SHARE, MIN_MATCHES
from conformance.triage.regions import widen_condition
from conformance.triage.shrinking import prepare_variant
from conformance.triage.simplification import SHRINK_PASSES

# Runs a case, in a fresh process if the flag is set. None if it is not judged or has another cause.
RunProbe = Callable[[PreparedCase, bool], Verdict | None]

_DRAWS_PER_PROBE = 15
_MAX_REGION_ROUNDS = 3
# The total size of the cases that one search draws, and of those that it runs.
_MAX_TOTAL_ELEMENTS = 1_500_000
# How many of the run's own failures count as evidence, so that the probes can outweigh them.
_MAX_RUN_EVIDENCE = 10


class Explanation(NamedTuple):
    """What may be printed about a group.

    Attributes:
        model: The name of the fault model that the evidence supports.
        diagnosis: Its description.
        failing_features: The features of failing cases that the region must contain.
    """

    model: str | None
    diagnosis: str | None
    failing_features: list[Features]


class ExplanationVerifier:
    """`probe_count` is the number of cases for each claim; `tolerance` maps a case to its own."""

    def __init__(
        self,
        group: FailureGroup,
        run_probe: RunProbe,
        tolerance: Callable[[PreparedCase], float],
        probe_count: int,
    ) -> None:
        self._group, self._run_probe, self._tolerance = group, run_probe, tolerance
        self._probe_count = probe_count
        self._random = Random(f"{group.stream.seed}:{group.stream.op}:probes")
        self._failing: list[tuple[PreparedCase, Verdict]] = []

    def verify_explanation(self, origin: PreparedCase, shrunk: PreparedCase) -> Explanation:
        """Test the group, of which `origin` is a failure and `shrunk` its shrunk form."""
        group = self._group
        when = widen_condition(group.region.when if group.region else {}, [shrunk.features])
        if when or group.model:
            self._run_probes([*self._sample_variants(origin), *self._sample_variants(shrunk)])
        model, is_partial = self._verify_model(when) if group.model else (None, False)
        diagnosis = model and get_diagnosis_models(group.stream.op)[model].description
        return Explanation(
            model,
            f"sometimes {diagnosis}" if model and is_partial else diagnosis,
            [shrunk.features, *self._find_counterexamples(when, model)],
        )

    def _run_probes(self, probes: Iterable[PreparedCase]) -> int:
        """Record the `probes` that fail, and return how many pass."""
        passed_count = 0
        for prepared in probes:
            if verdict := self._run_probe(prepared, False):
                passed_count += verdict.status == "passed"
                if verdict.status == "failed":
                    self._failing.append((prepared, verdict))
        return passed_count

    def _verify_model(self, when: Condition) -> tuple[str | None, bool]:
        """Return the model that holds, and whether most cases that it would fail pass."""
        group = self._group
        assert group.model
        if group.kind not in DIAGNOSED_KINDS:
            refused_count = self._run_probes(self._draw_probes({"invalid": group.signature}))
            return None if refused_count else group.model, False
        self._run_probes(self._draw_probes(when))
        evidence = [failure.matching for failure in group.failures if failure.failing]
        evidence = evidence[:_MAX_RUN_EVIDENCE]
        failed_count = len(self._failing)
        triggering_probes = self._draw_probes(when, self._is_failed_by_model)
        is_partial = self._run_probes(triggering_probes) > len(self._failing) - failed_count
        evidence += [self._match_models(*each, [group.model]) for each in self._failing]
        required = max(MIN_MATCHES, MIN_MATCH_SHARE * len(evidence))
        if sum(group.model in names for names in evidence) >= required:
            return group.model, is_partial
        evidence[len(evidence) - len(self._failing) :] = [
            self._match_models(*each, None) for each in self._failing
        ]
        counts = Counter(name for names in evidence for name in names)
        supported = (name for name, count in counts.most_common(1) if count >= required)
        return next(supported, None), is_partial

    def _is_failed_by_model(self, prepared: PreparedCase) -> bool:
        model = get_diagnosis_models(prepared.op.name)[self._group.model or ""]
        if not prepared.accepted or (predicted := predict_output(model, prepared)) is None:
            return False
        values = np.ma.getdata(predicted)
        return compare_output(prepared.accepted, values, self._tolerance(prepared)) is not None

    def _match_models(
        self, prepared: PreparedCase, verdict: Verdict, among: list[str] | None
    ) -> list[str]:
        if not (verdict.discrepancy and verdict.outcome) or verdict.outcome.output is None:
            return []
        output, tolerance = verdict.outcome.output, self._tolerance(prepared)
        return match_fault_models(prepared, output, verdict.discrepancy, tolerance, among)[0]

    def _find_counterexamples(self, when: Condition, model: str | None) -> list[Features]:
        """Probe just outside each test of `when`, and widen it for as long as a probe fails."""
        counterexamples: list[Features] = []
        among = [model] if model and self._group.kind in DIAGNOSED_KINDS else []
        unprobed = dict(when)
        for _ in range(_MAX_REGION_ROUNDS):
            for name, test in unprobed.items():
                for outside in _negate_test(test):
                    self._run_probes(self._draw_probes(when | {name: outside}))
            previous = when
            for prepared, verdict in self._failing:
                if satisfies_condition(when, prepared.features):
                    continue
                if among and not self._match_models(prepared, verdict, among):
                    continue
                repeated = self._run_probe(prepared, True)
                if repeated and repeated.status == "failed":
                    counterexamples.append(prepared.features)
                    when = widen_condition(when, [prepared.features])
            self._failing = []
            unprobed = {name: test for name, test in when.items() if test != previous[name]}
        return counterexamples

    def _sample_variants(self, prepared: PreparedCase) -> list[PreparedCase]:
        """Return some of the cases that are one shrinking step away from `prepared`."""
        count = min(self._probe_count, _MAX_TOTAL_ELEMENTS // (prepared.features["elements"] + 1))
        cases = [
            case
            for shrink_pass in SHRINK_PASSES
            for case in islice(shrink_pass(prepared.case), 4 * count)
        ]
        cases.sort(key=lambda _: self._random.random())
        variants = filter(None, (prepare_variant(prepared, case) for case in cases))
        stream = self._group.stream
        within_limits = (prepare_candidate(stream, each.case, each.intent) for each in variants)
        distinct = {
            each.encoded_request: each for each in islice(filter(None, within_limits), count)
        }
        distinct.pop(prepared.encoded_request, None)
        return list(distinct.values())

    def _draw_probes(
        self, when: Condition, is_suitable: Callable[[PreparedCase], bool] = lambda _: True
    ) -> Iterator[PreparedCase]:
        """Yield fresh cases that meet `when` and the limits of the stream."""
        stream = self._group.stream
        restricted_stream = msgspec.structs.replace(stream, limits=stream.limits | when)
        count, elements = self._probe_count, _MAX_TOTAL_ELEMENTS
        for _ in range(_DRAWS_PER_PROBE * self._probe_count):
            if count <= 0 or elements <= 0:
                return
            prepared = draw_candidate(restricted_stream, self._random)
            if prepared and satisfies_condition(when, prepared.features):
                elements -= prepared.features["elements"]
                is_within_limits = prepare_candidate(stream, prepared.case, prepared.intent)
                if is_within_limits and is_suitable(prepared):
                    count -= 1
                    yield prepared


def _negate_test(test: Any) -> list[Any]:
    """Return tests that select values outside `test`; for a range, those near its bounds."""
    if isinstance(test, bool):
        return [not test]
    if not isinstance(test, dict):
        return [{"not": test if isinstance(test, list) else [test]}]
    if "not" in test:
        return [test["not"]]
    outside = []
    if test.get("min", 0) > 0:
        outside.append({"min": test["min"] // 2, "max": test["min"] - 1})
    if "max" in test:
        outside.append({"min": test["max"] + 1, "max": 2 * abs(test["max"]) + 2})
    return outside
