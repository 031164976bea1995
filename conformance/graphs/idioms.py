"""The subgraphs that rewrites match: the blocks of real models, and ops that cancel."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from conformance.graphs.builder import GraphBuilder, RejectedNodeError, Tensor
from conformance.graphs.nodes import (
    BINARY_OPS,
    add_weighted_node,
    append_chain,
    append_node,
    draw_broadcast_shape,
    draw_filter_shape,
)
from conformance.graphs.operands import Operand

_LINEAR = ("add", "add", "subtract", "multiply", "multiply", "divide")
_LAYOUT = ("transpose", "transpose", "reshape", "reshape", "broadcast_to", "strided_slice")
_DENSE = ("matmul", "matmul", "fully_connected")
_WINDOWS = ("conv2d", "conv2d", "conv2d", "conv2d_transpose", "max_pool2d", "average_pool2d")
_CLAMPS = ("relu", "relu", "maximum", "minimum")
_MONOTONIC = ("relu", "tanh", "sigmoid", "exp")
_ELEMENTWISE = (*BINARY_OPS, *_MONOTONIC)
_SLICES = ("strided_slice", "strided_slice", "gather", "dynamic_slice")


class Idiom(NamedTuple):
    """`append` adds nodes that read a tensor whose rank is one of `ranks`."""

    append: Callable[[GraphBuilder, Tensor], Tensor]
    ranks: Sequence[int] = (2, 3, 4, 1, 2, 3, 4, 5)


def _append_steps(steps: Sequence[Sequence[str]], builder: GraphBuilder, x: Tensor) -> Tensor:
    """Add a chain with one op of each of `steps`, where "" omits the step."""
    names = [builder.sampler.choose(step) for step in steps]
    return append_chain(builder, [name for name in names if name], x)


def _make_chain(*steps: Sequence[str], ranks: Sequence[int] = (2, 3, 4)) -> Idiom:
    return Idiom(partial(_append_steps, steps), ranks)


def _make_optional(step: Sequence[str]) -> tuple[str, ...]:
    return (*step, *[""] * len(step))


def _make_scalar(value: float) -> Operand:
    return Operand((), fill=value)


def _append_dilated_convolution(builder: GraphBuilder, x: Tensor) -> Tensor:
    sampler = builder.sampler
    shape, groups = draw_filter_shape(sampler, x.shape[3])
    block_shape, is_same = [sampler.choose((2, 2, 3))] * 2, sampler.draw_chance(2)
    paddings, crops = [], []
    for size, length, block in zip(x.shape[1:3], shape[1:3], block_shape, strict=True):
        # As `tf.nn.with_space_to_batch` does: the crop removes what the block size adds.
        total = (length - 1) * block * is_same
        extra = -(size + total) % block
        paddings.append([total // 2, total - total // 2 + extra])
        crops.append([0, extra])
    if sampler.draw_chance(4):
        crops = sampler.choose((paddings, [[0, 0], [0, 0]], [[1, 0], [0, 1]]))
    batched = builder.add_node("space_to_batch", x, block_shape=block_shape, paddings=paddings)
    y = add_weighted_node(builder, "conv2d", batched, shape, groups=groups, activation="none")
    y = builder.add_node("batch_to_space", y, block_shape=block_shape, crops=crops)
    return _append_steps([_make_optional(_LINEAR)], builder, y)


def _append_normalization(builder: GraphBuilder, x: Tensor) -> Tensor:
    """Layer, RMS or L2 normalization."""
    sampler, add = builder.sampler, builder.add_node
    axes = sampler.choose(([-1], [x.rank - 1], [sampler.draw_int(0, x.rank - 1)], [1, 2]))
    reduce = partial(add, "reduce", axes=axes, keepdims=not sampler.draw_chance(6))
    if sampler.draw_chance(2):
        mean = reduce(x, reduction="mean")
        squares, x = add("squared_difference", x, mean), add("subtract", x, mean)
    else:
        squares = add("multiply", x, x)
    total = reduce(squares, reduction=sampler.choose(("mean", "sum")))
    if not sampler.draw_chance(4):
        epsilon = _make_scalar(sampler.choose((1e-5, 1e-3, 0.25, 4)))
        total = add(sampler.choose(("add", "add", "maximum")), total, epsilon)
    return add("multiply", x, add("rsqrt", total))


def _append_attention(builder: GraphBuilder, x: Tensor) -> Tensor:
    sampler, add = builder.sampler, builder.add_node
    keys, values = (
        x if sampler.draw_chance(3) else builder.add_input(x.dtype_name, x.shape) for _ in range(2)
    )
    if sampler.draw_chance(2):
        scores = add("matmul", x, keys, transpose_y=True)
    else:
        permutation = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        scores = add("matmul", x, add("transpose", keys, permutation=permutation))
    scores = add("multiply", scores, _make_scalar(sampler.choose((0.125, 0.0625, 0.1))))
    if sampler.draw_chance(2):
        scores = add("add", scores, Operand(draw_broadcast_shape(sampler, scores.shape)))
    return add("matmul", add("softmax", scores), values)


def _append_expanded_function(builder: GraphBuilder, x: Tensor) -> Tensor:
    """An activation written out, sometimes with a constant or an axis that spoils the match."""
    sampler, add = builder.sampler, builder.add_node

    def make_constant(value: float) -> Operand:
        shape = draw_broadcast_shape(sampler, x.shape) if sampler.draw_chance(4) else ()
        return Operand(shape, fill=value + sampler.choose((*[0] * 6, 0.5, -2)))

    name = sampler.choose(("swish", "hard_swish", "leaky_relu", "clamp", "softmax", "log_softmax"))
    if name == "swish":
        return add("multiply", x, add("sigmoid", x))
    if name == "hard_swish":
        gate = add("add", x, make_constant(3), activation="relu6")
        return add("multiply", add("multiply", x, gate), make_constant(1 / 6))
    if name == "leaky_relu":
        scaled = add("multiply", x, make_constant(sampler.choose((0.25, 0.5, 2))))
        return add("maximum", *sampler.shuffle([x, scaled]))
    if name == "clamp":
        low, high = sampler.choose(((0, 6), (-1, 1), (0, 1)))
        for op_name, limit in sampler.shuffle([("maximum", low), ("minimum", high)]):
            x = add(op_name, x, make_constant(limit))
        return x
    if name == "log_softmax":
        return add("log", append_node(builder, "softmax", x))
    axes = sampler.choose(([-1], [x.rank - 1], [0]))
    reduce = partial(add, "reduce", axes=axes, keepdims=not sampler.draw_chance(5))
    terms = add(
        "exp", add("subtract", x, reduce(x, reduction="max")) if sampler.draw_chance(2) else x
    )
    return add("divide", terms, reduce(terms, reduction="sum"))


def _append_residual(builder: GraphBuilder, x: Tensor) -> Tensor:
    """A branch that joins its own input, as in a residual or squeeze-and-excitation block."""
    sampler = builder.sampler
    y = _append_steps(
        [(*_WINDOWS, *_DENSE, "reduce", "reduce"), _make_optional(_ELEMENTWISE)], builder, x
    )
    return builder.add_node(sampler.choose(BINARY_OPS), *sampler.shuffle([x, y]))


def _append_parallel_branches(builder: GraphBuilder, x: Tensor) -> Tensor:
    """One op on two tensors, or twice on one, whose results a third node joins."""
    sampler = builder.sampler
    op_name = sampler.choose((*_LAYOUT, *_DENSE, *_LINEAR, *builder.support))
    first = append_node(builder, op_name, x)
    node = builder.nodes[-1]
    if sampler.draw_chance(2):
        second = append_node(builder, op_name, x)
    else:
        other = builder.add_input(x.dtype_name, x.shape)
        inputs = [other if name == x.name else builder.get_tensor(name) for name in node.inputs]
        second = builder.add_node(op_name, *inputs, **node.attrs)
    if first.rank and sampler.draw_chance(3):
        return builder.add_node("concat", first, second, axis=sampler.draw_int(0, first.rank - 1))
    return builder.add_node(sampler.choose((*BINARY_OPS, "matmul", "matmul")), first, second)


def _append_shared_operand(builder: GraphBuilder, x: Tensor) -> Tensor:
    """A layout op whose result is both inputs of the next node."""
    y = append_node(builder, builder.sampler.choose(_LAYOUT), x)
    return builder.add_node(builder.sampler.choose(("matmul",) * 7 + BINARY_OPS), y, y)


def _append_repeated_op(builder: GraphBuilder, x: Tensor) -> Tensor:
    op_name = builder.sampler.choose((*_LAYOUT, *builder.support))
    return append_chain(builder, [op_name] * builder.sampler.choose((2, 2, 3)), x)


_INVERSE_OPS = {
    "add": "subtract",
    "subtract": "add",
    "multiply": "divide",
    "divide": "multiply",
    "exp": "log",
    "log": "exp",
    "reverse": "reverse",
    "quantize": "dequantize",
}


def _append_inverse_pair(builder: GraphBuilder, x: Tensor) -> Tensor:
    """An op and its inverse, sometimes around an elementwise op or a reduction."""
    sampler, add = builder.sampler, builder.add_node
    names = ("transpose",) * 4 + ("reshape",) * 3 + ("pad", "concat", "tile", "space_to_batch")
    y = append_node(builder, sampler.choose((*names, *_INVERSE_OPS)), x)
    node = builder.nodes[-1]
    if sampler.draw_chance(2):
        y = append_node(builder, sampler.choose((*_ELEMENTWISE, "reduce", "softmax", "pad")), y)
    if node.op == "transpose":
        inverse = np.argsort(np.mod(node.attrs["permutation"], x.rank)).tolist()
        return add("transpose", y, permutation=inverse)
    if node.op == "reshape":
        return add("reshape", y, shape=list(x.shape))
    if node.op == "space_to_batch":
        block_shape, crops = node.attrs["block_shape"], node.attrs["paddings"]
        return add("batch_to_space", y, block_shape=block_shape, crops=crops)
    if node.op in _INVERSE_OPS:
        operands = [builder.get_tensor(name) for name in node.inputs if name != x.name][:1]
        if len(node.inputs) != 1 + len(operands):
            raise RejectedNodeError
        attrs = node.attrs if node.op == "reverse" else {}
        return add(_INVERSE_OPS[node.op], y, *operands, **attrs)
    begin = [max(low, 0) for low in node.attrs.get("low", [0] * x.rank)]
    end = [start + size for start, size in zip(begin, x.shape, strict=True)]
    return add("strided_slice", y, begin=begin, end=end, strides=[1] * x.rank)


IDIOMS = (
    _make_chain(("pad",), _WINDOWS, _make_optional(_LINEAR), ranks=[4]),
    _make_chain(_WINDOWS, _LINEAR, _make_optional(_LINEAR), _make_optional(_CLAMPS), ranks=[4]),
    _make_chain((*_LINEAR, *_CLAMPS), _WINDOWS, _make_optional(_CLAMPS), ranks=[4]),
    _make_chain(_DENSE, _LINEAR, _make_optional(_CLAMPS), ranks=(2, 2, 3)),
    _make_chain(_DENSE, _CLAMPS, _make_optional(_DENSE), ranks=(2, 2, 3)),
    _make_chain(_DENSE, _make_optional(_LAYOUT), _LINEAR, _make_optional(_LINEAR)),
    _make_chain((*_LAYOUT, *_LINEAR), _DENSE, _make_optional(_LAYOUT)),
    _make_chain(_LINEAR, _LINEAR, _make_optional((*_LINEAR, *_CLAMPS))),
    _make_chain((*_LAYOUT, "tile"), _ELEMENTWISE, _make_optional(_LAYOUT)),
    _make_chain((*_LAYOUT, "multiply", "pad", "concat"), ("reduce",), _make_optional(_LINEAR)),
    _make_chain(("transpose", "transpose", "tile"), _LINEAR),
    _make_chain(("broadcast_to", "broadcast_to", "tile"), ("reduce",)),
    _make_chain(_MONOTONIC, ("max_pool2d", "reduce"), (*_LAYOUT, *_LINEAR), ranks=[4]),
    _make_chain(_SLICES, _SLICES),
    _make_chain(_LAYOUT, _LAYOUT, _make_optional(_LAYOUT)),
    _make_chain(("pad", "concat", "tile", "reverse", *_LAYOUT), _SLICES),
    Idiom(_append_dilated_convolution, [4]),
    Idiom(_append_normalization, (2, 3, 4)),
    Idiom(_append_attention, (2, 3, 4)),
    Idiom(_append_expanded_function),
    Idiom(_append_residual, (4, 4, 2, 3)),
    Idiom(_append_parallel_branches),
    Idiom(_append_shared_operand, (2, 3, 3, 4)),
    Idiom(_append_repeated_op),
    Idiom(_append_inverse_pair),
    Idiom(_append_inverse_pair),
)
