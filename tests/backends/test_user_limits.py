"""Declared limits: which cases a kernel gets, and what it then owes."""

import pytest
from user_kernels import (
    KERNEL_PREAMBLE,
    get_finding_kinds,
    get_only_finding,
    make_pad_source,
    write_kernels,
)

from conformance.backends.handshake import OpSupport
from conformance.core.conditions import is_within_limits
from conformance.core.errors import ConformanceError
from conformance.ops import get_op_names

SIZES = ("height", "width", "output_height", "output_width")
SIZE_ONLY = KERNEL_PREAMBLE + "def resize_nearest(x, *, size):\n"
SIZE_ONLY += "    return reference_ops.resize_nearest(x, size=size)\n"


def draw_features(op, limits, count):
    stream = OpSupport(limits=limits, validates=False).create_stream(op, 0)
    return [stream.get_case(index).features for index in range(count)]


@pytest.mark.parametrize("op", get_op_names())
def test_every_op_reaches_the_common_limits(op):
    limits = {"dtype": ["float32", "int8"], "rank": {"max": 4}, "longest_axis": {"max": 12}}
    cases = draw_features(op, limits, 100)
    assert all(is_within_limits(limits, features) for features in cases)
    assert max(features["rank"] for features in cases) == 4
    assert max(features["longest_axis"] for features in cases) == 12


@pytest.mark.slow
@pytest.mark.parametrize(
    ("op", "feature", "low", "high"),
    [
        ("pad", "rank", 2, 11),
        ("pad", "elements", 1, 1000),
        ("pad", "largest_padding", 0, 7),
        ("dilate", "largest_dilation", 1, 19),
        ("resize_bilinear", "width", 3, 641),
        ("resize_bilinear", "elements", 4, 4096),
        ("transform", "channels", 2, 33),
    ],
)
def test_both_ends_of_a_range_are_reached(op, feature, low, high):
    values = [
        case[feature] for case in draw_features(op, {feature: {"min": low, "max": high}}, 1000)
    ]
    assert (min(values), max(values)) == (low, high)


def test_small_maxima_are_reached_together_and_large_ones_stay_affordable():
    small = {name: {"max": 20} for name in (*SIZES, "channels")}
    assert any(
        all(case[k] == 20 for k in small) for case in draw_features("resize_nearest", small, 300)
    )
    large = {name: {"max": 4096} for name in (*SIZES, "channels")}
    cases = draw_features("resize_nearest", large, 300)
    assert all(max(case[name] for case in cases) == 4096 for name in large)
    assert max(case["elements"] for case in cases) < 2**21


@pytest.mark.slow
def test_limits_that_no_case_fits_are_an_error():
    with pytest.raises(ConformanceError, match="no resize_bilinear case fits"):
        draw_features("resize_bilinear", {"dtype": "bool"}, 1)


def test_cases_are_counted_inside_the_limits(cli, tmp_path):
    limits = (
        "{'dtype': {np.int8, 'uint8'}, 'rank': range(1, 5), 'crops': False, 'validates': False}"
    )
    check = "assert x.dtype.char in 'bB' and 1 <= x.ndim <= 4 and min(low + high) >= 0"
    files = {
        "inside.py": make_pad_source(check, limits=limits),
        "drops_int8.py": make_pad_source("if x.dtype == np.int8: raise ValueError", limits=limits),
        "off_by_one.py": make_pad_source("if x.ndim >= 4: raise ValueError", limits=limits),
    }
    result = cli("run", *write_kernels(tmp_path, files), "--cases", 150, "--jobs", 1)
    count = result.get_count("pad", "inside.py")
    assert (count["cases"], count["passed"]) == (150, 150)
    assert get_finding_kinds(result, files) == {name: ["error"] for name in files} | {
        "inside.py": []
    }
    assert get_only_finding(result, "drops_int8.py")["case"]["inputs"]["x"]["dtype"] == "int8"


def test_missing_keywords_are_unsupported_or_outside_the_limits(cli, tmp_path):
    declared = SIZE_ONLY + "LIMITS = {'resize_nearest': {'dtype': 'uint8'}}\n"
    files = {"plain.py": SIZE_ONLY, "declared.py": declared}
    result = cli("run", *write_kernels(tmp_path, files), "--cases", 150, "--jobs", 1)
    assert result.status == 0
    assert result.get_count("resize_nearest", "declared.py")["passed"] == 150
    reasons = result.get_count("resize_nearest", "plain.py")["unsupported_reasons"]
    assert "it takes no keyword layout" in reasons
    for reason, count in reasons.items():
        assert f"{count} unsupported: {reason}" in result.stdout
