"""Selects the graphs of a golden set."""

from collections import Counter
from collections.abc import Callable, Iterable

from conformance.evaluation.prepared_case import PreparedCase

_MAX_ELEMENTS = 150
_GRAPHS_PER_OP = 3


def select_graphs(
    generated_cases: Iterable[PreparedCase], try_add_case: Callable[[PreparedCase], bool]
) -> None:
    """Offer small graphs with one output until every op is in `_GRAPHS_PER_OP` added ones.

    Args:
        generated_cases: The candidates.
        try_add_case: Stores a graph if a runtime confirms it, and returns whether it did.
    """
    graph_counts: Counter[str] = Counter()
    for prepared in generated_cases:
        case, outputs = prepared.case, prepared.reference_outcome.outputs
        op_names = {node.op for node in case.nodes}
        is_small = sum(x.size for x in (*case.inputs.values(), *outputs)) <= _MAX_ELEMENTS
        adds_op = any(graph_counts[name] < _GRAPHS_PER_OP for name in op_names)
        if len(outputs) == 1 and is_small and adds_op and try_add_case(prepared):
            graph_counts.update(op_names)
