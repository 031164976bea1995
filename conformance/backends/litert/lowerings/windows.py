"""Convolutions, pools and `reduce_window`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from conformance.backends.litert.lowerings import LITERT, XNNPACK
from conformance.backends.litert.lowerings.arithmetic import ACTIVATIONS
from conformance.backends.litert.model import Model, Tensor, make_options
from conformance.core.conditions import Condition
from conformance.core.windows import Padding, get_padding_mode, uses_depthwise_kernel

_OPERANDS = ["input_rank", "filter_rank", "bias_shape"]
_POOL_CONSTRAINTS = ["input_rank", "window_below_one", "strides_below_one"]
_REDUCERS = {"sum": "ADD", "max": "MAXIMUM", "min": "MINIMUM"}
_REDUCE_WINDOW_DTYPES = ["float32", "float64", "int8", "uint8", "int16", "int32", "int64"]
CONVOLUTION_STRIDES: dict[str, Condition] = {
    "LiteRT's convolutions take strides up to 32767": {"largest_stride": {"min": 1 << 15}}
}
CONVOLUTION_DILATIONS: dict[str, Condition] = {
    "LiteRT's convolutions take dilations up to 32767": {"largest_dilation": {"min": 1 << 15}}
}


def _limit_dtypes(builtin: str, *float_dtypes: str) -> dict[str, Condition]:
    return {
        f"{builtin} takes only {', '.join(float_dtypes)} and quantized integers": {
            "dtype": {"not": list(float_dtypes)},
            "quantized": False,
        }
    }


def _make_window_options(
    table: str, padding: str, strides: Sequence[int], activation: str, **fields: int
) -> Any:
    return make_options(
        table,
        padding=getattr(schema.Padding, padding.upper()),
        strideH=strides[0],
        strideW=strides[1],
        fusedActivationFunction=ACTIVATIONS[activation],
        **fields,
    )


def _get_bias_type(x: Tensor, bias: Tensor) -> int:
    """`quantized_bias_type`, which selects the accumulator of an int16 kernel. 0 is unset."""
    return getattr(schema.TensorType, bias.dtype.name.upper()) if x.dtype == np.int16 else 0


_CONV2D_LIMITS: dict[str, Condition] = {
    **CONVOLUTION_STRIDES,
    **CONVOLUTION_DILATIONS,
    "DEPTHWISE_CONV_2D takes only an int64 bias for int16": {
        "depthwise_kernel": True,
        "dtype": "int16",
        "bias_dtype": "int32",
    },
    "the convolutions refuse an empty height or width": {"smallest_padded_size": {"max": 0}},
    "the convolutions refuse a negative output size": {"negative_window_count": True},
}


@XNNPACK.add(
    "conv2d",
    unsupported={
        **_limit_dtypes("CONV_2D", "float32", "float16"),
        **_CONV2D_LIMITS,
        "XNNPACK takes no float16 DEPTHWISE_CONV_2D": {
            "dtype": "float16",
            "depthwise_kernel": True,
        },
        "XNNPACK takes a float16 CONV_2D only with constant filters": {
            "dtype": "float16",
            "operands": "runtime",
        },
        "XNNPACK takes no float16 CONV_2D with an empty output": {
            "dtype": "float16",
            "empty_output": True,
        },
    },
)
@LITERT.add(
    "conv2d",
    validates=[*_OPERANDS, "strides_below_one", "dilations_below_one"],
    composed="padding other than SAME and VALID takes DILATE, PAD and SLICE first",
    unsupported=_limit_dtypes("CONV_2D", "float32") | _CONV2D_LIMITS,
)
def conv2d(
    model: Model,
    x: Tensor,
    filters: Tensor,
    bias: Tensor,
    *,
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    input_dilations: Sequence[int],
    groups: int,
    activation: str,
) -> Tensor:
    window = filters.shape[1:3]
    mode = get_padding_mode(x.shape[1:3], window, strides, padding, dilations, input_dilations)
    # The convolution itself gets an input of another rank, and refuses it.
    if mode == "EXPLICIT":
        x = _pad_explicitly(model, x, padding, input_dilations) if len(x.shape) == 4 else x
        mode = "VALID"
    fields = {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]}
    if uses_depthwise_kernel(model.get_choice("conv_kernel"), filters.shape, groups):
        builtin, table = "DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions"
        fields["depthMultiplier"] = filters.shape[0] // groups
        filters = _move_channels_last(model, filters)
    else:
        builtin, table = "CONV_2D", "Conv2DOptions"
        fields["quantizedBiasType"] = _get_bias_type(x, bias)
    convolution = _make_window_options(table, mode, strides, activation, **fields)
    return model.add_node(
        builtin, [x, filters, bias], convolution, quantization=model.output_quantization
    )


def _pad_explicitly(
    model: Model, x: Tensor, padding: Padding, input_dilations: Sequence[int]
) -> Tensor:
    """Dilate, pad and crop the height and the width, each only where it changes `x`."""
    add_node = partial(model.add_node, main=False)
    edges = np.array([(0, 0), *padding, (0, 0)])
    factors = np.where(np.array(x.shape) > 1, [1, *input_dilations, 1], 1)
    shape = (np.array(x.shape) - 1) * factors + 1
    if factors.max() > 1:
        zero = model.add_constant(x.quantization.zero_point if x.quantization else 0, x.dtype.name)
        x = add_node("DILATE", [x, model.add_constant(factors), zero], shape=shape.tolist())
    if edges.max() > 0:
        added = np.maximum(edges, 0)
        x = add_node("PAD", [x, model.add_constant(added)], shape=(shape + added.sum(1)).tolist())
    if edges.min() < 0:
        size = np.maximum(shape + edges.sum(1), 0)
        begin = np.where(size, np.maximum(-edges[:, 0], 0), 0)
        x = add_node(
            "SLICE", [x, model.add_constant(begin), model.add_constant(size)], shape=size.tolist()
        )
    return x


def _move_channels_last(model: Model, filters: Tensor) -> Tensor:
    """The filters as `[1, height, width, out]`. A constant is folded, as the converter does."""
    permutation = (3, 1, 2, 0)
    if filters.constant is None:
        shape = [filters.shape[axis] for axis in permutation]
        moved = model.add_node(
            "TRANSPOSE", [filters, model.add_constant(permutation)], shape=shape, main=False
        )
    else:
        moved = model.add_constant(filters.constant.transpose(permutation), filters.dtype.name)
    moved.quantization, moved.quantized_axis = filters.quantization, 3
    return moved


@XNNPACK.add(
    "conv2d_transpose", unsupported=_limit_dtypes("TRANSPOSE_CONV", "float32") | CONVOLUTION_STRIDES
)
@LITERT.add(
    "conv2d_transpose",
    validates=[*_OPERANDS, "input_channels", "strides_below_one"],
    unsupported=_limit_dtypes("TRANSPOSE_CONV", "float32") | CONVOLUTION_STRIDES,
)
def conv2d_transpose(
    model: Model,
    x: Tensor,
    filters: Tensor,
    bias: Tensor,
    *,
    output_size: Sequence[int],
    strides: Sequence[int],
    padding: str,
    activation: str,
) -> Tensor:
    shape = model.add_operand([x.shape[0], *output_size, filters.shape[0]])
    convolution = _make_window_options(
        "TransposeConvOptions",
        padding,
        strides,
        activation,
        quantizedBiasType=_get_bias_type(x, bias),
    )
    return model.add_node(
        "TRANSPOSE_CONV",
        [shape, filters, x, bias],
        convolution,
        like=x,
        quantization=model.output_quantization,
    )


@LITERT.add(
    "reduce_window",
    validates=[
        "window_below_one",
        "strides_below_one",
        "dilations_below_one",
        "input_dilations_below_one",
    ],
    unsupported={
        "STABLEHLO_REDUCE_WINDOW takes 1 to 6 axes": {"rank": {"not": [1, 2, 3, 4, 5, 6]}},
        "STABLEHLO_REDUCE_WINDOW refuses padding that gives an empty tensor": {
            "smallest_padded_size": {"max": 0},
            "padding_mode": {"not": ["valid"]},
        },
        f"STABLEHLO_REDUCE_WINDOW takes only {', '.join(_REDUCE_WINDOW_DTYPES)}": {
            "dtype": {"not": _REDUCE_WINDOW_DTYPES}
        },
    },
)
def reduce_window(
    model: Model,
    x: Tensor,
    *,
    reduction: str,
    window: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    input_dilations: Sequence[int],
) -> Tensor:
    is_integer = x.dtype.kind in "iu"
    low, high = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if is_integer else (-np.inf, np.inf)
    identity = model.add_constant({"sum": 0, "max": low, "min": high}[reduction], x.dtype.name)
    geometry = make_options(
        "StablehloReduceWindowOptions",
        windowDimensions=np.array(window, np.int64),
        windowStrides=np.array(strides, np.int64),
        baseDilations=np.array(input_dilations, np.int64),
        windowDilations=np.array(dilations, np.int64),
        padding=np.array(padding, np.int64).ravel(),
        bodySubgraphIndex=model.next_subgraph_index,
    )
    return model.add_node(
        "STABLEHLO_REDUCE_WINDOW", [x, identity], geometry, body=_REDUCERS[reduction]
    )


def _lower_pool(
    builtin: str,
    model: Model,
    x: Tensor,
    *,
    window: Sequence[int],
    strides: Sequence[int],
    padding: str,
    activation: str,
) -> Tensor:
    pooling = _make_window_options(
        "Pool2DOptions", padding, strides, activation, filterHeight=window[0], filterWidth=window[1]
    )
    return model.add_node(builtin, [x], pooling)


for _op, _builtin in {"max_pool2d": "MAX_POOL_2D", "average_pool2d": "AVERAGE_POOL_2D"}.items():
    LITERT.add(_op, validates=_POOL_CONSTRAINTS, unsupported=_limit_dtypes(_builtin, "float32"))(
        partial(_lower_pool, _builtin)
    )
    XNNPACK.add(_op, unsupported=_limit_dtypes(_builtin, "float32", "float16"))(
        partial(_lower_pool, _builtin)
    )
