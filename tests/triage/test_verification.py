"""A diagnosis or a region that fresh cases refute is not printed."""

import numpy as np
from in_process import find_kernel_groups

import reference_ops
from conformance.core.conditions import satisfies_condition
from conformance.evaluation.judge import judge_outcome
from conformance.evaluation.verdict import Verdict
from conformance.faults.matching import get_diagnosis_models
from conformance.faults.mutation_testing import make_kernel, run_kernel
from conformance.ops import get_op
from conformance.triage.regions import Region
from conformance.triage.shrinking import shrink_case
from conformance.triage.verification import ExplanationVerifier

CASE_COUNT = 200


def make_faulty_kernel(name):
    return make_kernel(get_op("reverse"), get_diagnosis_models("reverse")[name])


def verify_group(group, kernel, *, shrink=True):
    def run_probe(prepared, fresh=False):
        outcome = run_kernel(kernel, prepared)
        discrepancy = judge_outcome(prepared, outcome)
        return Verdict("failed" if discrepancy else "passed", outcome, discrepancy)

    origin = group.stream.get_case(group.failures[0].index)
    shrunk = shrink_case(origin, lambda case: run_probe(case).discrepancy, 300 * shrink)
    return ExplanationVerifier(group, run_probe, lambda case: 0, 24).verify_explanation(
        origin, shrunk
    )


def find_group_of_one_failure(name):
    (group,) = find_kernel_groups("reverse", make_faulty_kernel(name), CASE_COUNT)
    group.failures, group.region = group.failures[:1], Region({}, 1, CASE_COUNT)
    return group


def test_true_diagnosis_of_one_failure_is_kept():
    group = find_group_of_one_failure("first_axis_only")
    explanation = verify_group(group, make_faulty_kernel("first_axis_only"))
    assert explanation[:2] == ("first_axis_only", group.diagnosis)


def test_diagnosis_that_fits_one_failure_by_coincidence_is_dropped():
    group = find_group_of_one_failure("first_axis_only")

    def run_faulty_kernel(x, *, axes):
        result = reference_ops.reverse(x, axes=axes)
        return np.roll(result, 1) if len(axes) > 1 else result

    assert verify_group(group, run_faulty_kernel)[:2] == (None, None)


def test_refuted_diagnosis_is_replaced_by_the_model_that_holds():
    group = find_group_of_one_failure("first_axis_only")
    assert verify_group(group, make_faulty_kernel("middle_skipped")).model == "middle_skipped"


def test_region_is_widened_to_the_fresh_cases_that_fail():
    def run_faulty_kernel(x, *, axes):
        result = reference_ops.reverse(x, axes=axes)
        return result ^ np.int8(1) if x.dtype in (np.int8, np.int16) and x.ndim > 1 else result

    (group,) = find_kernel_groups("reverse", run_faulty_kernel, CASE_COUNT)
    group.region = Region({"dtype": "int8", "rank": {"min": 4}}, 5, 5)
    explanation = verify_group(group, run_faulty_kernel, shrink=False)
    when = group.widen_region(explanation.failing_features).when
    assert when == {"dtype": ["int16", "int8"], "rank": {"min": 2}}
    assert all(satisfies_condition(when, each) for each in explanation.failing_features)
