"""The values and quantization parameters of the tensors of a generated graph."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from conformance.core.case import Node
from conformance.core.dtypes import DTYPES, get_dtype_name, is_integer
from conformance.core.tensor import Quantization
from conformance.generation.arithmetic import (
    draw_quantization,
    draw_uniform,
    fit_output_quantization,
)
from conformance.generation.sampler import Sampler
from conformance.graphs.bounds import TensorBounds
from conformance.ops import get_op
from reference_ops._arithmetic import quantize_values
from reference_ops._unary import SIGNED_UNIT_RANGE, UNIT_RANGE

_PRODUCTS = ("multiply", "matmul", "fully_connected", "conv2d", "conv2d_transpose")
# The largest requantization multiplier that is drawn, as in single-op cases.
_MAX_MULTIPLIER = 8
_MAX_REAL_MAGNITUDE = 2.0**20
_FLOAT64 = DTYPES["float64"]


class Operand(NamedTuple):
    """An input of a node that the builder draws.

    Attributes:
        shape: Its shape.
        role: "data" may also be an existing tensor. "factor" has small values and "divisor" no
            zero. "weights" and "bias" follow TFLite's quantization specification.
        fill: The value of every element of a constant; None for drawn values.
        has_own_scale: Whether, if quantized, its parameters may differ from those of the data.
    """

    shape: Sequence[int]
    role: Literal["data", "factor", "divisor", "weights", "bias"] = "data"
    fill: float | None = None
    has_own_scale: bool = False


def draw_operand(
    sampler: Sampler,
    operand: Operand,
    dtype: np.dtype,
    data_style: str,
    related: Sequence[TensorBounds] = (),
) -> TensorBounds:
    """Draw the value of `operand`.

    Args:
        sampler: The source of random choices.
        operand: What to draw.
        dtype: The dtype of the node's data. An 8-bit dtype is quantized.
        data_style: "exact" for small multiples of a power of two, "positive" for those above
            zero, or "real" for values that fill the significand.
        related: The node's data and the input before this one; empty for a graph's first input.
    """
    if dtype.itemsize == 1:
        return _draw_quantized(sampler, operand, dtype, data_style, related)
    if operand.fill is not None:
        return TensorBounds(np.full(operand.shape, operand.fill).astype(dtype))
    bound = 9 if operand.role in ("data", "bias") else 3
    values = draw_uniform(
        sampler, _FLOAT64, operand.shape, 1 if data_style == "positive" else -bound, bound + 1
    )
    if data_style != "real" or is_integer(dtype):
        values = np.floor(values)
    if operand.role == "divisor":
        values = np.copysign(2.0 ** (abs(values) - 1), values)
    elif not is_integer(dtype):
        values = values * sampler.choose((1, 1, 0.5, 0.25, 0.25))
    return TensorBounds(np.asarray(values).astype(dtype))


def _draw_quantized(
    sampler: Sampler,
    operand: Operand,
    dtype: np.dtype,
    data_style: str,
    related: Sequence[TensorBounds],
) -> TensorBounds:
    shape, limits = operand.shape, np.iinfo(dtype)
    parameters = related[0].quantization if related else None
    if operand.role == "bias":
        assert parameters and related[1].quantization
        weight_scale, zero_point = related[1].quantization
        scale = np.asarray(np.multiply(parameters.scale, weight_scale), np.float32).tolist()
        is_per_axis = isinstance(scale, list)
        parameters = (
            Quantization(tuple(scale), zero_point) if is_per_axis else Quantization(scale, 0)
        )
        bound = 0 if operand.fill == 0 else 4096
        return TensorBounds(
            draw_uniform(sampler, DTYPES["int32"], shape, -bound, bound), parameters
        )
    if operand.role == "weights" and dtype.kind == "i":
        scale = draw_quantization(sampler, dtype, 4 / math.sqrt(math.prod(shape[1:]))).scale
        parameters = Quantization(scale, 0)
        if shape[0] > 1 and sampler.draw_chance(2):
            scales = np.float32(scale * draw_uniform(sampler, _FLOAT64, shape[:1], 0.25, 1.5))
            parameters = Quantization(tuple(np.asarray(scales).tolist()), (0,) * shape[0])
        return TensorBounds(draw_uniform(sampler, dtype, shape, -127, 128), parameters)
    if parameters is None or (operand.has_own_scale and not sampler.draw_chance(4)):
        parameters = draw_quantization(sampler, dtype)
    if operand.fill is not None:
        values = quantize_values(np.full(shape, float(operand.fill)), parameters, dtype)
        return TensorBounds(values, parameters)
    is_positive = data_style == "positive" or operand.role == "divisor"
    low = min(parameters.zero_point + 8, limits.max) if is_positive else limits.min
    return TensorBounds(draw_uniform(sampler, dtype, shape, low, limits.max + 1), parameters)


def list_output_quantizations(
    sampler: Sampler, node: Node, inputs: Sequence[TensorBounds]
) -> Iterator[Quantization | None]:
    """Yield candidates for the quantization of the output of `node`; the op accepts some.

    Raises:
        ValueError: The node is invalid with any quantization.
    """
    op = get_op(node.op)
    data = inputs[op.data_index]
    if node.op == "quantize":
        dtype, min_scale = DTYPES[node.attrs["output_dtype"]], _get_min_scale(node, inputs)
        yield fit_output_quantization(sampler, data.real, dtype, min_scale)
        return
    if not (op.takes_quantization and data.quantization) or node.op == "dequantize":
        yield None
        return
    if op.oracle:
        result = op.reference(*(each.real for each in inputs), **node.attrs)
        if not abs(result).max(initial=0) <= _MAX_REAL_MAGNITUDE:
            return
        yield fit_output_quantization(sampler, result, data.dtype, _get_min_scale(node, inputs))
    yield data.quantization
    for prescribed in (UNIT_RANGE, SIGNED_UNIT_RANGE):
        yield Quantization(*prescribed[get_dtype_name(data.dtype)])


def _get_min_scale(node: Node, inputs: Sequence[TensorBounds]) -> float:
    scales = [float(np.max(each.quantization.scale)) for each in inputs[:2] if each.quantization]
    if node.op == "squared_difference":
        return max(scales) ** 2
    scale = math.prod(scales) if node.op in _PRODUCTS else max(scales, default=2.0**-10)
    return scale / _MAX_MULTIPLIER
