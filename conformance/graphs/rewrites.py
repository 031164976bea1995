"""Faulty rewrites: the graphs that a compiler with a typical fault computes instead.

A rewrite takes a graph and the nodes that match a pattern, in the pattern's order. It yields each
graph that the fault can produce, and none if it does not apply to those nodes.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, count, islice, pairwise

import numpy as np

from conformance.core.case import DYNAMIC_AXIS_GROWTH, Case, Node
from conformance.core.tensor import Shape
from conformance.graphs.analysis import Graph, InvalidGraphError, analyze_graph
from conformance.ops import get_op

Rewrite = Callable[[Graph, Sequence[Node]], Iterator[Case]]

# The ops that a compiler fuses into the preceding node as its activation.
_CLAMP_OPS = ("relu", "maximum", "minimum")
# Enough for every subset of 6 axes.
_MAX_AXIS_SUBSETS = 63


def _drop_activation(graph: Graph, nodes: Sequence[Node]) -> Iterator[Case]:
    for node in nodes:
        if node.op in _CLAMP_OPS:
            source = min(node.inputs, key=lambda name: name in graph.constants)
            shape = graph.tensors[node.output].shape
            yield _replace_node(graph, _make_broadcast(source, shape, node))
        elif node.attrs.get("activation", "none") != "none":
            yield _replace_node(graph, _update_attrs(node, activation="none"))


def _swap_operands(graph: Graph, nodes: Sequence[Node]) -> Iterator[Case]:
    if len(nodes[-1].inputs) == 2:
        yield _replace_node(graph, nodes[-1]._replace(inputs=nodes[-1].inputs[::-1]))


def _transpose_first_operand(graph: Graph, nodes: Sequence[Node]) -> Iterator[Case]:
    if (node := nodes[-1]).op == "matmul":
        yield _replace_node(graph, _update_attrs(node, transpose_x=not node.attrs["transpose_x"]))


def _drop_first_node(graph: Graph, nodes: Sequence[Node]) -> Iterator[Case]:
    yield _replace_node(graph, _make_identity(graph, nodes[0].inputs[0], nodes[0]))


def _drop_last_node(graph: Graph, nodes: Sequence[Node]) -> Iterator[Case]:
    for node in nodes[:-1]:
        if node.output in nodes[-1].inputs:
            yield _replace_node(graph, _make_identity(graph, node.output, nodes[-1]))


def _drop_added_axes(graph: Graph, nodes: Sequence[Node]) -> Iterator[Case]:
    last, name = nodes[-1], _make_unused_name(graph)
    for node in (each for each in nodes if get_op(each.op).family == "broadcasting"):
        ranks = [len(graph.tensors[source].shape) for source in node.inputs]
        shape = graph.tensors[last.output].shape[max(ranks) - min(ranks) :]
        reshape = Node("reshape", (name,), {"shape": list(shape)}, last.output)
        yield _replace_node(graph, last._replace(output=name), reshape)


def _reduce_before_broadcast(graph: Graph, nodes: Sequence[Node]) -> Iterator[Case]:
    if not _is_chain(nodes, "broadcast_to", "reduce"):
        return
    first, reduction = nodes
    rank, axes = len(graph.tensors[first.inputs[0]].shape), reduction.attrs["axes"]
    if all(-rank <= axis < rank for axis in axes):
        moved = _update_attrs(reduction, axes=sorted({axis % rank for axis in axes}))
        moved = moved._replace(inputs=first.inputs, output=_make_unused_name(graph))
        broadcast = _make_broadcast(moved.output, graph.tensors[reduction.output].shape, reduction)
        yield _replace_node(graph, moved, broadcast)
        # A broadcast that keeps the element count is replaced by a reshape.
        yield _replace_node(graph, moved, broadcast._replace(op="reshape"))


def _fold_into_dilated_convolution(graph: Graph, nodes: Sequence[Node]) -> Iterator[Case]:
    if not _is_chain(nodes, "space_to_batch", "conv2d", "batch_to_space"):
        return
    first, convolution, last = nodes
    dilations, strides = first.attrs["block_shape"], convolution.attrs["strides"]
    if len(dilations) != 2:
        return
    sizes = graph.tensors[first.inputs[0]].shape[1:3]
    window = graph.tensors[convolution.inputs[1]].shape[1:3]
    totals = [
        max((length - 1) * dilation - (size - 1) % stride, 0)
        for size, length, stride, dilation in zip(sizes, window, strides, dilations, strict=True)
    ]
    paddings = [[[total // 2, total - total // 2] for total in totals]]
    if np.array_equal(first.attrs["paddings"], last.attrs["crops"]):
        paddings.append(convolution.attrs["padding"])
    folded = convolution._replace(
        inputs=(*first.inputs, *convolution.inputs[1:]), output=last.output
    )
    for padding in paddings:
        yield _replace_node(graph, _update_attrs(folded, padding=padding, dilations=dilations))


def _merge_dynamic_slices(graph: Graph, nodes: Sequence[Node]) -> Iterator[Case]:
    if not _is_chain(nodes, "dynamic_slice", "dynamic_slice"):
        return
    inner, outer = nodes
    starts = []
    for node in nodes:
        x, start = (graph.tensors[name].value for name in node.inputs)
        # A slice of a whole axis is simplified first, to start at 0.
        starts.append(np.where(np.equal(node.attrs["slice_sizes"], x.shape), 0, start))
    # The first start is clamped for the second slice's sizes, and the second start not at all.
    limits = np.subtract(graph.tensors[inner.inputs[0]].shape, outer.attrs["slice_sizes"])
    offsets = [min(max(int(n), 0), limit) for n, limit in zip(starts[0], limits, strict=True)]
    merged = starts[1] + np.array(offsets, np.int64).astype(starts[1].dtype)
    name = _make_unused_name(graph)
    case = _replace_node(graph, outer._replace(inputs=(inner.inputs[0], name)))
    yield replace(case, inputs=case.inputs | {name: merged})


def _keep_unit_axes(graph: Graph, nodes: Sequence[Node]) -> Iterator[Case]:
    node = nodes[-1]
    shape = graph.tensors[node.output].shape
    for producer in (each for each in nodes if each.output in node.inputs):
        sizes = _align_shape(graph.tensors[producer.output].shape, len(shape))
        unit_sizes = {axis: 1 for axis, size in sizes.items() if size == 1 and shape[axis] > 1}
        yield from _truncate_output(graph, node, unit_sizes)


def _take_update_sizes(graph: Graph, nodes: Sequence[Node]) -> Iterator[Case]:
    if (node := nodes[-1]).op == "dynamic_update_slice":
        shape, update_shape = (graph.tensors[name].shape for name in node.inputs[:2])
        sizes = {
            axis: size
            for axis, size in enumerate(update_shape)
            if size + DYNAMIC_AXIS_GROWTH == shape[axis]
        }
        yield from _truncate_output(graph, node, sizes)


def _empty_broadcast_axes(graph: Graph, nodes: Sequence[Node]) -> Iterator[Case]:
    node = nodes[-1]
    rank = len(graph.tensors[node.output].shape)
    for name in graph.constants.intersection(node.inputs):
        if not graph.tensors[name].value.any():
            sizes = _align_shape(graph.tensors[name].shape, rank)
            axes = [axis for axis in range(rank) if sizes.get(axis, 1) == 1]
            yield from _truncate_output(graph, node, dict.fromkeys(axes, 0))


FAULTY_REWRITES: dict[str, Rewrite] = {
    "drops_activation": _drop_activation,
    "swaps_operands": _swap_operands,
    "transposes_first_operand": _transpose_first_operand,
    "drops_first_node": _drop_first_node,
    "drops_last_node": _drop_last_node,
    "drops_added_axes": _drop_added_axes,
    "reduces_before_broadcast": _reduce_before_broadcast,
    "folds_into_dilated_convolution": _fold_into_dilated_convolution,
    "merges_dynamic_slices": _merge_dynamic_slices,
    "keeps_unit_axes": _keep_unit_axes,
    "takes_update_sizes": _take_update_sizes,
    "empties_broadcast_axes": _empty_broadcast_axes,
}


def apply_faulty_rewrite(name: str, graph: Graph, node_outputs: Sequence[str]) -> Iterator[Graph]:
    """Yield each valid graph that a faulty rewrite can make of `graph`.

    Args:
        name: A key of `FAULTY_REWRITES`.
        graph: The original graph.
        node_outputs: The output names of the nodes that match a pattern, in its order.
    """
    nodes = {node.output: node for node in graph.case.nodes}
    for case in FAULTY_REWRITES[name](graph, [nodes[output] for output in node_outputs]):
        with suppress(InvalidGraphError):
            yield analyze_graph(case)


def _is_chain(nodes: Sequence[Node], *op_names: str) -> bool:
    """Whether `nodes` have the ops `op_names`, and each one's first input is the one before."""
    return tuple(node.op for node in nodes) == op_names and all(
        node.inputs[0] == previous.output for previous, node in pairwise(nodes)
    )


