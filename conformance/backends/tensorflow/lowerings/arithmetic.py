"""Broadcasting arithmetic, matrix products and reductions."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from conformance.backends.arithmetic_limits import FUSED_ACTIVATION, NO_QUANTIZED_ARITHMETIC
from conformance.backends.tensorflow.lowerings import EAGER, XLA, Tensor, make_operand, raw
from conformance.worker.lowering import Context

_BROADCAST_CONSTRAINTS = ["axis_mismatch", "dtype_mismatch"]
_UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]


def apply_activation(x: Tensor, activation: str) -> Tensor:
    """Apply the fused `activation` with the ops that the converter and Grappler fuse."""
    if activation == "none":
        return x
    if activation == "relu":
        return raw.Relu(features=x)
    if activation == "relu6":
        return raw.Relu6(features=x)
    x = raw.Minimum(x=x, y=tf.constant(1, x.dtype))
    return x if x.dtype.is_unsigned else raw.Maximum(x=x, y=tf.constant(-1, x.dtype))


def lower_binary(
    raw_op: str, context: Context, x: Tensor, y: Tensor, *, activation: str = "none"
) -> Tensor:
    return apply_activation(getattr(raw, raw_op)(x=x, y=y), activation)


_BINARY_OPS = {
    "add": "AddV2",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "RealDiv",
    "squared_difference": "SquaredDifference",
    "maximum": "Maximum",
    "minimum": "Minimum",
}
_SIX_AXIS_RUNS = {
    "the kernel takes up to five alternating runs of axes": {
        "axis_runs": {"min": 6},
        "empty_output": False,
    }
}

for _op, _raw_op in _BINARY_OPS.items():
    _limits = {} if _op in ("maximum", "minimum") else NO_QUANTIZED_ARITHMETIC
    _composed = FUSED_ACTIVATION if _op in ("add", "subtract", "multiply", "divide") else ""
    if _op == "squared_difference":
        _limits = _limits | {
            "SquaredDifference takes only floats, int32 and int64": {
                "dtype": ["int8", "int16", *_UNSIGNED]
            }
        }
    _lower = partial(lower_binary, _raw_op)
    XLA.add(_op, validates=_BROADCAST_CONSTRAINTS, unsupported=_limits, composed=_composed)(_lower)
    EAGER.add(
        _op,
        validates=_BROADCAST_CONSTRAINTS,
        unsupported=_limits | _SIX_AXIS_RUNS,
        composed=_composed,
    )(_lower)

_SELECT_CONSTRAINTS = [*_BROADCAST_CONSTRAINTS, "condition_dtype"]


@XLA.add("select", validates=_SELECT_CONSTRAINTS)
@EAGER.add(
    "select",
    validates=_SELECT_CONSTRAINTS,
    unsupported={"SelectV2 takes up to 8 axes": {"rank": {"min": 9}}},
)
def select(context: Context, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return raw.SelectV2(condition=condition, t=x, e=y)


_MATMUL_CONSTRAINTS = ["rank", "depth_mismatch", *_BROADCAST_CONSTRAINTS]
_MATMUL_LIMITS = NO_QUANTIZED_ARITHMETIC | {
    "MatMul has kernels only for floats, int32 and int64": {"dtype": ["int8", "int16", *_UNSIGNED]}
}


@XLA.add("matmul", validates=_MATMUL_CONSTRAINTS, unsupported=_MATMUL_LIMITS)
@EAGER.add("matmul", validates=_MATMUL_CONSTRAINTS, unsupported=_MATMUL_LIMITS)
def matmul(
    context: Context, x: Tensor, y: Tensor, *, transpose_x: bool, transpose_y: bool
) -> Tensor:
    if len(x.shape) == len(y.shape) == 2:
        return raw.MatMul(a=x, b=y, transpose_a=transpose_x, transpose_b=transpose_y)
    return raw.BatchMatMulV2(x=x, y=y, adj_x=transpose_x, adj_y=transpose_y)


_FULLY_CONNECTED: dict[str, Any] = {
    "validates": ["weights_rank", "depth_mismatch", "bias_shape", "dtype_mismatch"],
    "unsupported": NO_QUANTIZED_ARITHMETIC,
    "native": False,
    "composed": "MatMul, BiasAdd and the activation",
}


@XLA.add("fully_connected", **_FULLY_CONNECTED)
@EAGER.add("fully_connected", **_FULLY_CONNECTED)
def fully_connected(
    context: Context, x: Tensor, weights: Tensor, bias: Tensor, *, activation: str
) -> Tensor:
    *batch, depth = context.input_types[0].shape
    rows = x if len(batch) == 1 else raw.Reshape(tensor=x, shape=[math.prod(batch), depth])
    product = raw.MatMul(a=rows, b=weights, transpose_b=True)
    result = apply_activation(raw.BiasAdd(value=product, bias=bias), activation)
    return (
        result
        if len(batch) == 1
        else raw.Reshape(tensor=result, shape=[*batch, context.input_types[1].shape[0]])
    )


_REDUCTION_OPS = {"sum": "Sum", "mean": "Mean", "product": "Prod", "max": "Max", "min": "Min"}
_REDUCE_CONSTRAINTS = ["axis_out_of_range", "repeated_axis"]


@XLA.add("reduce", validates=_REDUCE_CONSTRAINTS, unsupported=NO_QUANTIZED_ARITHMETIC)
@EAGER.add("reduce", validates=_REDUCE_CONSTRAINTS, unsupported=NO_QUANTIZED_ARITHMETIC)
def reduce(
    context: Context, x: Tensor, *, reduction: str, axes: Sequence[int], keepdims: bool
) -> Tensor:
    return getattr(raw, _REDUCTION_OPS[reduction])(
        input=x, axis=make_operand(context, axes), keep_dims=keepdims
    )
