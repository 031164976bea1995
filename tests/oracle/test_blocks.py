"""Evaluation in blocks or from a table gives the same values as evaluation in one piece."""

import tracemalloc
from dataclasses import fields

import numpy as np
import pytest

from conformance.core.case import Case
from conformance.evaluation.case_stream import CaseStream
from conformance.ops import get_op
from conformance.oracle import blocks, summation
from reference_ops import _correlation, conv2d


def draw_cases(op, **limits):
    stream = CaseStream(op, 3, {"elements": {"min": 8, "max": 400}, **limits}, with_invalid=False)
    return [stream.get_case(index) for index in range(30)]


def assert_same_values(actual, expected):
    for field in fields(expected):
        np.testing.assert_equal(getattr(actual, field.name), getattr(expected, field.name))


@pytest.mark.parametrize(
    "op", ["add", "divide", "maximum", "exp", "relu", "softmax", "quantize", "fully_connected"]
)
def test_elementwise_blocks_keep_the_bounds(op, monkeypatch):
    expected = [(prepared, prepared.accepted) for prepared in draw_cases(op)]
    for module in (blocks, summation):
        monkeypatch.setattr(module, "ELEMENTWISE_BLOCK_ELEMENTS", 7)
    for prepared, accepted in expected:
        assert_same_values(prepared.op.oracle(prepared.case, prepared.shape), accepted)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
def test_quantized_unary_table_keeps_the_bounds(dtype):
    limits = np.iinfo(dtype)
    row = np.random.default_rng(0).integers(limits.min, limits.max, 200, dtype, endpoint=True)
    quantization = {"x": (4 / limits.max, 0), "output": (3 / limits.max, 0)}

    def compute_accepted(x):
        return get_op("exp").oracle(
            Case.from_op("exp", {"x": x}, {}, quantization=quantization), x.shape
        )

    expected, actual = compute_accepted(row), compute_accepted(np.tile(row, (400, 1)))
    for name in ("low", "high", "free", "ideal"):
        np.testing.assert_equal(getattr(actual, name)[-1], getattr(expected, name))


@pytest.mark.parametrize("block_elements", [1, 100, 1000])
def test_conv2d_blocks_keep_the_result(block_elements, monkeypatch):
    cases = draw_cases("conv2d", quantized=True)
    expected = [prepared.reference_outcome.output for prepared in cases]
    monkeypatch.setattr(_correlation, "_BLOCK_ELEMENTS", block_elements)
    for prepared, output in zip(cases, expected, strict=True):
        actual = conv2d(*prepared.case.inputs.values(), **prepared.op.get_keywords(prepared.case))
        np.testing.assert_array_equal(actual, output, strict=True)


@pytest.mark.parametrize("shape", [(1, 400, 400, 1), (1, 1, 160_000, 1), (1600, 10, 10, 1)])
def test_conv2d_does_not_allocate_all_windows(shape):
    # All windows at once would take 155 MB.
    x, filters = np.ones(shape, np.float32), np.ones((2, 11, 11, 1), np.float32)
    tracemalloc.start()
    conv2d(x, filters, np.zeros(2, np.float32), padding=((5, 5), (5, 5)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 30e6
