"""Evaluates a graph with the reference ops: the type and accepted values of every tensor."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from conformance.core.case import MAX_ELEMENTS, OUTPUT, Case, Node
from conformance.core.errors import ConformanceError
from conformance.core.tensor import Quantization, TensorType
from conformance.graphs.bounds import TensorBounds
from conformance.graphs.propagation import propagate_bounds
from conformance.ops import get_op


class InvalidGraphError(ConformanceError):
    """A node violates a constraint of its op, or the graph is too large."""


class ReferenceFailureError(InvalidGraphError):
    """A reference op fails on a valid node. The op's own cases report that as a finding."""


@dataclass(frozen=True, eq=False)
class Graph:
    """A valid graph case with its evaluation.

    Attributes:
        case: The graph, with the quantization of every tensor filled in.
        tensors: The bounds of each input and of each node's output, by name.
        calls: Per node, its single-op case on the reference values of its inputs.
        constants: The names of all tensors that depend on no fed input.
    """

    case: Case
    tensors: Mapping[str, TensorBounds]
    calls: tuple[Case, ...]
    constants: frozenset[str]


def analyze_graph(case: Case) -> Graph:
    """Evaluate the graph `case`, or raise `InvalidGraphError`."""
    tensors = {
        name: TensorBounds(x, case.quantization.get(name)) for name, x in case.inputs.items()
    }
    constants, calls, element_count = set(case.constants), [], 0
    for index, node in enumerate(case.nodes):
        quantization = case.quantization.get(node.output)
        try:
            call = make_call(node, tensors, constants, case.lowering, quantization)
            output_type = get_op(node.op).infer_type(call)
            if quantization not in (None, output_type.quantization):
                raise ValueError("the op keeps its input's quantization; it takes no other")
        except ValueError as error:
            raise InvalidGraphError(f"node {index} ({node.op}): {error}") from None
        element_count += math.prod(size or 1 for size in output_type.shape)
        if element_count > MAX_ELEMENTS:
            raise InvalidGraphError(
                f"node {index} ({node.op}): the nodes' outputs exceed {MAX_ELEMENTS} elements"
            )
        inputs = [tensors[name] for name in node.inputs]
        tensors[node.output] = evaluate_node(call, inputs, output_type)
        calls.append(call)
        if constants.issuperset(node.inputs):
            constants.add(node.output)
    case = replace(case, quantization=collect_quantization(tensors))
    return Graph(case, tensors, tuple(calls), frozenset(constants))


def evaluate_node(
    call: Case, inputs: Sequence[TensorBounds], output_type: TensorType
) -> TensorBounds:
    """Call `propagate_bounds`, and raise `ReferenceFailureError` if the reference op fails."""
    try:
        output = propagate_bounds(call, inputs, output_type)
    except Exception as error:
        raise ReferenceFailureError(f"the reference {call.op} fails: {error!r}") from error
    if output.type != output_type:
        raise ReferenceFailureError(f"the reference {call.op} returns the wrong dtype or shape")
    return output


def collect_quantization(tensors: Mapping[str, TensorBounds]) -> dict[str, Quantization]:
    return {name: each.quantization for name, each in tensors.items() if each.quantization}


def make_call(
    node: Node,
    tensors: Mapping[str, TensorBounds],
    constants: Collection[str],
    lowering: Mapping[str, str],
    output_quantization: Quantization | None,
) -> Case:
    """Return `node` as a single-op case on the reference values of its inputs.

    Args:
        node: A node whose inputs are in `tensors`.
        tensors: The graph's tensors by name.
        constants: The names of the constant tensors, which select the lowering choice `operands`.
        lowering: The graph's lowering choices.
        output_quantization: The quantization of the node's output, if it has its own.
    """
    op = get_op(node.op)
    names = op.get_parameter_names(len(node.inputs))
    inputs = {name: tensors[source] for name, source in zip(names, node.inputs, strict=True)}
    quantization = collect_quantization(inputs)
    if not op.takes_quantization and len(set(quantization.values())) > 1:
        raise ValueError("its inputs must have the same scale and zero point")
    if output_quantization and op.takes_quantization:
        quantization[OUTPUT] = output_quantization
    first, *others = (name in constants for name in node.inputs)
    operands = "runtime" if not all(others) else "all-constant" if first else "constant"
    return Case.from_op(
        node.op,
        {name: each.value for name, each in inputs.items()},
        node.attrs,
        lowering={**lowering, "operands": operands},
        quantization=quantization,
    )
