"""Shrinks a failing graph by a given set of reductions."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from conformance.core.case import Case
from conformance.evaluation.prepared_case import PreparedGraph
from conformance.graphs.analysis import Graph, InvalidGraphError


def shrink_graph(
    prepared: PreparedGraph,
    generate_reductions: Callable[[Graph], Iterable[Case]],
    still_fails: Callable[[PreparedGraph], bool],
    max_attempts: int,
) -> PreparedGraph:
    """Return a local minimum, or the smallest graph found in `max_attempts` calls of `still_fails`.

    Args:
        prepared: A graph that fails.
        generate_reductions: Yields the candidates for one step; invalid ones are skipped.
        still_fails: Whether a candidate fails in the same way.
        max_attempts: The most calls of `still_fails`.
    """
    tried = {prepared.encoded_request}
    has_progress = True
    while has_progress:
        has_progress = False
        for case in generate_reductions(prepared.graph):
            if len(tried) > max_attempts:
                return prepared
            try:
                candidate = PreparedGraph(replace(case, expected=None, atol=None))
            except InvalidGraphError:
                continue
            is_empty = any(not tensor.value.size for tensor in candidate.graph.tensors.values())
            if is_empty or candidate.encoded_request in tried:
                continue
            tried.add(candidate.encoded_request)
            if still_fails(candidate):
                prepared, has_progress = candidate, True
                break
    return prepared
