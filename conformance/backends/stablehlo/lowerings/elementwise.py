"""Unary elementwise ops and softmax."""

import math
from collections.abc import Callable

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from conformance.backends.arithmetic_limits import NO_QUANTIZED_ARITHMETIC
from conformance.backends.stablehlo.lowerings import STABLEHLO, Value, get_shape
from conformance.backends.stablehlo.lowerings.arithmetic import (
    apply_activation,
    broadcast_values,
    make_scalar,
    reduce,
)
from conformance.worker.lowering import Context

_NATIVE_OPS: dict[str, Callable[..., Value]] = {
    "sigmoid": lambda context, x: stablehlo.logistic(x),
    "tanh": lambda context, x: stablehlo.tanh(x),
    "exp": lambda context, x: stablehlo.exponential(x),
    "log": lambda context, x: stablehlo.log(x),
    "rsqrt": lambda context, x: stablehlo.rsqrt(x),
}
for _op, _lower in _NATIVE_OPS.items():
    STABLEHLO.add(_op, validates=["dtype"], unsupported=NO_QUANTIZED_ARITHMETIC)(_lower)


def _add_scalar(x: Value, number: float) -> Value:
    return stablehlo.add(*broadcast_values(x, make_scalar(x, number)))


def _multiply_by_scalar(x: Value, number: float) -> Value:
    return stablehlo.multiply(*broadcast_values(x, make_scalar(x, number)))


@STABLEHLO.add("relu", native=False, composed="maximum", unsupported=NO_QUANTIZED_ARITHMETIC)
def relu(context: Context, x: Value) -> Value:
    return apply_activation(x, "relu")


@STABLEHLO.add(
    "hard_swish",
    native=False,
    composed="add, clamp and multiply",
    unsupported=NO_QUANTIZED_ARITHMETIC,
)
def hard_swish(context: Context, x: Value) -> Value:
    factor = _multiply_by_scalar(apply_activation(_add_scalar(x, 3), "relu6"), 1 / 6)
    return stablehlo.multiply(x, factor)


@STABLEHLO.add(
    "gelu",
    native=False,
    composed="multiply, add and tanh",
    unsupported={**NO_QUANTIZED_ARITHMETIC, "StableHLO has no erf": {"approximate": False}},
)
def gelu(context: Context, x: Value, *, approximate: bool) -> Value:
    polynomial = _add_scalar(_multiply_by_scalar(stablehlo.multiply(x, x), 0.044715), 1)
    argument = stablehlo.multiply(_multiply_by_scalar(x, math.sqrt(2 / math.pi)), polynomial)
    return stablehlo.multiply(x, _multiply_by_scalar(_add_scalar(stablehlo.tanh(argument), 1), 0.5))


@STABLEHLO.add(
    "softmax",
    native=False,
    composed="reduce, subtract, exponential and divide",
    unsupported=NO_QUANTIZED_ARITHMETIC,
)
def softmax(context: Context, x: Value, *, beta: float) -> Value:
    maximum = reduce(context, x, reduction="max", axes=[-1], keepdims=True)
    exponents = stablehlo.subtract(*broadcast_values(x, maximum))
    terms = stablehlo.exponential(_multiply_by_scalar(exponents, float(np.float32(beta))))
    total = reduce(context, terms, reduction="sum", axes=[-1], keepdims=True)
    return stablehlo.divide(*broadcast_values(terms, total))


@STABLEHLO.add(
    "dequantize", unsupported={"jaxlib does not register quantized types": {"quantized": True}}
)
def dequantize(context: Context, x: Value) -> Value:
    return stablehlo.convert(ir.RankedTensorType.get(get_shape(x), ir.F32Type.get()), x)
