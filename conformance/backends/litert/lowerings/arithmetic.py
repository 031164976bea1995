"""Broadcasting arithmetic, matrix products and reductions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType, TensorType

from conformance.backends.litert.lowerings import LITERT, XNNPACK, exclude_dtypes
from conformance.backends.litert.model import Model, Tensor, make_options
from conformance.core.conditions import Condition

ACTIVATIONS = {
    "none": ActivationFunctionType.NONE,
    "relu": ActivationFunctionType.RELU,
    "relu6": ActivationFunctionType.RELU6,
    "relu_n1_to_1": ActivationFunctionType.RELU_N1_TO_1,
}
_QUANTIZED = ("int8", "uint8", "int16")
_COMMON = ("float32", "int32", "int64")
_BROADCAST_CONSTRAINTS = ["axis_mismatch", "dtype_mismatch"]


def limit_dtypes(
    builtin: str, plain: Sequence[str], quantized: Sequence[str] = _QUANTIZED, **when: Any
) -> dict[str, Condition]:
    """Exclude all but the unquantized dtypes `plain` and the dtypes `quantized` of `builtin`.

    `when` restricts the limits to the cases that lower to that builtin.
    """
    return {
        f"without quantization, {builtin} takes only {', '.join(plain)}": {
            **when,
            "quantized": False,
            "dtype": {"not": list(plain)},
        },
        f"with quantization, {builtin} takes {', '.join(quantized) or 'no dtype'}": {
            **when,
            "quantized": True,
            "dtype": {"not": list(quantized)},
        },
    }


def add_arithmetic_node(model: Model, builtin: str, inputs: Sequence[Tensor], table: Any) -> Tensor:
    """Add a node with the options `table`, whose output has quantization of its own."""
    return model.add_node(builtin, inputs, table, quantization=model.output_quantization)


def lower_binary(
    builtin: str, table: str, model: Model, x: Tensor, y: Tensor, *, activation: str = "none"
) -> Tensor:
    # The converter clears potScaleInt16, which selects a legacy kernel for LSTM cells.
    fields = {"potScaleInt16": False} if builtin in ("ADD", "SUB") else {}
    fused = (
        make_options(table, fusedActivationFunction=ACTIVATIONS[activation], **fields)
        if table
        else None
    )
    return add_arithmetic_node(model, builtin, [x, y], fused)


# Per op: the builtin, its options table, and its unquantized and quantized dtypes.
_BINARY_BUILTINS = {
    "add": ("ADD", "AddOptions", (*_COMMON, "float16", "int16"), _QUANTIZED),
    "subtract": ("SUB", "SubOptions", _COMMON, _QUANTIZED),
    "multiply": ("MUL", "MulOptions", (*_COMMON, "float16", "int16", "uint32"), _QUANTIZED),
    "divide": ("DIV", "DivOptions", ("float32",), _QUANTIZED),
    "squared_difference": ("SQUARED_DIFFERENCE", "", ("float32", "int32"), ("int8",)),
    "maximum": ("MAXIMUM", "", (*_COMMON, "float16", "bfloat16", *_QUANTIZED), _QUANTIZED),
    "minimum": ("MINIMUM", "", (*_COMMON, "float16", "bfloat16", *_QUANTIZED), _QUANTIZED),
}
_XNNPACK_DTYPES = limit_dtypes("XNNPACK", ("float32", "float16"), ("int8", "uint8"))

for _op, (_builtin, _table, _plain, _quantized) in _BINARY_BUILTINS.items():
    _lower = partial(lower_binary, _builtin, _table)
    _limits = limit_dtypes(_builtin, _plain, _quantized)
    LITERT.add(_op, validates=_BROADCAST_CONSTRAINTS, unsupported=_limits)(_lower)
    XNNPACK.add(_op, validates=_BROADCAST_CONSTRAINTS, unsupported=_XNNPACK_DTYPES)(_lower)


@LITERT.add(
    "select",
    validates=[*_BROADCAST_CONSTRAINTS, "condition_dtype"],
    unsupported={
        **exclude_dtypes("SELECT_V2", "complex128"),
        "SELECT_V2 takes up to 8 axes": {"rank": {"min": 9}},
    },
)
def select(model: Model, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return model.add_node("SELECT_V2", [condition, x, y], like=x)


_MATMUL_RANK: dict[str, Condition] = {"BATCH_MATMUL takes up to 5 axes": {"rank": {"min": 6}}}
_MATMUL_CONSTRAINTS = ["rank", "depth_mismatch", *_BROADCAST_CONSTRAINTS]


@XNNPACK.add(
    "matmul",
    validates=_MATMUL_CONSTRAINTS,
    unsupported=limit_dtypes("XNNPACK", ("float32", "float16"), ("int8",)) | _MATMUL_RANK,
)
@LITERT.add(
    "matmul",
    validates=_MATMUL_CONSTRAINTS,
    unsupported=limit_dtypes("BATCH_MATMUL", ("float32",), ("int8", "int16")) | _MATMUL_RANK,
)
def matmul(model: Model, x: Tensor, y: Tensor, *, transpose_x: bool, transpose_y: bool) -> Tensor:
    return add_arithmetic_node(
        model,
        "BATCH_MATMUL",
        [x, y],
        make_options("BatchMatMulOptions", adjX=transpose_x, adjY=transpose_y),
    )


_FULLY_CONNECTED_CONSTRAINTS = ["weights_rank", "depth_mismatch", "bias_shape", "dtype_mismatch"]
_FLATTENS_INPUT: dict[str, Condition] = {
    "by design, FULLY_CONNECTED regroups a matrix into rows of the weights' depth": {
        "invalid": "depth_mismatch",
        "rank": 2,
    }
}


def exclude_undelegated_float16(**conditions: Condition) -> dict[str, Condition]:
    """Exclude the float16 cases that XNNPACK leaves to a built-in kernel without that dtype."""
    return {
        f"XNNPACK does not take over float16 with {name.replace('_', ' ')}": {
            "dtype": "float16",
            **condition,
        }
        for name, condition in conditions.items()
    }


@XNNPACK.add(
    "fully_connected",
    validates=_FULLY_CONNECTED_CONSTRAINTS,
    unsupported=_XNNPACK_DTYPES
    | _FLATTENS_INPUT
    | {
        "by design, XNNPACK takes a float32 bias for float16": {
            "invalid": "dtype_mismatch",
            "dtype": "float16",
        }
    }
    | exclude_undelegated_float16(
        variable_bias={"operands": "runtime"}, no_terms={"depth": 0}, no_columns={"columns": 0}
    ),
)
@LITERT.add(
    "fully_connected",
    validates=_FULLY_CONNECTED_CONSTRAINTS,
    unsupported=limit_dtypes("FULLY_CONNECTED", ("float32",)) | _FLATTENS_INPUT,
)
def fully_connected(
    model: Model, x: Tensor, weights: Tensor, bias: Tensor, *, activation: str
) -> Tensor:
    table = make_options(
        "FullyConnectedOptions",
        fusedActivationFunction=ACTIVATIONS[activation],
        keepNumDims=len(x.shape) != 2,
    )
    if x.dtype == np.int16 and bias.dtype == np.int32:
        table.quantizedBiasType = TensorType.INT32
    return add_arithmetic_node(model, "FULLY_CONNECTED", [x, weights, bias], table)


# Per reduction: the builtin and its unquantized dtypes.
_REDUCTION_BUILTINS = {
    "sum": ("SUM", (*_COMMON, "float16")),
    "mean": ("MEAN", ("float32",)),
    "product": ("REDUCE_PROD", (*_COMMON, *_QUANTIZED)),
    "max": ("REDUCE_MAX", (*_COMMON, *_QUANTIZED)),
    "min": ("REDUCE_MIN", (*_COMMON, *_QUANTIZED)),
}


@XNNPACK.add(
    "reduce",
    validates=["axis_out_of_range"],
    unsupported=_XNNPACK_DTYPES
    | exclude_undelegated_float16(
        variable_axes={"operands": "runtime"},
        no_axes={"reduced_axes": 0},
        over_6_axes={"reduced_axes": {"min": 7}},
        a_product={"reduction": "product"},
    ),
)
@LITERT.add(
    "reduce",
    validates=["axis_out_of_range"],
    unsupported={
        reason: condition
        for reduction, (builtin, dtypes) in _REDUCTION_BUILTINS.items()
        for reason, condition in limit_dtypes(builtin, dtypes, reduction=reduction).items()
    },
)
def reduce(
    model: Model, x: Tensor, *, reduction: str, axes: Sequence[int], keepdims: bool
) -> Tensor:
    table = make_options("ReducerOptions", keepDims=keepdims)
    return add_arithmetic_node(
        model, _REDUCTION_BUILTINS[reduction][0], [x, model.add_operand(axes)], table
    )
