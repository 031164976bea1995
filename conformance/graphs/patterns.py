"""Patterns of connected nodes: the identity of a graph fault, and the scope of a known one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated

import msgspec

from conformance.core.case import Case
from conformance.core.conditions import Condition, Features, check_condition, satisfies_condition
from conformance.core.errors import ConformanceError
from conformance.graphs.analysis import Graph
from conformance.ops import get_op, get_op_names

# Entries of `PatternNode.inputs` other than the names of earlier pattern nodes.
ANY_INPUT, CONSTANT_INPUT, VARIABLE_INPUT = "_", "constant", "variable"
ANY_OP = "*"
MAX_PATTERN_NODES = 8


class PatternNode(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """One node of a pattern.

    Attributes:
        op: The node's op, a list of alternatives, or "*" for any.
        name: What later nodes call its output.
        inputs: Per input, in order: the name of an earlier pattern node, "constant", "variable" or
            "_". The inputs after the listed ones are unconstrained.
        any_input: The names of earlier pattern nodes that it reads, in any order.
        when: A condition on the features of the node as a single-op case.
    """

    op: str | Annotated[list[str], msgspec.Meta(min_length=1)]
    name: str = ""
    inputs: list[str] = []
    any_input: list[str] = []
    when: Condition = {}

    @property
    def op_names(self) -> list[str]:
        if self.op == ANY_OP:
            return list(get_op_names())
        return [self.op] if isinstance(self.op, str) else self.op


def check_pattern(pattern: Sequence[PatternNode]) -> None:
    """Raise `ConformanceError` unless `pattern` is connected and all its names are defined."""
    wildcards = (ANY_INPUT, CONSTANT_INPUT, VARIABLE_INPUT)
    if not 0 < len(pattern) <= MAX_PATTERN_NODES:
        raise ConformanceError(f"pattern: expected 1 to {MAX_PATTERN_NODES} nodes")
    names: list[str] = []
    for node in pattern:
        for op_name in node.op_names:
            check_condition(node.when, get_op(op_name).feature_types)
        references = [name for name in node.inputs if name not in wildcards] + node.any_input
        if undefined := [name for name in references if not name or name not in names]:
            raise ConformanceError(f"pattern: no earlier node has the name {undefined[0]!r}")
        if node.name and node.name in (*names, *wildcards):
            raise ConformanceError(f"pattern: the name {node.name!r} is reserved or used twice")
        names.append(node.name)


def match_pattern(
    graph: Graph, node_features: Sequence[Features], pattern: Sequence[PatternNode]
) -> list[str] | None:
    """Return the outputs of distinct nodes of `graph` that match `pattern`, if there are any.

    `node_features` has the features of each node as a single-op case.
    """

    def find_matches(matched: list[str]) -> Iterator[list[str]]:
        if len(matched) == len(pattern):
            yield matched
            return
        expected = pattern[len(matched)]
        outputs = {each.name: name for each, name in zip(pattern, matched, strict=False)}
        for node, features in zip(graph.case.nodes, node_features, strict=True):
            if (
                node.op in expected.op_names
                and node.output not in matched
                and len(node.inputs) >= len(expected.inputs)
                and all(
                    entry in (ANY_INPUT, _classify_input(graph, name)) or outputs.get(entry) == name
                    for entry, name in zip(expected.inputs, node.inputs, strict=False)
                )
                and Counter(map(outputs.get, expected.any_input)) <= Counter(node.inputs)
                and satisfies_condition(expected.when, features)
            ):
                yield from find_matches([*matched, node.output])

    return next(find_matches([]), None)


def _classify_input(graph: Graph, name: str) -> str:
    return CONSTANT_INPUT if name in graph.constants else VARIABLE_INPUT


def derive_pattern(case: Case) -> list[PatternNode]:
    """Return the pattern of the ops and edges of `case`, at the precision of `format_pattern`."""
    names = {node.output: f"t{index}" for index, node in enumerate(case.nodes)}
    used = {name for node in case.nodes for name in node.inputs}
    return [
        PatternNode(
            node.op,
            names[node.output] if node.output in used else "",
            any_input=[names[name] for name in node.inputs if name in names],
        )
        for node in case.nodes
    ]


def format_pattern(case: Case) -> str:
    """Return the ops and edges of `case` as expressions, such as `matmul(transpose, transpose)`.

    Graph inputs and the order of operands are left out, since a rewrite seldom depends on them.
    """
    expressions: dict[str, str] = {}
    for node in case.nodes:
        arguments = sorted(expressions[name] for name in node.inputs if name in expressions)
        expression = f"{node.op}({', '.join(arguments)})" if arguments else node.op
        # Fan-out can double the length at each node.
        expressions[node.output] = expression[:400]
    return "; ".join(sorted(expressions[name] for name in case.outputs))


def count_chains(case: Case) -> Counter[str]:
    """Count the connected pairs ("a>b") and triples ("a>b>c") of ops in the graph `case`."""
    chains: Counter[str] = Counter()
    ops: dict[str, str] = {}
    pairs: dict[str, set[str]] = {}
    for node in case.nodes:
        sources = [name for name in node.inputs if name in ops]
        ops[node.output] = node.op
        pairs[node.output] = {f"{ops[name]}>{node.op}" for name in sources}
        chains.update(pairs[node.output])
        chains.update({f"{pair}>{node.op}" for name in sources for pair in pairs[name]})
    return chains
