"""The window generators reach the geometries that kernels and compilers specialize on."""

from functools import cache

import pytest

from conformance.core.conditions import satisfies_condition
from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.prepared_case import PreparedCase
from conformance.generation.window_shrinking import simplify_window_case


@cache
def draw_valid_cases(op, seed, count):
    drawn = map(CaseStream(op, seed).get_case, range(count))
    return [prepared for prepared in drawn if prepared.is_valid]


def count_matches(prepared_cases, condition):
    return sum(satisfies_condition(condition, prepared.features) for prepared in prepared_cases)


@pytest.mark.slow
@pytest.mark.parametrize(
    "condition",
    [
        {"taps": 1, "grouping": "regular"},
        {"taps": 9, "largest_window": 3, "padding_mode": "same", "depthwise_kernel": True},
        {"grouping": "depthwise", "depth_multiplier": {"min": 2}},
        {"grouping": "grouped", "per_channel": True},
        {"stride_exceeds_window": True},
        {"window_exceeds_input": True, "empty_output": False},
        {"crops": True, "pads": True},
        {"dilates_window": True, "dilates_input": True},
        {"operands": "constant", "quantized": True, "dtype": "int16"},
        {"operands": "runtime", "quantized": True, "dtype": "uint8"},
    ],
    ids=str,
)
def test_conv2d_reaches(condition):
    assert count_matches(draw_valid_cases("conv2d", 0, 600), condition)


@pytest.mark.parametrize("seed", range(5))
def test_a_compiled_backend_gets_a_crop_with_unit_windows(seed):
    """Some XLA releases abort on it. A compiled backend gets only the first 100 cases."""
    crop_only = {"crops": True, "pads": False, "taps": 1, "largest_stride": 1}
    crop_only |= {"dilates_window": False, "dilates_input": False, "empty_output": False}
    assert count_matches(draw_valid_cases("reduce_window", seed, 100), crop_only) >= 2


@pytest.mark.slow
def test_channels_shrink_together_with_per_channel_scales():
    condition = {"grouping": "grouped", "per_channel": True}
    drawn = draw_valid_cases("conv2d", 0, 600)
    case = next(each.case for each in drawn if satisfies_condition(condition, each.features))
    variants = map(PreparedCase, simplify_window_case(case))
    assert count_matches(variants, {"invalid": "no", "grouping": "regular", "quantized": True})