def _replace_node(graph: Graph, *replacements: Node) -> Case:
    """Insert `replacements` in place of the node with the output name of the last of them."""
    output = replacements[-1].output
    nodes = tuple(
        each
        for node in graph.case.nodes
        for each in (replacements if node.output == output else [node])
    )
    quantization = dict(graph.case.quantization)
    if output in quantization:
        quantization |= {node.output: quantization[output] for node in replacements}
    return replace(graph.case, nodes=nodes, quantization=quantization, expected=None)


def _update_attrs(node: Node, **attrs: object) -> Node:
    return node._replace(attrs=node.attrs | attrs)


def _make_broadcast(source: str, shape: Shape, replaced: Node) -> Node:
    return Node("broadcast_to", (source,), {"shape": list(shape)}, replaced.output)


def _make_identity(graph: Graph, source: str, replaced: Node) -> Node:
    return _make_broadcast(source, graph.tensors[source].shape, replaced)


def _make_unused_name(graph: Graph) -> str:
    return next(name for index in count() if (name := f"t{index}") not in graph.tensors)


def _align_shape(shape: Shape, rank: int) -> dict[int, int]:
    """Map the trailing axes of a tensor of `rank` to the sizes in `shape`, as broadcasting does."""
    return dict(zip(reversed(range(rank)), reversed(shape), strict=False))


def _truncate_output(graph: Graph, node: Node, sizes: Mapping[int, int]) -> Iterator[Case]:
    """Yield `graph` with the output of `node` cut to `sizes`, by axis, for each subset of them.

    The backend decides which axes of an intermediate tensor are dynamic, so any subset may be.
    """
    shape, name = graph.tensors[node.output].shape, _make_unused_name(graph)
    subsets = (each for length in range(len(sizes), 0, -1) for each in combinations(sizes, length))
    for subset in islice(subsets, _MAX_AXIS_SUBSETS):
        end = [sizes[axis] if axis in subset else length for axis, length in enumerate(shape)]
        bounds = {"begin": [0] * len(shape), "end": end, "strides": [1] * len(shape)}
        attrs = get_op("strided_slice").parse_attrs(bounds)
        truncation = Node("strided_slice", (name,), attrs, node.output)
        yield _replace_node(graph, node._replace(output=name), truncation)
