"""The arithmetic generators reach each bit width and exponent, and saturated data."""

from random import Random

import ml_dtypes
import numpy as np
import pytest

from conformance.core.dtypes import DTYPES
from conformance.evaluation.case_stream import CaseStream
from conformance.generation.arithmetic import draw_factors, draw_quantized_values
from conformance.generation.magnitudes import draw_operands
from conformance.generation.sampler import Sampler


def make_samplers(count):
    return [Sampler(Random(seed)) for seed in range(count)]


@pytest.mark.parametrize("width", [15, 16, 24, 31, 32])
def test_int64_operands_differ_only_in_their_low_bits(width):
    pairs = [draw_operands(each, DTYPES["int64"], [[16], [16]]) for each in make_samplers(600)]
    assert any(
        (x >> width).all() and int((x ^ y).view("u8").max()).bit_length() == width for x, y in pairs
    )


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64"])
def test_float_scalars_are_finite_and_reach_both_ends_of_the_exponent_range(name):
    dtype, limits = DTYPES[name], ml_dtypes.finfo(DTYPES[name])
    magnitudes = [abs(float(draw_operands(each, dtype, [[]])[0])) for each in make_samplers(200)]
    assert min(magnitudes) < float(limits.smallest_normal)
    assert float(limits.max) / 2 < max(magnitudes) <= float(limits.max)


def test_float32_sums_span_the_exponent_range_without_overflow():
    factors = [
        draw_factors(each, DTYPES["float32"], [[50], [50]], 50) for each in make_samplers(300)
    ]
    sums = [abs(x.astype(float) * y).sum() for x, y in factors]
    assert min(sums) < 1e-30
    assert 1e35 < max(sums) < np.finfo(np.float32).max


@pytest.mark.parametrize("name", ["int8", "uint8", "int16"])
def test_quantized_values_saturate_at_either_limit(name):
    limits = np.iinfo(name)
    arrays = [draw_quantized_values(each, DTYPES[name], [99]) for each in make_samplers(100)]
    assert any(values.min() > limits.max - 4 for values in arrays)
    assert any(values.max() < limits.min + 4 for values in arrays)


def test_int64_biases_exceed_32_bits():
    stream = CaseStream("fully_connected", 0, {"dtype": "int16", "quantized": True}, False)
    biases = [stream.get_case(index).case.inputs["bias"] for index in range(60)]
    assert max(abs(bias).max(initial=0) for bias in biases) > 2**32
