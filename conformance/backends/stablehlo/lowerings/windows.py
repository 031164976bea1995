"""Convolutions, pools and `reduce_window`."""

from collections.abc import Sequence

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from conformance.backends.arithmetic_limits import NO_QUANTIZED_ARITHMETIC
from conformance.backends.stablehlo.lowerings import (
    STABLEHLO,
    Value,
    get_shape,
    make_int_array,
    make_type_like,
)
from conformance.backends.stablehlo.lowerings.arithmetic import (
    REDUCTION_OPS,
    apply_activation,
    make_identity,
)
from conformance.core.conditions import Condition
from conformance.core.windows import Padding, compute_same_padding
from conformance.worker.lowering import Context

_FACTORS = ["strides_below_one", "dilations_below_one", "input_dilations_below_one"]
# The interpreter takes 1 to 2 microseconds per term, so a model-sized case would time out.
_LIMITS: dict[str, Condition] = {
    **NO_QUANTIZED_ARITHMETIC,
    "the interpreter is too slow for over 30,000 terms": {"window_reads": {"min": 30_001}},
}


def _make_padding(padding: Padding) -> ir.Attribute:
    return ir.DenseElementsAttr.get(np.array(padding, np.int64).reshape(-1, 2))


def _count_windows(
    size: int, window: int, stride: int, edges: Sequence[int], dilation: int, input_dilation: int
) -> int:
    """The result size that a convolution declares, and that the verifier then checks."""
    padded_size = max((size - 1) * input_dilation + 1, 0) + sum(edges)
    return max((padded_size - (window - 1) * dilation - 1) // max(stride, 1) + 1, 0)


def _compute_padding(
    sizes: Sequence[int], window: Sequence[int], strides: Sequence[int], mode: str
) -> Padding:
    return (
        list(map(compute_same_padding, sizes, window, strides)) if mode == "same" else [(0, 0)] * 2
    )


@STABLEHLO.add(
    "conv2d",
    validates=[*_FACTORS, "input_channels", "groups", "bias_shape"],
    composed="the bias and the activation take further ops",
    unsupported=_LIMITS,
)
def conv2d(
    context: Context,
    x: Value,
    filters: Value,
    bias: Value,
    *,
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    input_dilations: Sequence[int],
    groups: int,
    activation: str,
    reverses_filters: bool = False,
) -> Value:
    (batch, *sizes, _), (channel_count, *window, _) = get_shape(x), get_shape(filters)
    output_size = map(_count_windows, sizes, window, strides, padding, dilations, input_dilations)
    result_type = make_type_like(x, [batch, *output_size, channel_count])
    total = stablehlo.convolution(
        result_type,
        x,
        filters,
        ir.Attribute.parse("#stablehlo.conv<[b, 0, 1, f]x[o, 0, 1, i]->[b, 0, 1, f]>"),
        feature_group_count=groups,
        batch_group_count=1,
        window_strides=make_int_array(strides),
        padding=_make_padding(padding),
        lhs_dilation=make_int_array(input_dilations),
        rhs_dilation=make_int_array(dilations),
        window_reversal=[reverses_filters] * 2,
    )
    total = stablehlo.add(total, stablehlo.broadcast_in_dim(result_type, bias, make_int_array([3])))
    return apply_activation(total, activation)


@STABLEHLO.add(
    "conv2d_transpose",
    native=False,
    composed="a convolution with a dilated input and reversed windows",
    unsupported=_LIMITS,
)
def conv2d_transpose(
    context: Context,
    x: Value,
    filters: Value,
    bias: Value,
    *,
    output_size: Sequence[int],
    strides: Sequence[int],
    padding: str,
    activation: str,
) -> Value:
    sizes, window = get_shape(x)[1:3], get_shape(filters)[1:3]
    edges = [
        (window[i] - 1 - low, output_size[i] + low - (sizes[i] - 1) * strides[i] - 1)
        for i, (low, _) in enumerate(_compute_padding(output_size, window, strides, padding))
    ]
    return conv2d(
        context,
        x,
        filters,
        bias,
        strides=(1, 1),
        padding=edges,
        dilations=(1, 1),
        input_dilations=strides,
        groups=1,
        activation=activation,
        reverses_filters=True,
    )


@STABLEHLO.add(
    "reduce_window", validates=[*_FACTORS, "window_below_one", "entry_count"], unsupported=_LIMITS
)
def reduce_window(
    context: Context,
    x: Value,
    *,
    reduction: str,
    window: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    input_dilations: Sequence[int],
) -> Value:
    identity = make_identity(x, reduction)
    shape = map(_count_windows, get_shape(x), window, strides, padding, dilations, input_dilations)
    operation = stablehlo.ReduceWindowOp(
        [make_type_like(x, list(shape))],
        [x],
        [identity],
        make_int_array(window),
        window_strides=make_int_array(strides),
        base_dilations=make_int_array(input_dilations),
        window_dilations=make_int_array(dilations),
        padding=_make_padding(padding),
    )
    body = operation.regions[0].blocks.append(identity.type, identity.type)
    with ir.InsertionPoint(body):
        stablehlo.return_([REDUCTION_OPS[reduction](*body.arguments)])
    return operation.result


def _lower_pool(
    context: Context,
    x: Value,
    reduction: str,
    window: Sequence[int],
    strides: Sequence[int],
    padding: str,
) -> Value:
    return reduce_window(
        context,
        x,
        reduction=reduction,
        window=(1, *window, 1),
        strides=(1, *strides, 1),
        padding=[(0, 0), *_compute_padding(get_shape(x)[1:3], window, strides, padding), (0, 0)],
        dilations=[1] * 4,
        input_dilations=[1] * 4,
    )


@STABLEHLO.add("max_pool2d", composed="the activation takes further ops", unsupported=_LIMITS)
def max_pool2d(
    context: Context,
    x: Value,
    *,
    window: Sequence[int],
    strides: Sequence[int],
    padding: str,
    activation: str,
) -> Value:
    return apply_activation(_lower_pool(context, x, "max", window, strides, padding), activation)


@STABLEHLO.add(
    "average_pool2d",
    native=False,
    composed="window sums of the input and of ones, and their quotient",
    unsupported=_LIMITS,
)
def average_pool2d(
    context: Context,
    x: Value,
    *,
    window: Sequence[int],
    strides: Sequence[int],
    padding: str,
    activation: str,
) -> Value:
    one = stablehlo.constant(ir.Attribute.parse("dense<1> : tensor<i32>"))
    plane_type = make_type_like(one, [1, *get_shape(x)[1:3], 1])
    ones = stablehlo.broadcast_in_dim(plane_type, one, make_int_array([]))
    total, counts = (
        _lower_pool(context, values, "sum", window, strides, padding) for values in (x, ones)
    )
    counts = stablehlo.convert(make_type_like(x, get_shape(counts)), counts)
    counts = stablehlo.broadcast_in_dim(total.type, counts, make_int_array(range(4)))
    return apply_activation(stablehlo.divide(total, counts), activation)
