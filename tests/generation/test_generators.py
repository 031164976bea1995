"""Properties of every op's generated cases."""

from collections import Counter
from itertools import islice, product
from random import Random

import per_element
import pytest
from false_alarms import find_false_alarms
from second_opinions import PER_ELEMENT

from conformance.evaluation.case_candidates import draw_candidate
from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.judge import judge_reference
from conformance.ops import get_op, get_op_names


def draw_features(op):
    return (CaseStream(op, 0).get_case(index).features for index in range(1000))


@pytest.mark.slow
@pytest.mark.parametrize("op", get_op_names())
def test_each_case_violates_its_intended_constraint_and_the_reference_passes(op):
    has_oracle = get_op(op).oracle is not None
    for index in range(150):
        prepared = CaseStream(op, 1).get_case(index)
        assert prepared.violated_constraint == prepared.intent, index
        # Without an oracle, a valid case would compare the reference with itself.
        if (has_oracle and prepared.features["elements"] <= 2**16) or not prepared.is_valid:
            assert judge_reference(prepared) is None, index


@pytest.mark.parametrize("op", [op for op in get_op_names() if hasattr(PER_ELEMENT, op)])
def test_an_independent_per_element_kernel_agrees_with_the_reference(op):
    small = map(CaseStream(op, 3, {"elements": {"max": 400}}).get_case, range(2000))
    # Only the kernels in `per_element` validate their inputs.
    judged = (prepared for prepared in small if prepared.is_valid or hasattr(per_element, op))
    prepared_cases = list(enumerate(islice(judged, 120)))
    assert len(prepared_cases) == 120
    assert list(find_false_alarms(prepared_cases, [PER_ELEMENT])) == []


@pytest.mark.slow
@pytest.mark.parametrize("op", get_op_names())
def test_cases_reach_every_constraint_and_1000_reach_the_extreme_sizes(op):
    missing_constraints = {"no", *get_op(op).invalidators}
    missing_extremes = Counter(large=10, huge=1, empty_output=1, nonfinite=1)
    # Some constraints can be violated only by a small share of an op's cases.
    for index in range(4000):
        case = CaseStream(op, 0).get_case(index).features
        missing_constraints.discard(case["invalid"])
        if index < 1000:
            missing_extremes -= Counter(
                large=case["elements"] > 2**16,
                huge=case["elements"] > 2**20,
                empty_output=bool(case["empty_output"]),
                nonfinite=bool(case["nonfinite"]),
            )
        if not (missing_constraints or missing_extremes):
            break
    assert not missing_constraints
    assert not missing_extremes


@pytest.mark.parametrize("op", get_op_names())
def test_a_limit_that_admits_no_case_raises_no_error(op):
    """The probes that verify a failing region have such limits."""
    features = [name for name, kind in get_op(op).feature_types.items() if kind is int]
    for feature, maximum, seed in product(features, (-1, 0), range(2)):
        prepared = draw_candidate(CaseStream(op, 0, {feature: {"max": maximum}}), Random(seed))
        assert prepared is None or (prepared.features.get(feature) or maximum) <= maximum


def test_broadcasts_reach_every_rank_and_the_8d_identity():
    drawn = [case for case in draw_features("broadcast_to") if case["invalid"] == "no"]
    assert {case["rank"] for case in drawn} >= set(range(10))
    assert any((c["rank"], c["repeated_axes"], c["new_axes"]) == (8, 0, 0) for c in drawn)


def test_a_case_depends_only_on_its_seed_and_index():
    forward = [CaseStream("pad", 3).get_case(index).encoded_request for index in range(50)]
    backward = [
        CaseStream("pad", 3).get_case(index).encoded_request for index in reversed(range(50))
    ]
    assert forward == backward[::-1]
    assert forward != [CaseStream("pad", 4).get_case(index).encoded_request for index in range(50)]
