"""The window rules accept independent kernels, and reject lost precision and wrong rounding."""

from dataclasses import replace

import numpy as np
import pytest
from false_alarms import find_false_alarms
from window_kernels import CORRECT_KERNELS, OP_NAMES

from conformance.evaluation.case_stream import CaseStream

CONVOLUTIONS = ("conv2d", "conv2d_transpose")


def draw_cases(op, count, **limits):
    stream = CaseStream(op, 5, {"elements": {"max": 400}, **limits}, with_invalid=False)
    return [(index, stream.get_case(index)) for index in range(count)]


@pytest.mark.parametrize("op", OP_NAMES)
def test_independent_kernels_pass(op):
    assert list(find_false_alarms(draw_cases(op, 80), CORRECT_KERNELS)) == []


@pytest.mark.parametrize("op", [*CONVOLUTIONS, "reduce_window", "average_pool2d"])
def test_float16_accumulator_fails(op):
    kernels = replace(CORRECT_KERNELS[1], float_accumulator=np.float16)
    assert any(find_false_alarms(draw_cases(op, 30, dtype="float32"), [kernels]))


@pytest.mark.parametrize("op", CONVOLUTIONS)
@pytest.mark.parametrize("round_product", [np.trunc, np.floor, lambda steps: np.rint(steps) + 1])
def test_wrong_requantization_fails(op, round_product):
    kernels = replace(
        CORRECT_KERNELS[0], requantize=lambda total, multiplier: round_product(total * multiplier)
    )
    assert any(find_false_alarms(draw_cases(op, 10, quantized=True), [kernels]))
