"""Regions fitted to tables of features."""

from itertools import product

import numpy as np
import pytest

from conformance.core.conditions import satisfies_condition
from conformance.triage.regions import FeatureTable, widen_condition

CASES = [
    {"dtype": dtype, "quantized": quantized, "rank": rank, "width": width}
    for dtype, quantized, rank, width in product(
        ("float32", "int8", "int16", "int64"), (False, True), range(6), range(1, 120, 7)
    )
]


def fit_condition(is_failing, cases=CASES):
    failing = np.array([is_failing(case) for case in cases])
    return FeatureTable(cases).fit_rounded_condition(failing, ~failing)


@pytest.mark.parametrize(
    "when",
    [
        {"dtype": "int8"},
        {"dtype": ["int16", "int8"], "rank": {"min": 4}},
        {"dtype": {"not": ["float32"]}},
        {"quantized": True, "rank": {"min": 2, "max": 3}},
    ],
)
def test_fitted_condition_is_the_faults_own(when):
    assert fit_condition(lambda case: satisfies_condition(when, case)) == when


def test_minimum_is_rounded_to_a_power_of_two_unless_a_case_passes_there():
    assert fit_condition(lambda case: case["width"] > 64) == {"width": {"min": 65}}
    assert fit_condition(lambda case: case["width"] > 80) == {"width": {"min": 85}}


@pytest.mark.parametrize("failure_count", [1, 40])
def test_random_failures_have_no_condition(failure_count):
    indexes = np.random.default_rng(0).choice(len(CASES), failure_count, replace=False)
    failing = [CASES[index] for index in indexes]
    assert fit_condition(failing.__contains__) == {}


def test_case_without_the_feature_is_outside_the_region():
    table = FeatureTable([{"rank": 1, "mode": "wrap"}, {"rank": None}])
    assert table.select_rows({"rank": {"max": 3}}).tolist() == [True, False]
    assert table.select_rows({"mode": {"not": ["edge"]}}).tolist() == [True, False]


@pytest.mark.parametrize(
    ("test", "value", "widened"),
    [
        ({"min": 263}, 257, {"min": 257}),
        ({"min": 2, "max": 3}, 5, {"min": 2, "max": 5}),
        ({"min": 2}, 0, None),
        ({"min": 2}, None, None),
        ("int8", "int16", ["int16", "int8"]),
        ({"not": ["int8", "bool"]}, "int8", {"not": ["bool"]}),
        (True, False, None),
        (True, True, True),
    ],
)
def test_widened_condition_contains_the_case(test, value, widened):
    assert widen_condition({"feature": test}, [{"feature": value}]).get("feature") == widened
