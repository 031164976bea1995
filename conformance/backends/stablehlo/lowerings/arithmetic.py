"""Broadcasting arithmetic, matrix products and reductions. StableHLO broadcasts explicitly."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from conformance.backends.arithmetic_limits import NO_QUANTIZED_ARITHMETIC
from conformance.backends.stablehlo.lowerings import (
    STABLEHLO,
    Value,
    emit_reshape,
    get_shape,
    make_int_array,
    make_type_like,
    normalize_axis,
)
from conformance.worker.lowering import Context

REDUCTION_OPS = {
    "sum": stablehlo.add,
    "mean": stablehlo.add,
    "product": stablehlo.multiply,
    "max": stablehlo.maximum,
    "min": stablehlo.minimum,
}


def make_scalar(like: Value, number: float) -> Value:
    """A constant of rank 0 with the element type of `like`."""
    element_type = like.type.element_type
    if isinstance(element_type, ir.IntegerType):
        return stablehlo.constant(ir.Attribute.parse(f"dense<{number}> : tensor<{element_type}>"))
    element = ir.FloatAttr.get(element_type, number)
    return stablehlo.constant(ir.DenseElementsAttr.get_splat(make_type_like(like, []), element))


def make_identity(like: Value, reduction: str) -> Value:
    """The initial value of `reduction`, with the element type of `like`."""
    if reduction not in ("max", "min"):
        return make_scalar(like, int(reduction == "product"))
    element_type = like.type.element_type
    low, high = -math.inf, math.inf
    if isinstance(element_type, ir.IntegerType):
        low = 0 if element_type.is_unsigned else -(2 ** (element_type.width - 1))
        high = low + 2**element_type.width - 1
    return make_scalar(like, low if reduction == "max" else high)


def emit_broadcast(value: Value, shape: Sequence[int]) -> Value:
    """Broadcast `value` to `shape` by NumPy's rule, unless it has that shape."""
    if get_shape(value) == list(shape):
        return value
    axes = range(len(shape) - len(get_shape(value)), len(shape))
    return stablehlo.broadcast_in_dim(make_type_like(value, shape), value, make_int_array(axes))


def apply_activation(x: Value, activation: str) -> Value:
    """Clamp `x` to the range of the fused `activation`."""
    if activation == "none":
        return x
    if activation == "relu":
        return stablehlo.maximum(x, emit_broadcast(make_scalar(x, 0), get_shape(x)))
    is_unsigned = str(x.type.element_type).startswith("ui")
    low, high = (0, 6) if activation == "relu6" else (0 if is_unsigned else -1, 1)
    return stablehlo.clamp(make_scalar(x, low), x, make_scalar(x, high))


def broadcast_values(*values: Value, core_rank: int = 0) -> list[Value]:
    """Broadcast `values` against each other, except on their last `core_rank` axes."""
    shapes = [get_shape(value) for value in values]
    batch = np.broadcast_shapes(*(shape[: len(shape) - core_rank] for shape in shapes))
    targets = [[*batch, *shape[len(shape) - core_rank :]] for shape in shapes]
    return [emit_broadcast(value, target) for value, target in zip(values, targets, strict=True)]


def lower_binary(
    op_name: str, context: Context, x: Value, y: Value, *, activation: str = "none"
) -> Value:
    return apply_activation(getattr(stablehlo, op_name)(*broadcast_values(x, y)), activation)


_BROADCASTS = "inputs of other shapes take a broadcast_in_dim"
for _op in ("add", "subtract", "multiply", "divide"):
    STABLEHLO.add(
        _op,
        validates=["dtype_mismatch"],
        unsupported=NO_QUANTIZED_ARITHMETIC,
        composed=f"{_BROADCASTS}, and a fused activation a clamp",
    )(partial(lower_binary, _op))
for _op in ("maximum", "minimum"):
    STABLEHLO.add(_op, validates=["dtype_mismatch"], composed=_BROADCASTS)(
        partial(lower_binary, _op)
    )


@STABLEHLO.add(
    "squared_difference",
    unsupported=NO_QUANTIZED_ARITHMETIC,
    native=False,
    composed="subtract and multiply",
)
def squared_difference(context: Context, x: Value, y: Value) -> Value:
    difference = lower_binary("subtract", context, x, y)
    return stablehlo.multiply(difference, difference)


@STABLEHLO.add("select", validates=["dtype_mismatch", "condition_dtype"], composed=_BROADCASTS)
def select(context: Context, condition: Value, x: Value, y: Value) -> Value:
    return stablehlo.select(*broadcast_values(condition, x, y))


_DOT_LIMITS = NO_QUANTIZED_ARITHMETIC | {
    "the interpreter is too slow for over 30,000 terms": {"products": {"min": 30_001}}
}


def _contract_axes(x: Value, y: Value, batch_rank: int, x_axis: int, y_axis: int) -> Value:
    batch_axes = list(range(batch_rank))
    numbers = stablehlo.DotDimensionNumbers.get(batch_axes, batch_axes, [x_axis], [y_axis])
    x_sizes = [size for axis, size in enumerate(get_shape(x)) if axis != x_axis]
    y_sizes = [size for axis, size in enumerate(get_shape(y)) if axis != y_axis]
    return stablehlo.dot_general(make_type_like(x, x_sizes + y_sizes[batch_rank:]), x, y, numbers)


@STABLEHLO.add(
    "matmul",
    validates=["depth_mismatch"],
    unsupported=_DOT_LIMITS,
    composed=_BROADCASTS,
)
def matmul(context: Context, x: Value, y: Value, *, transpose_x: bool, transpose_y: bool) -> Value:
    x, y = broadcast_values(x, y, core_rank=2)
    batch_rank = len(get_shape(x)) - 2
    return _contract_axes(
        x, y, batch_rank, batch_rank + (not transpose_x), batch_rank + transpose_y
    )


@STABLEHLO.add(
    "fully_connected",
    unsupported=_DOT_LIMITS,
    native=False,
    composed="dot_general, add and clamp",
)
def fully_connected(
    context: Context, x: Value, weights: Value, bias: Value, *, activation: str
) -> Value:
    product = _contract_axes(x, weights, 0, len(get_shape(x)) - 1, 1)
    return lower_binary("add", context, product, bias, activation=activation)


@STABLEHLO.add(
    "reduce",
    validates=["axis_out_of_range", "repeated_axis"],
    unsupported=NO_QUANTIZED_ARITHMETIC,
    composed="a mean takes a divide, and keepdims a reshape",
)
def reduce(
    context: Context, x: Value, *, reduction: str, axes: Sequence[int], keepdims: bool
) -> Value:
    shape, axes = get_shape(x), [normalize_axis(x, axis) for axis in axes]
    result_type = make_type_like(x, [size for axis, size in enumerate(shape) if axis not in axes])
    op = stablehlo.ReduceOp([result_type], [x], [make_identity(x, reduction)], make_int_array(axes))
    body = op.body.blocks.append(make_type_like(x, []), make_type_like(x, []))
    with ir.InsertionPoint(body):
        stablehlo.return_([REDUCTION_OPS[reduction](*body.arguments)])
    result = op.result
    if reduction == "mean":
        count = math.prod(size for axis, size in enumerate(shape) if axis in axes)
        result = lower_binary("divide", context, result, make_scalar(x, count))
    kept_shape = [1 if axis in axes else size for axis, size in enumerate(shape)]
    return emit_reshape(result, kept_shape) if keepdims else result
