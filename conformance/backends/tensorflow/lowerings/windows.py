"""Convolutions, pools and `reduce_window`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.compiler.xla import xla_data_pb2

from conformance.backends.arithmetic_limits import NO_QUANTIZED_ARITHMETIC
from conformance.backends.tensorflow.lowerings import EAGER, XLA, Tensor, make_operand, raw
from conformance.backends.tensorflow.lowerings.arithmetic import apply_activation
from conformance.backends.tensorflow.lowerings.padding import pad
from conformance.core.conditions import Condition
from conformance.core.windows import Padding, get_padding_mode, uses_depthwise_kernel
from conformance.worker.lowering import Context

_FLOATS = ["float32", "float16", "bfloat16", "float64"]
_CONVOLUTION_DTYPES: dict[str, Condition] = {
    **NO_QUANTIZED_ARITHMETIC,
    "TensorFlow convolves only floats and int32": {"dtype": {"not": [*_FLOATS, "int32"]}},
}
WINDOW_FITS: dict[str, Condition] = {
    "TensorFlow's shape functions refuse a window that is larger than the padded input": {
        "window_exceeds_padded_input": True
    }
}
_OPERANDS = ["input_rank", "filter_rank", "bias_shape"]
_CONV2D_CONSTRAINTS = [*_OPERANDS, "strides_below_one", "dilations_below_one"]
_POOL_CONSTRAINTS = ["input_rank", "window_below_one", "strides_below_one"]
_REDUCERS = {"sum": raw.AddV2, "max": raw.Maximum, "min": raw.Minimum}
_XLA_LAYOUTS = xla_data_pb2.ConvolutionDimensionNumbers(
    input_batch_dimension=0,
    input_spatial_dimensions=[1, 2],
    input_feature_dimension=3,
    kernel_output_feature_dimension=0,
    kernel_spatial_dimensions=[1, 2],
    kernel_input_feature_dimension=3,
    output_batch_dimension=0,
    output_spatial_dimensions=[1, 2],
    output_feature_dimension=3,
).SerializeToString()


def _needs_general_padding(padding: Padding, input_dilations: Sequence[int]) -> bool:
    return min(map(min, padding)) < 0 or max(input_dilations) > 1


@EAGER.add(
    "conv2d",
    validates=_CONV2D_CONSTRAINTS,
    composed="BiasAdd and the activation follow; crops and input dilations take `pad` first",
    unsupported=_CONVOLUTION_DTYPES | WINDOW_FITS,
)
def conv2d(
    context: Context,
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
    x_shape, filter_shape, _ = (each.shape for each in context.input_types)
    if _needs_general_padding(padding, input_dilations):
        low, high = ([0, *side, 0] for side in zip(*padding, strict=True))
        interior = [0, *(factor - 1 for factor in input_dilations), 0]
        # The convolution itself gets an input of another rank, and refuses it.
        if len(x_shape) == 4:
            x = pad(context, x, tf.constant(0, x.dtype), low=low, high=high, interior=interior)
        padding = [(0, 0)] * 2
    window = filter_shape[1:3]
    mode = get_padding_mode(x_shape[1:3], window, strides, padding, dilations, (1, 1))
    attributes = {
        "strides": [1, *strides, 1],
        "padding": mode,
        "explicit_paddings": [0, 0, *padding[0], *padding[1], 0, 0] if mode == "EXPLICIT" else [],
        "dilations": [1, *dilations, 1],
    }
    # The depthwise kernel refuses dilations, unequal strides and integers, which Conv2D takes.
    is_depthwise = (
        uses_depthwise_kernel(context.get_choice("conv_kernel"), filter_shape, groups)
        and (*dilations, strides[0]) == (1, 1, strides[1])
        and x.dtype.is_floating
    )
    filters = raw.Transpose(x=filters, perm=[*range(1, len(filter_shape)), 0])
    if is_depthwise:
        filters = raw.Reshape(tensor=filters, shape=[*window, groups, -1])
        total = raw.DepthwiseConv2dNative(input=x, filter=filters, **attributes)
    else:
        total = raw.Conv2D(input=x, filter=filters, **attributes)
    return apply_activation(raw.BiasAdd(value=total, bias=bias), activation)


@XLA.add(
    "conv2d",
    validates=_CONV2D_CONSTRAINTS,
    composed="BiasAdd and the activation follow; crops and input dilations take XlaConvV2",
    unsupported=_CONVOLUTION_DTYPES | WINDOW_FITS,
)
def xla_conv2d(context: Context, x: Tensor, filters: Tensor, bias: Tensor, **attrs: Any) -> Tensor:
    if not _needs_general_padding(attrs["padding"], attrs["input_dilations"]):
        return conv2d(context, x, filters, bias, **attrs)
    names = ("strides", "padding", "input_dilations", "dilations", "groups")
    operands = (make_operand(context, attrs[name]) for name in names)
    total = gen_xla_ops.xla_conv_v2(x, filters, *operands, _XLA_LAYOUTS, "", x.dtype)
    return apply_activation(raw.BiasAdd(value=total, bias=bias), attrs["activation"])


_TRANSPOSE_SUPPORT: dict[str, Any] = {
    "validates": [*_OPERANDS, "input_channels", "strides_below_one", "output_size"],
    "composed": "BiasAdd and the activation follow",
    "unsupported": _CONVOLUTION_DTYPES,
}


@EAGER.add("conv2d_transpose", **_TRANSPOSE_SUPPORT)
@XLA.add("conv2d_transpose", **_TRANSPOSE_SUPPORT)
def conv2d_transpose(
    context: Context,
    x: Tensor,
    filters: Tensor,
    bias: Tensor,
    *,
    output_size: Sequence[int],
    strides: Sequence[int],
    padding: str,
    activation: str,
) -> Tensor:
    x_shape, filter_shape, _ = (each.shape for each in context.input_types)
    total = raw.Conv2DBackpropInput(
        input_sizes=[x_shape[0], *output_size, filter_shape[0]],
        filter=raw.Transpose(x=filters, perm=[1, 2, 0, *range(3, len(filter_shape))]),
        out_backprop=x,
        strides=[1, *strides, 1],
        padding=padding.upper(),
    )
    return apply_activation(raw.BiasAdd(value=total, bias=bias), activation)


@XLA.add(
    "reduce_window",
    validates=[
        "entry_count",
        "window_below_one",
        "strides_below_one",
        "dilations_below_one",
        "input_dilations_below_one",
    ],
)
def reduce_window(
    context: Context,
    x: Tensor,
    *,
    reduction: str,
    window: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    input_dilations: Sequence[int],
) -> Tensor:
    low, high = (x.dtype.min, x.dtype.max) if x.dtype.is_integer else (-np.inf, np.inf)
    identity = np.array({"sum": 0, "max": low, "min": high}[reduction], x.dtype.as_numpy_dtype)
    scalar = tf.TensorSpec([], x.dtype)
    reducer = tf.function(lambda a, b: _REDUCERS[reduction](x=a, y=b), autograph=False)
    attributes = (window, strides, input_dilations, dilations, np.reshape(padding, (-1, 2)))
    return gen_xla_ops.xla_reduce_window(
        x,
        tf.constant(identity),
        *(make_operand(context, values) for values in attributes),
        computation=reducer.get_concrete_function(scalar, scalar),
    )


_MAX_POOL_SUPPORT: dict[str, Any] = {
    "validates": _POOL_CONSTRAINTS,
    "composed": "the activation follows",
    "unsupported": {
        **NO_QUANTIZED_ARITHMETIC,
        **WINDOW_FITS,
        "MaxPool takes no uint32 or uint64": {"dtype": ["uint32", "uint64"]},
    },
}
_AVERAGE_POOL_SUPPORT: dict[str, Any] = _MAX_POOL_SUPPORT | {
    "unsupported": NO_QUANTIZED_ARITHMETIC | WINDOW_FITS
}


@EAGER.add("max_pool2d", **_MAX_POOL_SUPPORT)
@XLA.add("max_pool2d", **_MAX_POOL_SUPPORT)
def max_pool2d(
    context: Context,
    x: Tensor,
    *,
    window: Sequence[int],
    strides: Sequence[int],
    padding: str,
    activation: str,
) -> Tensor:
    pooled = raw.MaxPool(
        input=x, ksize=[1, *window, 1], strides=[1, *strides, 1], padding=padding.upper()
    )
    return apply_activation(pooled, activation)


@EAGER.add("average_pool2d", **_AVERAGE_POOL_SUPPORT)
@XLA.add("average_pool2d", **_AVERAGE_POOL_SUPPORT)
def average_pool2d(
    context: Context,
    x: Tensor,
    *,
    window: Sequence[int],
    strides: Sequence[int],
    padding: str,
    activation: str,
) -> Tensor:
    pooled = raw.AvgPool(
        value=x, ksize=[1, *window, 1], strides=[1, *strides, 1], padding=padding.upper()
    )
    return apply_activation(pooled, activation)
