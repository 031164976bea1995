"""The rules of the arithmetic ops accept independent correct kernels and reject wrong ones."""

import numpy as np
import pytest
from arithmetic_kernels import CORRECT_KERNELS, OPS, VARIANTS, make_kernels
from false_alarms import find_false_alarms

import reference_ops
from conformance.core.case import Case
from conformance.core.tensor import Quantization
from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.prepared_case import PreparedCase
from conformance.ops import get_op
from conformance.oracle.requantization import accept_requantized


def draw_cases(op, count, **limits):
    stream = CaseStream(op, 7, {"elements": {"max": 3000}, **limits}, with_invalid=False)
    return enumerate(map(stream.get_case, range(count)))


def is_accepted(op, inputs, output, **attrs):
    spec = get_op(op)
    arrays = {
        name: np.array(values, np.float32)
        for name, values in zip(spec.get_parameter_names(len(inputs)), inputs, strict=True)
    }
    accepted = PreparedCase(Case.from_op(op, arrays, spec.defaults | attrs)).accepted
    return not accepted.find_mismatches(np.array(output, np.float32)).any()


@pytest.mark.parametrize("op", OPS)
def test_independent_kernels_raise_no_false_alarm(op):
    assert list(find_false_alarms(draw_cases(op, 120), CORRECT_KERNELS)) == []


@pytest.mark.parametrize("op", ["add", "multiply", "divide", "matmul", "fully_connected", "reduce"])
def test_a_float16_accumulator_is_rejected(op):
    variant = VARIANTS["backward-float64"]._replace(widen=lambda dtype: np.float16)
    cases = draw_cases(op, 40, dtype="float32")
    assert len(list(find_false_alarms(cases, [make_kernels("float16", variant)]))) >= 5


@pytest.mark.parametrize(
    "op", ["add", "multiply", "squared_difference", "matmul", "fully_connected"]
)
def test_truncating_requantization_is_rejected(op):
    def truncate_product(accumulator, multiplier):
        return np.trunc(accumulator * multiplier).astype(np.int64)

    variant = VARIANTS["backward-float64"]._replace(requantize=truncate_product)
    cases = draw_cases(op, 40, quantized=True)
    assert len(list(find_false_alarms(cases, [make_kernels("truncating", variant)]))) >= 15


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "accepted", "rejected"),
    [
        ("add", (1, 2**-24), {}, 1, 1 + 2**-23),
        ("add", (np.inf, -np.inf), {}, np.nan, 0),
        ("multiply", (3e38, 2), {}, np.inf, 3.4028235e38),
        ("multiply", (1e-20, 1e-20), {}, 0, 1e-37),
        ("divide", (3, 2), {}, 1.5 + 2**-22, 1.5 + 2**-20),
        ("subtract", (9, 1), {"activation": "relu6"}, 6, 8),
        ("matmul", ([[2**22, 1]], [[1], [1]]), {}, [[2**22 + 1]], [[2**22 + 1.5]]),
        ("reduce", ([2**25, 1, -(2**25)],), {"reduction": "sum", "axes": [0]}, 0, 32),
        ("reduce", ([1, np.nan],), {"reduction": "mean", "axes": [0]}, np.nan, 1),
        ("reduce", ([3, 5, 7],), {"reduction": "product", "axes": [0]}, 105, 105.00001),
    ],
)
def test_float_bounds(op, inputs, attrs, accepted, rejected):
    assert is_accepted(op, inputs, accepted, **attrs)
    assert not is_accepted(op, inputs, rejected, **attrs)


def test_nan_in_a_maximum_is_free():
    assert all(is_accepted("maximum", (np.nan, 1), output) for output in (np.nan, 1))


def test_requantization_accepts_two_values_only_near_a_tie():
    accumulator = np.array([160.0, 167, 168, 169, 176, 1e6])
    accepted = accept_requantized(accumulator, 1.0, Quantization(16.0, 3), np.dtype(np.int8))
    assert accepted.low.tolist() == [13, 13, 13, 13, 14, 127]
    assert accepted.high.tolist() == [13, 14, 14, 14, 14, 127]


def test_per_channel_scales_apply_along_the_output_channels():
    quantization = {
        "x": (0.5, 1),
        "weights": ((1.0, 0.25), (0, 0)),
        "bias": ((0.5, 0.125), (0, 0)),
        "output": (0.5, -3),
    }
    x, weights = np.array([[3, 5]], np.int8), np.array([[1, 2], [4, 4]], np.int8)
    bias = np.array([2, 8], np.int32)
    result = reference_ops.fully_connected(x, weights, bias, quantization=quantization)
    assert result.tolist() == [[9, 5]]


@pytest.mark.parametrize("op", ["add", "multiply", "divide", "matmul", "fully_connected"])
def test_most_quantized_outputs_do_not_saturate(op):
    outputs = [
        prepared.reference_outcome.output
        for _, prepared in draw_cases(op, 100, dtype="int8", quantized=True)
    ]
    shares = [np.isin(output, (-128, 127)).mean() for output in outputs if output.size]
    assert 0.02 < np.mean(shares) < 0.4


@pytest.mark.parametrize("op", ["add", "select"])
def test_broadcasts_reach_eight_alternating_axes_and_scalars(op):
    features = [prepared.features for _, prepared in draw_cases(op, 150, rank=8)]
    assert any(each["axis_runs"] == 8 for each in features)
    assert any(each["scalar_input"] and each["broadcasts"] for each in features)


@pytest.mark.parametrize(
    ("op", "shape", "attrs"),
    [
        ("maximum", (), {}),
        ("reduce", (2,), {"reduction": "max", "axes": (0,)}),
        ("max_pool2d", (1, 1, 2, 1), {"window": (1, 2), "strides": (1, 1)}),
    ],
)
def test_a_maximum_may_select_a_subnormal_that_ties_with_zero(op, shape, attrs):
    def accepts_result(other, result):
        inputs = [np.reshape([-1e-39, other], shape)] if shape else [-1e-39, other]
        return is_accepted(op, inputs, np.full((1,) * 4 * (op == "max_pool2d"), result), **attrs)

    assert accepts_result(0, -1e-39) and accepts_result(0, 0)
    assert not accepts_result(0, -2e-39) and not accepts_result(1, -1e-39)
