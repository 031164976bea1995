"""The TFLite builtins that compute, as calls of the suite's ops."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from conformance.core.dtypes import DTYPES
from conformance.core.tensor import Quantization
from conformance.core.windows import compute_same_padding
from conformance.workflows.audit.builtins import (
    Call,
    NodeOperands,
    make_zero_scalar,
    register_builtin,
    reshape_operand,
)
from conformance.workflows.audit.graph import Operand, UncheckedError

# By the values of the schema's enums.
_ACTIVATIONS = {0: "none", 1: "relu", 2: "relu_n1_to_1", 3: "relu6"}
_PADDINGS = {0: "same", 1: "valid"}

_BINARY_OPS = {"ADD": "add", "SUB": "subtract", "MUL": "multiply", "DIV": "divide"}
# Builtins without options: the op and its number of inputs.
_PLAIN_OPS = {
    **{name: (name.lower(), 2) for name in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")},
    **{name: (name.lower(), 1) for name in ("RELU", "TANH", "EXP", "LOG", "RSQRT", "HARD_SWISH")},
    "LOGISTIC": ("sigmoid", 1),
    "DEQUANTIZE": ("dequantize", 1),
    "SELECT_V2": ("select", 3),
}
_REDUCTIONS = {
    "SUM": "sum",
    "MEAN": "mean",
    "REDUCE_PROD": "product",
    "REDUCE_MAX": "max",
    "REDUCE_MIN": "min",
}


def _read_activation(node: NodeOperands) -> dict[str, Any]:
    code = node.get_option("fusedActivationFunction")
    if code not in _ACTIVATIONS:
        raise UncheckedError(f"the suite has no fused activation number {code}")
    return {"activation": _ACTIVATIONS[code]}


def _read_plain(input_count: int, node: NodeOperands) -> Call:
    return Call(node.get_inputs(input_count), {})


def _read_binary(node: NodeOperands) -> Call:
    return Call(node.get_inputs(2), _read_activation(node))


def _read_reduction(reduction: str, node: NodeOperands) -> Call:
    x, axes = node.get_inputs(2)
    listed = node.read_integers(reshape_operand(axes, (math.prod(axes.shape),)), "axis")
    # The kernels ignore a repeated axis, under either of its numbers.
    unique = {axis + len(x.shape) * (axis < 0): axis for axis in listed}
    attrs = {"axes": list(unique.values()), "keepdims": bool(node.get_option("keepDims"))}
    return Call([x], attrs | {"reduction": reduction})


for _name, _op in _BINARY_OPS.items():
    register_builtin(_name, _op)(_read_binary)
for _name, (_op, _count) in _PLAIN_OPS.items():
    register_builtin(_name, _op)(partial(_read_plain, _count))
for _name, _reduction in _REDUCTIONS.items():
    register_builtin(_name, "reduce")(partial(_read_reduction, _reduction))


@register_builtin("SELECT", "select")
def _read_select(node: NodeOperands) -> Call:
    if len({operand.shape for operand in node.get_inputs(3)}) > 1:
        raise UncheckedError("its condition selects whole rows, which `select` does not")
    return Call(node.inputs, {}, {"litert_builtin": "SELECT"})


@register_builtin("SQUARE", "multiply")
def _read_square(node: NodeOperands) -> Call:
    (x,) = node.get_inputs(1)
    if x.tensor.dtype != "float32":
        raise UncheckedError("only a float32 SQUARE is checked")
    return Call([x, x], {}, {"litert_builtin": "SQUARE"})


@register_builtin("NEG", "multiply")
def _read_neg(node: NodeOperands) -> Call:
    (x,) = node.get_inputs(1)
    if x.tensor.quantization or DTYPES[x.tensor.dtype].kind not in "if":
        raise UncheckedError("only a NEG of signed, unquantized values is checked")
    factor = Operand(x.tensor, (), np.array(-1, DTYPES[x.tensor.dtype]))
    return Call([x, factor], {}, {"litert_builtin": "NEG"})


def _read_clamp(builtin: str, node: NodeOperands) -> Call:
    (x,) = node.get_inputs(1)
    attrs = {"activation": builtin.lower()}
    return Call([x, make_zero_scalar(x)], attrs, {"litert_builtin": builtin})


for _name in ("RELU6", "RELU_N1_TO_1"):
    register_builtin(_name, "add")(partial(_read_clamp, _name))


@register_builtin("GELU", "gelu")
def _read_gelu(node: NodeOperands) -> Call:
    return Call(node.get_inputs(1), {"approximate": bool(node.get_option("approximate"))})


@register_builtin("SOFTMAX", "softmax")
def _read_softmax(node: NodeOperands) -> Call:
    return Call(node.get_inputs(1), {"beta": float(node.get_option("beta"))})


@register_builtin("QUANTIZE", "quantize")
def _read_quantize(node: NodeOperands) -> Call:
    return Call(node.get_inputs(1), {"output_dtype": node.output.tensor.dtype})


@register_builtin("BATCH_MATMUL", "matmul")
def _read_batch_matmul(node: NodeOperands) -> Call:
    flags = {"transpose_x": "adjX", "transpose_y": "adjY"}
    return Call(node.get_inputs(2), {k: bool(node.get_option(v)) for k, v in flags.items()})


def _get_weighted_inputs(
    operands: list[Operand], weights_rank: int, axis: int = 0
) -> list[Operand]:
    """The data, the weights with their output channels moved from `axis` to 0, and the bias."""
    if len(operands) not in (2, 3):
        raise UncheckedError(f"it has {len(operands)} data inputs, not 2 or 3")
    x, weights, *bias = operands
    if len(weights.shape) != weights_rank:
        raise UncheckedError(f"its weights have the shape {list(weights.shape)}")
    if weights.tensor.quantization and not x.tensor.quantization:
        raise UncheckedError("it has quantized weights for float data, which the suite lacks")
    if axis:
        sizes = list(weights.shape)
        sizes[0], sizes[axis] = sizes[axis], sizes[0]
        value = None if weights.value is None else weights.value.swapaxes(0, axis).copy()
        tensor = replace(weights.tensor, quantized_axis=(weights.tensor.quantized_axis - axis) % 4)
        weights = Operand(tensor, tuple(sizes), value)
    return [x, weights, *(bias or [_make_zero_bias(x, weights)])]


def _make_zero_bias(x: Operand, weights: Operand) -> Operand:
    """The equivalent of an omitted bias."""
    tensor = replace(x.tensor, is_constant=True, quantized_axis=0)
    if x.tensor.quantization and weights.tensor.quantization:
        scale = np.float32(
            np.mean(x.tensor.quantization.scale) * np.array(weights.tensor.quantization.scale)
        )
        quantization = (
            Quantization(float(scale), 0)
            if not scale.ndim
            else Quantization(tuple(scale.tolist()), (0,) * scale.size)
        )
        dtype = "int64" if x.tensor.dtype == "int16" else "int32"
        tensor = replace(tensor, dtype=dtype, quantization=quantization)
    zeros = np.broadcast_to(np.zeros((), DTYPES[tensor.dtype]), weights.shape[:1])
    return Operand(tensor, weights.shape[:1], zeros)


@register_builtin("FULLY_CONNECTED", "fully_connected")
def _read_fully_connected(node: NodeOperands) -> Call:
    x, weights, bias = _get_weighted_inputs(node.inputs, 2)
    if node.get_option("weightsFormat"):
        raise UncheckedError("its weights are shuffled")
    if not node.get_option("keepNumDims") and (depth := weights.shape[1]):
        x = reshape_operand(x, (math.prod(x.shape) // depth, depth))
    return Call([x, weights, bias], _read_activation(node))


def _read_window_options(node: NodeOperands) -> dict[str, Any]:
    return _read_activation(node) | {
        "strides": [node.get_option("strideH"), node.get_option("strideW")],
        "padding": _PADDINGS.get(node.get_option("padding"), "unknown"),
    }


def _read_convolution(kernel: str, node: NodeOperands) -> Call:
    x, filters, _ = inputs = _get_weighted_inputs(node.inputs, 4, 3 * (kernel == "depthwise"))
    attrs = _read_window_options(node)
    dilations = [node.options.get(f"dilation{axis}Factor", 1) for axis in "HW"]
    if len(x.shape) != 4 or min(*attrs["strides"], filters.shape[3]) < 1:
        raise UncheckedError("its input rank, strides or filter depth are invalid")
    padding = [[0, 0], [0, 0]]
    if attrs["padding"] == "same":
        axes = zip(x.shape[1:3], filters.shape[1:3], attrs["strides"], dilations, strict=True)
        padding = [list(compute_same_padding(*axis)) for axis in axes]
    attrs |= {"padding": padding, "dilations": dilations, "groups": x.shape[3] // filters.shape[3]}
    return Call(inputs, attrs, {"conv_kernel": kernel})


register_builtin("CONV_2D", "conv2d")(partial(_read_convolution, "general"))
register_builtin("DEPTHWISE_CONV_2D", "conv2d")(partial(_read_convolution, "depthwise"))


@register_builtin("TRANSPOSE_CONV", "conv2d_transpose")
def _read_transpose_conv(node: NodeOperands) -> Call:
    shape, filters, x, *bias = node.get_inputs(4 if len(node.inputs) > 3 else 3)
    sizes = node.read_integers(shape, "output_shape", fallback=node.get_output_sizes)
    attrs = _read_window_options(node) | {"output_size": sizes[1:3]}
    # Constant weights select the kernel's path, even where the shape is computed.
    node.attribute_operands.clear()
    return Call(_get_weighted_inputs([x, filters, *bias], 4), attrs)


@register_builtin("MAX_POOL_2D", "max_pool2d")
@register_builtin("AVERAGE_POOL_2D", "average_pool2d")
def _read_pool(node: NodeOperands) -> Call:
    window = [node.get_option("filterHeight"), node.get_option("filterWidth")]
    return Call(node.get_inputs(1), _read_window_options(node) | {"window": window})
