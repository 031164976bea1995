"""Smaller graphs derived from a graph. Each is a case, which may be invalid."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from conformance.core.case import LOWERING_CHOICES, Case, Node
from conformance.core.dtypes import is_inexact
from conformance.core.tensor import Quantization
from conformance.generation.values import make_ramp
from conformance.graphs.analysis import Graph
from conformance.graphs.propagation import CONTROL_INPUTS
from conformance.ops import get_op
from conformance.ops.spec import REQUIRED

# The attributes whose entries are axis sizes.
_SIZE_ATTRS = ("shape", "size", "output_size", "slice_sizes", "end")


def extract_subgraph(graph: Graph, node_outputs: Collection[str]) -> Case:
    """Return the graph of the nodes whose outputs are named in `node_outputs`.

    A tensor that another node computed becomes an input with its reference value. It is constant
    if it depended on no fed input.
    """
    return _assemble_case(graph, [node for node in graph.case.nodes if node.output in node_outputs])


def _assemble_case(graph: Graph, nodes: Collection[Node]) -> Case:
    used = dict.fromkeys(name for node in nodes for name in node.inputs)
    computed = [node.output for node in nodes]
    inputs = {name: graph.tensors[name].value for name in used if name not in computed}
    case = graph.case
    return replace(
        case,
        inputs=inputs,
        nodes=tuple(nodes),
        outputs=tuple(name for name in computed if name not in used or name in case.outputs),
        quantization={k: v for k, v in case.quantization.items() if k in inputs or k in computed},
        constants=graph.constants & frozenset(inputs),
        expected=None,
        atol=None,
        source=None,
    )


def generate_node_reductions(graph: Graph) -> Iterator[Case]:
    """Yield `graph` without one node, activation or repeated operand, or with a node bypassed."""
    nodes = graph.case.nodes
    for removed in reversed(nodes) if len(nodes) > 1 else ():
        yield _assemble_case(graph, [node for node in nodes if node is not removed])
    for removed in nodes:
        if not any(removed.output in node.inputs for node in nodes):
            continue
        for source in dict.fromkeys(removed.inputs):
            if graph.tensors[source].dtype == graph.tensors[removed.output].dtype:
                yield _assemble_case(graph, list(_bypass_node(nodes, removed, source)))
    for node in nodes:
        if node.attrs.get("activation", "none") != "none":
            yield _replace_attrs(graph.case, node, activation="none")
        for index, name in enumerate(node.inputs):
            if name in node.inputs[:index] and name not in graph.case.inputs:
                yield _detach_operand(graph, node, index)


def _detach_operand(graph: Graph, changed: Node, index: int) -> Case:
    """Replace operand `index` of `changed` with a new graph input that has its reference value."""
    case, inputs = graph.case, list(changed.inputs)
    tensor = graph.tensors[inputs[index]]
    name = inputs[index] = next(f"x{n}" for n in count() if f"x{n}" not in graph.tensors)
    replacement = changed._replace(inputs=tuple(inputs))
    return replace(
        case,
        inputs=case.inputs | {name: tensor.value},
        nodes=tuple(replacement if node is changed else node for node in case.nodes),
        quantization=case.quantization
        | ({name: tensor.quantization} if tensor.quantization else {}),
    )


def _bypass_node(nodes: Collection[Node], removed: Node, source: str) -> Iterator[Node]:
    for node in nodes:
        if node is not removed:
            inputs = (source if name == removed.output else name for name in node.inputs)
            yield node._replace(inputs=tuple(inputs))


def _replace_attrs(case: Case, changed: Node, **attrs: object) -> Case:
    replacement = changed._replace(attrs=changed.attrs | attrs)
    return replace(case, nodes=tuple(replacement if n is changed else n for n in case.nodes))


def generate_tensor_reductions(graph: Graph) -> Iterator[Case]:
    """Yield `graph` with default choices and attributes, smaller inputs, or plainer values."""
    case = graph.case
    for name, value in case.lowering.items():
        if value != LOWERING_CHOICES[name][0]:
            yield replace(case, lowering={k: v for k, v in case.lowering.items() if k != name})
    for node in case.nodes:
        op = get_op(node.op)
        for name in op.get_explicit_attrs(node):
            if op.defaults[name] is not REQUIRED:
                yield _replace_attrs(case, node, **{name: op.defaults[name]})
    sizes = {size for x in case.inputs.values() for size in x.shape if size > 1}
    for size in sorted(sizes, reverse=True):
        for smaller in sorted({1, 2, size // 2, size - 1} - {size}):
            yield _resize_axes(case, size, smaller)
    for name, x in case.inputs.items():
        for axis, size in enumerate(x.shape):
            if size == 1:
                yield case.with_inputs(**{name: x.squeeze(axis)})
            for smaller in sorted({1, size // 2} - {0, size}) if size else ():
                yield case.with_inputs(**{name: x.take(range(smaller), axis)})
    yield from _generate_plain_values(graph)


def _resize_axes(case: Case, size: int, smaller: int) -> Case:
    """Crop every input axis of `size` to `smaller`, and change the attributes that name it."""
    inputs = {
        name: np.array(x[tuple(slice(smaller if n == size else n) for n in x.shape)])
        for name, x in case.inputs.items()
    }
    nodes = tuple(
        node._replace(
            attrs={
                name: [smaller if n == size else n for n in value]
                if name in _SIZE_ATTRS and value
                else value
                for name, value in node.attrs.items()
            }
        )
        for node in case.nodes
    )
    quantization = dict(case.quantization)
    for name, (scale, zero_point) in case.quantization.items():
        if isinstance(scale, tuple) and isinstance(zero_point, tuple) and len(scale) == size:
            quantization[name] = Quantization(scale[:smaller], zero_point[:smaller])
    return replace(case, inputs=inputs, nodes=nodes, quantization=quantization)


def _generate_plain_values(graph: Graph) -> Iterator[Case]:
    control_names = {
        name
        for node, call in zip(graph.case.nodes, graph.calls, strict=True)
        for name, parameter in zip(node.inputs, call.inputs, strict=True)
        if parameter in CONTROL_INPUTS
    }
    for name, x in graph.case.inputs.items():
        ramp = make_ramp(x.dtype, x.size).reshape(x.shape)
        if name in control_names or np.array_equal(x, ramp):
            continue
        yield graph.case.with_inputs(**{name: ramp})
        if is_inexact(x.dtype) and not np.array_equal(x, np.rint(x), equal_nan=True):
            yield graph.case.with_inputs(**{name: np.asarray(np.rint(x))})
