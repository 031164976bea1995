"""Draws a node of a given op that reads a given tensor.

By default the op's own generator draws it, with a sampler that is pinned to the tensor's type. The
functions here replace that for ops whose generator starts from the output, and for those whose
rewrites depend on special operands and attributes.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from conformance.core.dtypes import DTYPES
from conformance.core.tensor import TensorType
from conformance.generation.indices import draw_indices
from conformance.generation.sampler import Sampler
from conformance.generation.sequences import replace_item
from conformance.graphs.builder import GraphBuilder, PinnedSampler, RejectedNodeError, Tensor
from conformance.graphs.operands import Operand
from conformance.graphs.propagation import CONTROL_INPUTS
from conformance.ops import get_op

BINARY_OPS = ("add", "subtract", "multiply", "divide", "maximum", "minimum", "squared_difference")
# The ops whose data has rank 4.
IMAGE_OPS = (
    *("conv2d", "conv2d_transpose", "max_pool2d", "average_pool2d", "depth_to_space"),
    *("resize_bilinear", "resize_nearest", "crop_and_resize", "transform"),
)
_SPECIAL_CONSTANTS = (0, 1, 1, 0, -1, 2, 0.5, 6)
_ACTIVATIONS = (*["none"] * 6, "relu", "relu6", "relu_n1_to_1")
_NEUTRAL_ONE_IN = 7


def draw_node(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    """Add a node of `op_name` that reads `x`, or raise `RejectedNodeError`."""
    if op_name in IMAGE_OPS and x.rank != 4:
        raise RejectedNodeError
    if op_name in _NEUTRAL_ATTRS and builder.sampler.draw_chance(_NEUTRAL_ONE_IN):
        return _draw_neutral_node(builder, op_name, x)
    return _NODE_GENERATORS.get(op_name, _draw_with_op_generator)(builder, op_name, x)


def _draw_with_op_generator(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    op = get_op(op_name)
    # The builder draws the operands again, and quantizes them.
    dtype = DTYPES["float32"] if x.bounds.quantization else x.bounds.dtype
    case = op.generate(PinnedSampler(builder.random, TensorType(dtype, x.shape)))
    data_name = op.get_data_name(case)
    inputs: dict[str, Any] = {
        name: Operand(array.shape)
        if array.dtype == case.inputs[data_name].dtype and name not in CONTROL_INPUTS
        else array
        for name, array in case.inputs.items()
    }
    matching = [k for k, v in inputs.items() if isinstance(v, Operand) and v.shape == x.shape]
    inputs[builder.sampler.choose(matching or [data_name])] = x
    return builder.add_node(op_name, *inputs.values(), **case.attrs)


# Per op, the attributes with which it returns an input of the given shape unchanged.
_NEUTRAL_ATTRS: dict[str, Callable[[list[int]], dict[str, Any]]] = {
    "transpose": lambda shape: {"permutation": list(range(len(shape)))},
    "reshape": lambda shape: {"shape": shape},
    "broadcast_to": lambda shape: {"shape": shape},
    "tile": lambda shape: {"multiples": [1] * len(shape)},
    "reverse": lambda shape: {"axes": [i for i, size in enumerate(shape) if size == 1][:1]},
    "mirror_pad": lambda shape: {"low": [0] * len(shape), "high": [0] * len(shape)},
    "strided_slice": lambda shape: {
        "begin": [0] * len(shape),
        "end": shape,
        "strides": [1] * len(shape),
    },
    "resize_bilinear": lambda shape: {"size": shape[1:3]},
    "resize_nearest": lambda shape: {"size": shape[1:3]},
    "max_pool2d": lambda shape: {"window": [1, 1], "strides": [1, 1]},
    "average_pool2d": lambda shape: {"window": [1, 1], "strides": [1, 1]},
}


def _draw_neutral_node(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    """Draw the identity, or attributes that differ from it in one entry or by one swap."""
    sampler, attrs = builder.sampler, _NEUTRAL_ATTRS[op_name](list(x.shape))
    entries = attrs[sampler.choose(list(attrs))]
    if entries and sampler.draw_chance(2):
        index = sampler.draw_int(0, len(entries) - 1)
        if op_name in ("transpose", "reshape"):
            entries[index - 1], entries[index] = entries[index], entries[index - 1]
        else:
            entries[index] += sampler.choose((1, -1))
    return builder.add_node(op_name, x, **attrs)


def draw_broadcast_shape(sampler: Sampler, shape: Sequence[int]) -> list[int]:
    """Draw a shape that broadcasts against `shape`, at a lower, the same or a higher rank."""
    rank = len(shape)
    kept_axes = sampler.choose(
        (range(rank), range(rank), (), (), [rank - 1], [rank - 1], [rank - 1], None, None)
    )
    if kept_axes is None:
        kept_axes = [axis for axis in range(rank) if sampler.draw_chance(2)]
    result = [size if axis in kept_axes else 1 for axis, size in enumerate(shape)]
    if 1 in shape and sampler.draw_chance(3):
        axis = sampler.choose([axis for axis in range(rank) if shape[axis] == 1][-2:])
        result[axis] = sampler.draw_int(2, 3)
    lowest = next((axis for axis, size in enumerate(result) if size != 1), rank)
    start = sampler.choose((lowest, lowest, 0, 0, sampler.draw_int(0, lowest), None))
    return [sampler.choose((1, 1, 1, 2)), *result] if start is None else result[start:]


def _draw_activation(sampler: Sampler, op_name: str) -> dict[str, str]:
    has_activation = "activation" in get_op(op_name).defaults
    return {"activation": sampler.choose(_ACTIVATIONS)} if has_activation else {}


def _draw_binary(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    sampler = builder.sampler
    y: Tensor | Operand = Operand(
        draw_broadcast_shape(sampler, x.shape),
        "divisor" if op_name == "divide" else "factor" if op_name == "multiply" else "data",
        sampler.choose(_SPECIAL_CONSTANTS) if sampler.draw_chance(4) else None,
        has_own_scale=op_name not in ("maximum", "minimum"),
    )
    if sampler.draw_chance(6):
        y = sampler.choose(builder.list_tensors(x) or [x])
    inputs = (y, x) if sampler.draw_chance(4) else (x, y)
    return builder.add_node(op_name, *inputs, **_draw_activation(sampler, op_name))


def _draw_size(sampler: Sampler) -> int:
    return sampler.choose((1, 2, 3, 2, 4, 1, 5, 8))


def _draw_matmul(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    sampler = builder.sampler
    if x.rank < 2:
        raise RejectedNodeError
    transpose_x, transpose_y, is_right = (sampler.draw_chance(4) for _ in range(3))
    if sampler.draw_chance(4):
        other = sampler.choose([x, x, *builder.list_tensors(x)])
        if x.shape[-1] != x.shape[-2]:
            transpose_y = not transpose_x
        return builder.add_node(op_name, x, other, transpose_x=transpose_x, transpose_y=transpose_y)
    depth = x.shape[-1 if (transpose_y if is_right else not transpose_x) else -2]
    matrix = [depth, _draw_size(sampler)]
    if not transpose_x if is_right else transpose_y:
        matrix.reverse()
    batch = draw_broadcast_shape(sampler, x.shape[:-2]) if sampler.draw_chance(2) else []
    y = Operand([*batch, *matrix], "factor", has_own_scale=True)
    inputs = (y, x) if is_right else (x, y)
    return builder.add_node(op_name, *inputs, transpose_x=transpose_x, transpose_y=transpose_y)


def add_weighted_node(
    builder: GraphBuilder, op_name: str, x: Tensor, weights_shape: Sequence[int], **attrs: Any
) -> Tensor:
    """Add a node with drawn weights, bias and activation. The bias is often zero."""
    bias = Operand(weights_shape[:1], "bias", 0 if builder.sampler.draw_chance(3) else None)
    weights = Operand(weights_shape, "weights", has_own_scale=True)
    attrs = _draw_activation(builder.sampler, op_name) | attrs
    return builder.add_node(op_name, x, weights, bias, **attrs)


def _draw_fully_connected(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    return add_weighted_node(builder, op_name, x, [_draw_size(builder.sampler), *x.shape[-1:]])


def _draw_pair(sampler: Sampler, options: Sequence[int]) -> list[int]:
    first = sampler.choose(options)
    return [first, sampler.choose(options) if sampler.draw_chance(3) else first]


def draw_filter_shape(sampler: Sampler, channel_count: int) -> tuple[list[int], int]:
    """Draw the filter shape and the group count of a convolution of `channel_count` channels."""
    divisors = [n for n in range(2, channel_count + 1) if channel_count % n == 0]
    groups = sampler.choose((1, 1, 1, channel_count, sampler.choose(divisors or [1])))
    depth = _draw_size(sampler) if groups == 1 else sampler.choose((1, 1, 2))
    return [groups * depth, *_draw_pair(sampler, (1, 2, 3, 3)), channel_count // groups], groups


def _draw_conv2d(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    sampler = builder.sampler
    shape, groups = draw_filter_shape(sampler, x.shape[3])
    strides = _draw_pair(sampler, (1, 1, 2))
    dilations = _draw_pair(sampler, (1, 1, 1, 2)) if strides == [1, 1] else [1, 1]
    mode, padding = sampler.choose(("valid", "valid", "same", "same", "explicit")), []
    for size, length, stride, dilation in zip(
        x.shape[1:3], shape[1:3], strides, dilations, strict=True
    ):
        total = max((size - 1) // stride * stride + (length - 1) * dilation + 1 - size, 0)
        explicit = [sampler.draw_int(0, 2), sampler.draw_int(0, 2)]
        same = [total // 2, total - total // 2]
        padding.append({"valid": [0, 0], "same": same, "explicit": explicit}[mode])
    attrs = {"strides": strides, "padding": padding, "dilations": dilations, "groups": groups}
    return add_weighted_node(builder, op_name, x, shape, **attrs)


def _draw_conv2d_transpose(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    sampler = builder.sampler
    window, strides = _draw_pair(sampler, (1, 2, 3)), _draw_pair(sampler, (1, 2))
    padding = sampler.choose(("valid", "same"))
    output_size = [
        size * stride if padding == "same" else (size - 1) * stride + length
        for size, stride, length in zip(x.shape[1:3], strides, window, strict=True)
    ]
    shape = [sampler.draw_int(1, 4), *window, x.shape[3]]
    attrs = {"output_size": output_size, "strides": strides, "padding": padding}
    return add_weighted_node(builder, op_name, x, shape, **attrs)


def _draw_pool(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    sampler = builder.sampler
    return builder.add_node(
        op_name,
        x,
        window=list(x.shape[1:3]) if sampler.draw_chance(6) else _draw_pair(sampler, (2, 2, 3, 1)),
        strides=_draw_pair(sampler, (1, 2)),
        padding=sampler.choose(("valid", "same")),
        **_draw_activation(sampler, op_name),
    )


def _draw_resize(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    sampler = builder.sampler
    factor = sampler.choose((2, 2, 0.5, 1.5, None))
    size = [math.ceil(n * factor) if factor else _draw_size(sampler) for n in x.shape[1:3]]
    flags = sampler.choose(({}, {"half_pixel_centers": True}, {"align_corners": True}))
    return builder.add_node(op_name, x, size=size, **flags)


def _draw_pad(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    sampler, axes = builder.sampler, range(x.rank)
    style = sampler.choose(("symmetric", "symmetric", "edges", "edges", "general"))
    if style == "general" and builder.lowering["pad_kernel"] == "general":
        return _draw_with_op_generator(builder, op_name, x)
    padded_axes = sampler.choose((axes[1:-1] or axes, axes[1:-1], axes[-1:], axes[:1], axes))
    low, high = ([sampler.draw_int(0, 2) * (i in padded_axes) for i in axes] for _ in range(2))
    if style == "symmetric":
        low = high = [int(axis in padded_axes) for axis in axes]
    value = Operand((), fill=sampler.choose((0, 0, 0, 1, None)))
    return builder.add_node(op_name, x, value, low=low, high=high, interior=[0] * x.rank)


def _draw_reshape(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    sampler, shape = builder.sampler, list(x.shape)
    style = sampler.choose(("merge", "merge", "expand", "squeeze", "factor", "factor"))
    index = sampler.draw_int(0, x.rank)
    if builder.required_rank is not None or style == "factor":
        remaining, shape = math.prod(shape), []
        for _ in range((builder.required_rank or sampler.draw_int(1, 4)) - 1):
            shape.append(sampler.choose([n for n in range(1, 7) if remaining % n == 0]))
            remaining //= shape[-1]
        shape = sampler.shuffle([*shape, remaining])
    elif style == "merge":
        end = sampler.choose((index + 2, x.rank))
        shape[index:end] = [math.prod(shape[index:end])]
    elif style == "squeeze" and 1 in shape:
        shape = [size for size in shape if size != 1]
    else:
        shape.insert(index, 1)
    if shape and sampler.draw_chance(3):
        shape[sampler.choose((0, -1))] = -1
    return builder.add_node(op_name, x, shape=shape)


def _draw_broadcast_to(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    sampler = builder.sampler
    shape = [1] * sampler.choose((0, 1) if 1 in x.shape else (1, 1, 0)) + list(x.shape)
    shape = [sampler.draw_int(1, 3) if size == 1 else size for size in shape]
    return builder.add_node(op_name, x, shape=shape)


def _draw_concat(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    sampler = builder.sampler
    if not x.rank:
        raise RejectedNodeError
    axis = sampler.choose((x.rank - 1, sampler.draw_int(0, x.rank - 1)))
    sizes = [sampler.choose((x.shape[axis], 1, 2)) for _ in range(sampler.choose((1, 1, 2)))]
    fill = 0 if sampler.draw_chance(6) else None
    others = [Operand(replace_item(x.shape, axis, size), fill=fill) for size in sizes]
    inputs: list[Tensor | Operand] = sampler.shuffle([x, *others])
    return builder.add_node(op_name, *inputs, axis=axis - x.rank * sampler.draw_chance(4))


def _draw_depth_to_space(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    return builder.add_node(op_name, x, block_size=3 if x.shape[3] % 9 == 0 else 2)


def _draw_space_to_batch(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    sampler = builder.sampler
    block_shape = _draw_pair(sampler, (2, 2, 1, 3))[: max(x.rank - 2, 1)]
    lows = [sampler.choose((0, 0, 1, 2)) for _ in block_shape]
    paddings = [
        [low, -(size + low) % block]
        for low, size, block in zip(lows, x.shape[1:], block_shape, strict=False)
    ]
    return builder.add_node(op_name, x, block_shape=block_shape, paddings=paddings)


def _draw_batch_to_space(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    sampler, block_shape, remaining = builder.sampler, [], math.prod(x.shape[:1])
    for _ in range(min(max(x.rank - 2, 1), 2)):
        block_shape.append(sampler.choose([n for n in (2, 2, 3, 1) if remaining % n == 0]))
        remaining //= block_shape[-1]
    crops = [[sampler.choose((0, 0, 1)) for _ in range(2)] for _ in block_shape]
    return builder.add_node(op_name, x, block_shape=block_shape, crops=crops)


def _draw_scatter_nd(builder: GraphBuilder, op_name: str, x: Tensor) -> Tensor:
    sampler = builder.sampler
    if not x.rank or (x.bounds.quantization and x.bounds.quantization.zero_point):
        raise RejectedNodeError
    row_count = x.shape[0] + sampler.draw_int(0, 2)
    distinct = bool(x.bounds.quantization) or sampler.draw_chance(2)
    indices = draw_indices(sampler, x.shape[0], row_count, distinct=distinct).astype(np.int32)
    return builder.add_node(op_name, indices[:, None], x, shape=[row_count, *x.shape[1:]])


def _draw_with_attrs(
    choices: dict[str, Sequence[Any]], builder: GraphBuilder, op_name: str, x: Tensor
) -> Tensor:
    attrs = {name: builder.sampler.choose(options) for name, options in choices.items()}
    return builder.add_node(op_name, x, **attrs)


_UNARY_OPS = ("relu", "sigmoid", "tanh", "exp", "log", "rsqrt", "hard_swish", "dequantize")
_NODE_GENERATORS: dict[str, Callable[[GraphBuilder, str, Tensor], Tensor]] = {
    **dict.fromkeys(BINARY_OPS, _draw_binary),
    **dict.fromkeys(_UNARY_OPS, partial(_draw_with_attrs, {})),
    "gelu": partial(_draw_with_attrs, {"approximate": (False, True)}),
    "softmax": partial(_draw_with_attrs, {"beta": (1.0, 1.0, 1.0, 0.5)}),
    "quantize": partial(_draw_with_attrs, {"output_dtype": ("int8", "int8", "int8", "uint8")}),
    "matmul": _draw_matmul,
    "fully_connected": _draw_fully_connected,
    "conv2d": _draw_conv2d,
    "conv2d_transpose": _draw_conv2d_transpose,
    "max_pool2d": _draw_pool,
    "average_pool2d": _draw_pool,
    "resize_bilinear": _draw_resize,
    "resize_nearest": _draw_resize,
    "pad": _draw_pad,
    "reshape": _draw_reshape,
    "broadcast_to": _draw_broadcast_to,
    "concat": _draw_concat,
    "depth_to_space": _draw_depth_to_space,
    "space_to_batch": _draw_space_to_batch,
    "batch_to_space": _draw_batch_to_space,
    "scatter_nd": _draw_scatter_nd,
}


def append_node(builder: GraphBuilder, op_name: str, x: Tensor, attempts: int = 6) -> Tensor:
    """Call `draw_node` until a node is accepted, at most `attempts` times."""
    support = builder.support.get(op_name)
    if support is None or x.dtype_name not in support.dtypes:
        raise RejectedNodeError
    for _ in range(attempts - 1):
        try:
            return draw_node(builder, op_name, x)
        except RejectedNodeError:
            continue
    return draw_node(builder, op_name, x)


def append_chain(builder: GraphBuilder, op_names: Sequence[str], x: Tensor) -> Tensor:
    """Add one node per name in `op_names`, of which each reads the one before."""
    for index, op_name in enumerate(op_names):
        builder.required_rank = 4 if set(op_names[index + 1 : index + 2]) & {*IMAGE_OPS} else None
        try:
            x = append_node(builder, op_name, x)
        finally:
            builder.required_rank = None
    return x
