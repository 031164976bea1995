"""Specifications of the unary elementwise ops and of `softmax`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from conformance.core.case import OUTPUT, Case
from conformance.core.dtypes import get_dtype_name, is_integer
from conformance.core.tensor import Quantization, Shape
from conformance.generation.arithmetic import (
    build_arithmetic_case,
    draw_arithmetic_dtype,
    draw_quantization,
    draw_quantized_values,
    fit_output_quantization,
)
from conformance.generation.sampler import Sampler
from conformance.generation.unary import draw_function_arguments, draw_logits
from conformance.ops import register_op
from conformance.ops.features import Feature
from conformance.ops.spec import OpSpec
from conformance.oracle.softmax import accept_softmax
from conformance.oracle.unary import accept_unary
from reference_ops import elementwise
from reference_ops._arithmetic import FLOAT_DTYPES, NUMERIC_DTYPES, dequantize_values
from reference_ops._unary import SIGNED_UNIT_RANGE, UNIT_RANGE
from reference_ops.softmax import infer_shape as infer_softmax_shape
from reference_ops.softmax import softmax

# The largest ratio of the input's scale to the output's that is drawn.
_MAX_SCALE_RATIO = 8


class _UnaryOp(NamedTuple):
    reference: Callable[..., np.ndarray]
    infer_shape: Callable[..., Shape] = elementwise.infer_shape
    dtypes: Sequence[str] = FLOAT_DTYPES
    # Per quantized dtype, the output's only valid scale and zero point.
    output_parameters: Mapping[str, tuple[float, int]] | None = None
    has_positive_domain: bool = False


_UNARY_OPS = (
    _UnaryOp(elementwise.relu, elementwise.infer_relu_shape, NUMERIC_DTYPES),
    _UnaryOp(elementwise.sigmoid, elementwise.infer_sigmoid_shape, output_parameters=UNIT_RANGE),
    _UnaryOp(elementwise.tanh, elementwise.infer_tanh_shape, output_parameters=SIGNED_UNIT_RANGE),
    _UnaryOp(elementwise.exp),
    _UnaryOp(elementwise.log, has_positive_domain=True),
    _UnaryOp(elementwise.rsqrt, has_positive_domain=True),
    _UnaryOp(elementwise.gelu, elementwise.infer_gelu_shape),
    _UnaryOp(elementwise.hard_swish),
)


def _generate_unary_case(op: _UnaryOp, sampler: Sampler) -> Case:
    name = op.reference.__name__
    dtype, is_quantized = draw_arithmetic_dtype(sampler, op.dtypes)
    shape = sampler.draw_shape(sampler.draw_rank())
    attrs = {}
    if name == "gelu":
        attrs["approximate"] = sampler.draw_feature("approximate", (False, True))
    signs = [False] * 5 + [True] if op.has_positive_domain else [False] + [True] * 20
    may_be_negative = sampler.draw_feature("negative_input", signs)
    if not is_quantized:
        draw = sampler.draw_data if is_integer(dtype) else partial(draw_function_arguments, sampler)
        x = draw(dtype, shape)
        x = x if may_be_negative else np.asarray(abs(x))
        return build_arithmetic_case(sampler, name, {"x": x}, {}, **attrs)
    x = draw_quantized_values(sampler, dtype, shape)
    parameters = draw_quantization(sampler, dtype, sampler.choose((8, 16, 4, 24)))
    if not may_be_negative:
        value_count = np.iinfo(dtype).max + 1 - parameters.zero_point
        x = np.asarray(parameters.zero_point + x.astype(np.int32) % value_count).astype(dtype)
    if op.output_parameters:
        output = Quantization(*op.output_parameters[get_dtype_name(dtype)])
    else:
        result = op.reference(dequantize_values(x, parameters), **attrs)
        min_scale = parameters.scale / _MAX_SCALE_RATIO
        output = fit_output_quantization(sampler, result, dtype, min_scale)
    quantization = {"x": parameters, OUTPUT: output}
    return build_arithmetic_case(sampler, name, {"x": x}, quantization, **attrs)


def _generate_softmax_case(sampler: Sampler) -> Case:
    dtype, is_quantized = draw_arithmetic_dtype(sampler, FLOAT_DTYPES)
    shape = sampler.draw_shape(sampler.draw_rank(minimum=1))
    if sampler.draw_chance(2):
        shape.sort()
    shape[-1] = sampler.apply_limit("row_length", shape[-1])
    is_scaled = sampler.draw_feature("scaled", (False, False, True))
    beta = sampler.choose((0.5, 2.0, 0.125, 0.3, 1.7, 10.0)) if is_scaled else 1.0
    quantization = {}
    if is_quantized:
        x = draw_quantized_values(sampler, dtype, shape)
        quantization["x"] = draw_quantization(sampler, dtype, sampler.choose((8, 2, 16, 64)))
        quantization[OUTPUT] = Quantization(*UNIT_RANGE[get_dtype_name(dtype)])
    else:
        x = draw_logits(sampler, dtype, shape)
    return build_arithmetic_case(sampler, "softmax", {"x": x}, quantization, beta=beta)


def inject_bool_input(sampler: Sampler, case: Case) -> Case:
    """Make "x" a bool tensor, which no arithmetic op takes."""
    return case.with_inputs(x=np.ones(case.inputs["x"].shape, bool))


def _inject_output_quantization(sampler: Sampler, case: Case) -> Case | None:
    if not case.quantization:
        return None
    scale, zero_point = case.quantization[OUTPUT]
    return replace(
        case, quantization=case.quantization | {OUTPUT: Quantization(2 * scale, zero_point)}
    )


@np.errstate(invalid="ignore")
def _has_negative_input(case: Case, x: np.ndarray, shape: Shape) -> bool:
    return bool((x < (case.quantization["x"].zero_point if case.quantization else 0)).any())


def _has_power_of_two_scale(case: Case, x: np.ndarray, shape: Shape) -> bool:
    if not case.quantization:
        return False
    exponent = math.log2(case.quantization["x"].scale)
    return abs(exponent - round(exponent)) < 1e-3


def _compute_exponential_sum(case: Case, x: np.ndarray, shape: Shape) -> int:
    if not case.quantization or not x.size:
        return 0
    logits = case.attrs["beta"] * dequantize_values(x, case.quantization["x"])
    return math.ceil(np.exp(logits - logits.max(-1, keepdims=True)).sum(-1).max())


_UNARY_FEATURES = (
    Feature("negative_input", bool, "the real value of an element is below 0", _has_negative_input),
    Feature(
        "power_of_two_scale",
        bool,
        "the input's scale is within 0.07% of a power of two, which TFLite treats as equal",
        _has_power_of_two_scale,
    ),
)
_FIXED_OUTPUT_INVALIDATORS = {"output_quantization": _inject_output_quantization}

for _op in _UNARY_OPS:
    register_op(
        OpSpec(
            name=_op.reference.__name__,
            family="elementwise",
            reference=_op.reference,
            infer_shape=_op.infer_shape,
            generate=partial(_generate_unary_case, _op),
            invalidators={
                "dtype": inject_bool_input,
                **(_FIXED_OUTPUT_INVALIDATORS if _op.output_parameters else {}),
            },
            features=_UNARY_FEATURES,
            oracle=accept_unary,
        )
    )

register_op(
    OpSpec(
        name="softmax",
        family="elementwise",
        reference=softmax,
        infer_shape=infer_softmax_shape,
        generate=_generate_softmax_case,
        invalidators={
            "dtype": inject_bool_input,
            "rank": lambda sampler, case: case.with_inputs(x=np.ones((), case.inputs["x"].dtype)),
            "beta": lambda sampler, case: case.with_attrs(beta=sampler.choose((-1.0, 0.0))),
            **_FIXED_OUTPUT_INVALIDATORS,
        },
        features=(
            Feature("row_length", int, "the size of the last axis", lambda c, x, shape: shape[-1]),
            Feature("scaled", bool, "`beta` is not 1", lambda c, x, shape: c.attrs["beta"] != 1),
            Feature(
                "exponential_sum",
                int,
                "if quantized, the largest row sum of `exp(beta * (x - max))`, rounded up; else 0",
                _compute_exponential_sum,
            ),
        ),
        oracle=accept_softmax,
    )
)
