"""The rules of the unary, reshaping and conversion ops accept correct kernels and no others."""

import math

import numpy as np
import pytest
import unary_kernels
from false_alarms import find_false_alarms

from conformance.core.case import Case
from conformance.core.tensor import Quantization
from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.prepared_case import PreparedCase
from conformance.ops import get_op

EPS = 2.0**-23


def prepare_case(op, x, quantization=None, **attrs):
    parameters = {name: Quantization(*pair) for name, pair in (quantization or {}).items()}
    attrs = get_op(op).defaults | attrs
    return PreparedCase(Case.from_op(op, {"x": x}, attrs, quantization=parameters))


def is_accepted(prepared, values):
    accepted = prepared.accepted
    return not accepted.find_mismatches(np.array(values, accepted.dtype)).any()


@pytest.mark.parametrize("op", unary_kernels.OP_NAMES)
def test_independent_kernels_raise_no_false_alarm(op):
    stream = CaseStream(op, 3, {"elements": {"max": 2000}}, with_invalid=False)
    prepared_cases = enumerate(map(stream.get_case, range(120)))
    assert list(find_false_alarms(prepared_cases, unary_kernels.CORRECT_KERNELS)) == []


@pytest.mark.parametrize(
    ("op", "x", "exact", "bound"),
    [
        ("exp", 2, math.exp(2), 7 * math.exp(2)),
        ("sigmoid", -4, 1 / (1 + math.exp(4)), 10 / (1 + math.exp(4))),
        ("tanh", 1, math.tanh(1), 20 * math.tanh(1)),
        ("tanh", 2.0**-10, math.tanh(2.0**-10), 0.5),
        ("log", 8, math.log(8), 5 * math.log(8)),
        ("log", 1, 0, 0.5),
        ("rsqrt", 3, 3**-0.5, 1),
    ],
)
def test_float32_bounds_are_those_of_tosa(op, x, exact, bound):
    accepted = prepare_case(op, np.float32([x])).accepted
    assert accepted.low[0] == np.float32(exact - bound * EPS)
    assert accepted.high[0] == np.float32(exact + bound * EPS)


@pytest.mark.parametrize(
    ("op", "x", "correct", "incorrect"),
    [
        ("log", -1, math.nan, 0),
        ("log", math.inf, math.inf, 88.7),
        ("log", 1e-40, -math.inf, math.nan),
        ("rsqrt", -0.0, -math.inf, math.inf),
        ("exp", 0, 1, 1 + EPS),
        ("exp", -100, 0, 1e-36),
        ("exp", 88.5, math.exp(88.5), math.inf),
        ("sigmoid", 1e10, 1, 0.999),
        ("tanh", -1e30, -1, 0),
        ("relu", -1, -0.0, -1e-45),
        ("hard_swish", -4, 0, 1e-30),
    ],
)
def test_special_values(op, x, correct, incorrect):
    prepared = prepare_case(op, np.float32([x]))
    assert is_accepted(prepared, [correct])
    assert not is_accepted(prepared, [incorrect])


def test_softmax_demands_zero_for_a_masked_logit_and_frees_a_row_with_nan():
    prepared = prepare_case("softmax", np.float32([[1, -math.inf, 1], [0, math.nan, 0]]))
    assert prepared.accepted.free.tolist() == [[False] * 3, [True] * 3]
    assert is_accepted(prepared, [[0.5, 0, 0.5], [7, 7, 7]])
    assert not is_accepted(prepared, [[0.5, 1e-30, 0.5], [7, 7, 7]])


def test_quantize_accepts_either_tie_and_demands_saturation():
    x = np.float32([2.5, 2.6, 1e10, -math.inf])
    prepared = prepare_case("quantize", x, {"output": (1.0, 3)})
    assert prepared.accepted.low.tolist() == [5, 6, 127, -128]
    assert prepared.accepted.high.tolist() == [6, 6, 127, -128]


def test_dequantize_is_exact_for_power_of_two_scales():
    prepared = prepare_case("dequantize", np.int8([[5], [5]]), {"x": ((0.5, 4.0), (1, -2))})
    assert prepared.accepted.low.tolist() == prepared.accepted.high.tolist() == [[2], [28]]


@pytest.mark.parametrize("op", ["exp", "log", "rsqrt", "gelu"])
def test_an_int16_table_with_513_entries_passes_and_one_with_65_fails(op):
    x = np.arange(1024, 32768, 7, dtype=np.int16)
    input_scale = 2.0**-13
    function = getattr(unary_kernels.make_kernels("float64"), op)
    # A part of the results saturates.
    output_scale = float(np.float32(abs(function(x * input_scale)).max() / 40_000))
    prepared = prepare_case(op, x, {"x": (input_scale, 0), "output": (output_scale, 0)})

    def interpolate_table(spacing):
        knots = np.arange(1024, 32769, spacing)
        entries = np.clip(np.rint(function(knots * input_scale) / output_scale), -32768, 32767)
        return np.rint(np.interp(x, knots, entries))

    assert is_accepted(prepared, interpolate_table(128))
    assert not is_accepted(prepared, interpolate_table(1024))


def test_sigmoid_requires_the_output_parameters_of_tflite():
    prepared = prepare_case("sigmoid", np.int8([0]), {"x": (0.1, 0), "output": (1 / 256, 0)})
    assert prepared.features["invalid"] == "output_quantization"


def test_quantize_requires_a_zero_point_that_the_output_dtype_holds():
    prepared = prepare_case("quantize", np.float32([0]), {"output": (1.0, 215)})
    assert prepared.features["invalid"] == "quantization"
